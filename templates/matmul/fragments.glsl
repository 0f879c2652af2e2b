{# A tile's sums on KHR cooperative matrices. The subgroups form a grid of DOWN by ACROSS over the tile, and each holds
   its part as fragments of FM by FN. #}
#define Fragment(type, rows, cols, use) coopmat<type, gl_ScopeSubgroup, rows, cols, gl_MatrixUse##use>
const uint PART_M = BM / DOWN, PART_N = BN / ACROSS, ROWS = PART_M / FM, COLS = PART_N / FN;
Fragment(float, FM, FN, Accumulator) sums[ROWS][COLS];
uint part_top, part_left;

void start_sums() {
    part_top = gl_SubgroupID / ACROSS * PART_M;
    part_left = gl_SubgroupID % ACROSS * PART_N;
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        [[unroll]] for (uint j = 0u; j < COLS; j++) sums[i][j] = Fragment(float, FM, FN, Accumulator)(0.0);
    }
}

// Which thread holds which sum is hidden, so each row of fragments passes through shared memory to meet its epilogue.
void store_sums() {
    const uint RUNS = PART_N / 4u, PITCH = RUNS + 1u, ITERS = FM * RUNS / LANES;
    const uint AT_ONCE = ROWS % 2u == 0u && ITERS <= 4u ? 2u : 1u;
    uint strip = gl_SubgroupID * FM * PITCH;
    [[unroll]] for (uint first = 0u; first < ROWS; first += AT_ONCE) {
        vec4 runs[AT_ONCE * ITERS];
        [[unroll]] for (uint i = 0u; i < AT_ONCE; i++) {
            [[unroll]] for (uint j = 0u; j < COLS; j++) {
                coopMatStore(sums[first + i][j], staged, strip + j * FN / 4u, PITCH, BY_ROWS);
            }
            subgroupBarrier();
            [[unroll]] for (uint iter = 0u; iter < ITERS; iter++) {
                uint place = iter * LANES + gl_SubgroupInvocationID;
                runs[i * ITERS + iter] = uintBitsToFloat(staged[strip + place + place / RUNS]);
            }
            subgroupBarrier();
        }
        uint m = top + part_top + first * FM, n = left + part_left;
        Finished finished[AT_ONCE * ITERS];
        [[unroll]] for (uint iter = 0u; iter < AT_ONCE * ITERS; iter++) {
            uint place = iter * LANES + gl_SubgroupInvocationID % LANES;
            finished[iter] = finish_run(m + place / RUNS, n + place % RUNS * 4u, runs[iter]);
        }
        [[unroll]] for (uint iter = 0u; iter < AT_ONCE * ITERS; iter++) {
            uint place = iter * LANES + gl_SubgroupInvocationID % LANES;
            write_run(m + place / RUNS, n + place % RUNS * 4u, finished[iter]);
        }
    }
}
