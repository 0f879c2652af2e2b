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

{# Tera unrolls the loops that store the sums. A driver that left one rolled would keep them all in memory. #}
const uint RUNS = PART_N / 4u, PITCH = RUNS + 1u, ITERS = FM * RUNS / LANES;
{% set rows = BM // DOWN // FM %}
{% set at_once = 2 if rows % 2 == 0 and FM * (BN // ACROSS // 4) // LANES <= 4 else 1 %}
const uint AT_ONCE = {{ at_once }}u;

// Which thread holds which sum is hidden, so each row of fragments passes through shared memory to meet its epilogue.
void store_rows(uint first) {
    uint strip = gl_SubgroupID * FM * PITCH;
    vec4 runs[AT_ONCE * ITERS];
{% for i in range(end=at_once) %}
{% for j in range(end=BN // ACROSS // FN) %}
    coopMatStore(sums[first + {{ i }}u][{{ j }}], staged, strip + {{ j }}u * FN / 4u, PITCH, BY_ROWS);
{% endfor %}
    subgroupBarrier();
    [[unroll]] for (uint iter = 0u; iter < ITERS; iter++) {
        uint place = iter * LANES + gl_SubgroupInvocationID;
        runs[{{ i }}u * ITERS + iter] = uintBitsToFloat(staged[strip + place + place / RUNS]);
    }
    subgroupBarrier();
{% endfor %}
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

void store_sums() {
{% for first in range(end=rows, step_by=at_once) %}
    store_rows({{ first }}u);
{% endfor %}
}
