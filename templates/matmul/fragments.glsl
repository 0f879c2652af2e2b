{# A tile's sums on KHR cooperative matrices. The subgroups form a grid of DOWN by ACROSS over the tile, and each holds
   its part as fragments of FM by FN. #}
{% include "matmul/runs.glsl" %}

const uint PART_M = BM / DOWN, PART_N = BN / ACROSS, ROWS = PART_M / FM, COLS = PART_N / FN;
Sums sums[ROWS][COLS];
uint part_top, part_left;

void start_sums() {
    part_top = gl_SubgroupID / ACROSS * PART_M;
    part_left = gl_SubgroupID % ACROSS * PART_N;
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        [[unroll]] for (uint j = 0u; j < COLS; j++) sums[i][j] = Sums(0.0);
    }
}

// A row of fragments is ITERS runs for each lane, whose columns repeat after PERIOD of them.
{% set rows = BM // DOWN // FM %}
{% set runs = BN // ACROSS // 4 %}
{% set iters = FM * runs // LANES %}
{% set period = [n for n in range(start=1, end=iters + 1) if n * LANES % runs == 0] | first %}
// A lane stores two sums at once, so rows miss one another's banks if two runs apart.
const uint RUNS = PART_N / 4u, PITCH = RUNS + 2u, ITERS = FM * RUNS / LANES, PERIOD = {{ period }}u;
#define RUN_PLACE(iter) ((iter) % PERIOD * LANES + gl_SubgroupInvocationID % LANES)
#define RUN_ROW(iter) ((iter) / PERIOD * (PERIOD * LANES / RUNS) + RUN_PLACE(iter) / RUNS)
#define RUN_COLUMN(iter) (RUN_PLACE(iter) % RUNS)
#define RUN_M(i, iter) (top + part_top + (i) * FM + RUN_ROW(iter))
#define RUN_N(iter) (left + part_left + 4u * RUN_COLUMN(iter))

{# The epilogue's reads are in flight for as many rows of fragments as PREFETCH_WORDS registers hold. #}
{% set words = [term.bytes for term in generated.outputs[0].terms if term.prefetch == "i"] | sum %}
{% set rows_held = rows if words == 0 else [PREFETCH_WORDS // (words * iters), 1] | max %}
{% set rows_ahead = [rows_held, rows] | min %}
const uint ROWS_AHEAD = {{ rows_ahead }}u;
Prefetched prefetched[ROWS_AHEAD][ITERS];

void prefetch_row(uint i) {
    [[unroll]] for (uint iter = 0u; iter < ITERS; iter++) {
        prefetched[i % ROWS_AHEAD][iter] = prefetch_run(RUN_M(i, iter), RUN_N(iter));
    }
}

void start_prefetching() {
{% for i in range(end=rows_ahead) %}
    prefetch_row({{ i }}u);
{% endfor %}
}

// Which lane holds which sum is hidden, so each row of fragments passes through a strip of shared memory.
#define STRIP (gl_SubgroupID * FM * PITCH)
Prefetched strip_operands[ITERS];

void fill_strip(uint i) {
{% for j in range(end=BN // ACROSS // FN) %}
    coopMatStore(sums[i][{{ j }}], staged, STRIP + {{ j }}u * FN / 4u, PITCH, BY_ROWS);
{% endfor %}
    strip_operands = prefetched[i % ROWS_AHEAD];
    if (i + ROWS_AHEAD < ROWS) prefetch_row(i + ROWS_AHEAD);
}

void store_strip(uint i) {
    subgroupBarrier();
    vec4 runs[ITERS];
    [[unroll]] for (uint iter = 0u; iter < ITERS; iter++) {
        runs[iter] = uintBitsToFloat(staged[STRIP + RUN_ROW(iter) * PITCH + RUN_COLUMN(iter)]);
    }
    subgroupBarrier();
    [[unroll]] for (uint iter = 0u; iter < ITERS; iter++) {
        store_run(RUN_M(i, iter), RUN_N(iter), runs[iter], strip_operands[iter]);
    }
}

// The rows share one copy of the epilogue. In a large model a kernel's code comes from memory, and each thousand
// instructions then take microseconds. But the sums are indexed only by constants, or they would be kept in memory.
void store_sums() {
    [[dont_unroll]] for (uint i = 0u; i < ROWS; i++) {
{% for i in range(end=rows) %}
        if (i == {{ i }}u) fill_strip({{ i }}u);
{% endfor %}
        store_strip(i);
    }
}
