{# A tile's sums on KHR cooperative matrices, in DEEP layers that each have a part of the terms. As in fragments.glsl,
   the subgroups of a layer form a grid of DOWN by ACROSS. #}
{% include "matmul/runs.glsl" %}

#define EACH(index, count) [[unroll]] for (uint index = 0u; index < (count); index++)
const uint PART_M = BM / DOWN, PART_N = BN / ACROSS, ROWS = PART_M / FM, COLS = PART_N / FN;
Sums sums[ROWS][COLS];
uint layer, part_top, part_left;

void start_sums() {
    layer = gl_SubgroupID % DEEP;
    part_top = gl_SubgroupID / DEEP / ACROSS * PART_M;
    part_left = gl_SubgroupID / DEEP % ACROSS * PART_N;
    EACH(i, ROWS) EACH(j, COLS) sums[i][j] = Sums(0.0);
}

// The layers meet in shared memory, in rounds that take a band of BAND rows from each subgroup.
{% set rounds = BM // DOWN // BAND %}
const uint ROUNDS = PART_M / BAND, RUNS = BN / 4u, PITCH = RUNS + 2u, LAYER_SIZE = DOWN * BAND * PITCH;
const uint ROUND_RUNS = DOWN * BAND * RUNS, ITERS = ks_ceil_div(ROUND_RUNS, THREADS);
shared uvec4 staged[DEEP * LAYER_SIZE];

#define RUN_PLACE(iter) ((iter) * THREADS + gl_LocalInvocationIndex)
#define IS_RUN(iter) (((iter) + 1u) * THREADS <= ROUND_RUNS || RUN_PLACE(iter) < ROUND_RUNS)
#define RUN_ROW(iter) (IS_RUN(iter) ? RUN_PLACE(iter) / RUNS : 0u)
#define RUN_M(round, iter) (top + RUN_ROW(iter) / BAND * PART_M + (round) * BAND + RUN_ROW(iter) % BAND)
#define RUN_N(iter) (left + RUN_PLACE(iter) % RUNS * 4u)
Prefetched prefetched[ROUNDS][ITERS], round_operands[ITERS];

void start_prefetching() {
{% for round in range(end=rounds) %}
    EACH(iter, ITERS) prefetched[{{ round }}][iter] = prefetch_run(RUN_M({{ round }}u, iter), RUN_N(iter));
{% endfor %}
}

void share_band(uint round) {
    uint corner = layer * LAYER_SIZE + part_top / PART_M * BAND * PITCH + part_left / 4u;
{% for i in range(end=BAND // FM) %}{% for j in range(end=BN // ACROSS // FN) %}
    coopMatStore(sums[round * BAND / FM + {{ i }}u][{{ j }}], staged,
        corner + {{ i }}u * FM * PITCH + {{ j }}u * FN / 4u, PITCH, BY_ROWS);
{% endfor %}{% endfor %}
    round_operands = prefetched[round];
}

void store_bands(uint round) {
    EACH(iter, ITERS) {
        if (!IS_RUN(iter)) continue;
        uint at = RUN_PLACE(iter) + RUN_ROW(iter) * (PITCH - RUNS);
        vec4 sum = uintBitsToFloat(staged[at]);
        EACH(other, DEEP - 1u) sum += uintBitsToFloat(staged[at + (other + 1u) * LAYER_SIZE]);
        store_run(RUN_M(round, iter), RUN_N(iter), sum, round_operands[iter]);
    }
}

// As in fragments.glsl, the rounds share one copy of the epilogue, and only constants index the sums.
void store_sums() {
    [[dont_unroll]] for (uint round = 0u; round < ROUNDS; round++) {
        barrier();
{% for round in range(end=rounds) %}
        if (round == {{ round }}u) share_band({{ round }}u);
{% endfor %}
        barrier();
        store_bands(round);
    }
}
