// A product of f16 matrices with VK_KHR_cooperative_matrix, summed in f32.
// The subgroups form a grid of DOWN by ACROSS over the tile, and each holds its part as fragments of FM by FN.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/halves.glsl" %}

#define Fragment(type, rows, cols, use) coopmat<type, gl_ScopeSubgroup, rows, cols, gl_MatrixUse##use>
const uint PART_M = BM / DOWN, PART_N = BN / ACROSS, ROWS = PART_M / FM, COLS = PART_N / FN;
Fragment(float, FM, FN, Accumulator) sums[ROWS][COLS];
uint part_top, part_left;

void multiply(uint base) {
    STEP_LOOP for (uint k = 0u; k < BK; k += FK) {
        Fragment(float16_t, FM, FK, A) lefts[ROWS];
        [[unroll]] for (uint i = 0u; i < ROWS; i++) {
            coopMatLoad(lefts[i], staged, base + (part_top + i * FM) * A_ROW + k / CHUNK, A_ROW, gl_CooperativeMatrixLayoutRowMajor);
        }
        [[unroll]] for (uint j = 0u; j < COLS; j++) {
            Fragment(float16_t, FK, FN, B) right;
            uint n = part_left + j * FN;
            coopMatLoad(right, staged, base + A_SIZE + {{ "n * B_ROW + k / CHUNK" if attrs.b_transposed else "k * B_ROW + n / CHUNK" }}, B_ROW, B_LAYOUT);
            [[unroll]] for (uint i = 0u; i < ROWS; i++) sums[i][j] = coopMatMulAdd(lefts[i], right, sums[i][j]);
        }
    }
}

// Which thread holds which sum is hidden, so each row of fragments passes through shared memory to meet its tail.
void store_sums() {
    const uint RUNS = PART_N / 4u, PITCH = RUNS + 1u;
    uint strip = gl_SubgroupID * FM * PITCH;
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        [[unroll]] for (uint j = 0u; j < COLS; j++) {
            coopMatStore(sums[i][j], staged, strip + j * FN / 4u, PITCH, gl_CooperativeMatrixLayoutRowMajor);
        }
        subgroupBarrier();
        [[unroll]] for (uint first = 0u; first < FM * RUNS; first += LANES) {
            uint row = (first + gl_SubgroupInvocationID) / RUNS, run = (first + gl_SubgroupInvocationID) % RUNS;
            if (FM * RUNS % LANES != 0u && row >= FM) continue;
            store_run(top + part_top + i * FM + row, left + part_left + 4u * run, uintBitsToFloat(staged[strip + row * PITCH + run]));
        }
        subgroupBarrier();
    }
}

void main() {
    find_tile();
    part_top = gl_SubgroupID / ACROSS * PART_M;
    part_left = gl_SubgroupID % ACROSS * PART_N;
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        [[unroll]] for (uint j = 0u; j < COLS; j++) sums[i][j] = Fragment(float, FM, FN, Accumulator)(0.0);
    }
    multiply_all_steps();
    barrier();
    store_sums();
}
