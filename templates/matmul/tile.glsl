{# What every matmul kernel shares: BATCH matmuls of M by K and K by N, in tiles of BM by BN. K is cut into PARTS
   stretches of whole steps of BK, whose sums lie one after another in `y`. #}
{% set has_a = hooks.left is undefined or not hooks.left %}
{% set has_b = hooks.right is undefined or not hooks.right %}
{% if has_a %}
{{ hooks.rows }}
{% endif %}

{% if has_b %}
#define B_PITCH b_STRIDE{{ b.rank - 2 }}
{% endif %}
// Unrolling a step pays for its compile time only where there is much work.
#define STEP_LOOP [[{{ "unroll" if BATCH.about * M.about * N.about * K.about > 16777216 else "dont_unroll" }}]]

// The workgroup's tile: which of the BATCH it is of, where those matrices start, its corner, and its stretch of K.
uint batch, a_start, b_start, y_start, top, left, k_start, k_end;

void find_tile() {
    uint down = ks_ceil_div(M, BM), across = ks_ceil_div(N, BN);
    uint tile = GROUP_INDEX % (down * across), product = GROUP_INDEX / (down * across);
    // Tiles that run together form a block rather than a line, and so share more of the cache.
    const uint BAND = 8u;
    uint band = tile / (BAND * across) * BAND, height = min(BAND, down - band);
    top = (band + tile % (BAND * across) % height) * BM;
    left = tile % (BAND * across) / height * BN;

    uint stretch = ks_ceil_div(K, PARTS * BK) * BK;
    k_start = PARTS == 1u ? 0u : min(product / BATCH * stretch, K);
    k_end = PARTS == 1u ? K : min(k_start + stretch, K);
    y_start = product * M * N;
    batch = product % BATCH;
{% set factors = ["a", "b"] if has_a and has_b else ["a"] if has_a else ["b"] if has_b else [] %}
{% for factor in factors %}
    {{ factor }}_start = {{ factor }}_OFFSET;
{% endfor %}
{% for axis in range(end=b.rank - 2 if has_b else a.rank - 2 if has_a else 0) | reverse %}
{% for factor in factors %}
    {{ factor }}_start += product % {{ factors | last }}_DIM{{ axis }} * {{ factor }}_STRIDE{{ axis }};
{% endfor %}
    product /= {{ factors | last }}_DIM{{ axis }};
{% endfor %}
}

{% if y.class == "float" %}
// A run is four neighbours in a row of the result. Kernels finish several runs before they write any, so that what
// their epilogues load is in flight together. But a compiler moves each load behind its run's test for the edge, so
// where there are many tiles, those inside get a copy of the code without tests.
bool is_inner_tile = false;
{% if M.about >= 8 * BM %}
#define STORE_BY(store) \
    if (IS_ROW(top + BM - 1u) && IS_COLUMN(left + BN - 1u)) { is_inner_tile = true; store(); } else store()
{% else %}
#define STORE_BY(store) store()
{% endif %}
#define IS_ROW(m) (is_inner_tile || M % BM == 0u || (m) < M)
#define IS_COLUMN(n) (is_inner_tile || N % BN == 0u || (n) < N)

{% if N.multiple_of >= 4 %}
#define Finished {{ (generated.outputs[0].terms | last)["glsl4"] }}

Finished finish_run(uint m, uint n, {{ y.glsl4 }} sums) {
    return finish4_y(y_start + (IS_ROW(m) ? m : M - 1u) * N + (IS_COLUMN(n) ? n : N - 4u), sums);
}

void write_run(uint m, uint n, Finished run) {
    if (IS_ROW(m) && IS_COLUMN(n)) ks_y_store4(y_start + m * N + n, y_LEN, run);
}
{% else %}
#define Finished {{ y.glsl4 }}
#define finish_run(m, n, sums) (sums)

void write_run(uint m, uint n, Finished run) {
    [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
        if (IS_ROW(m) && IS_COLUMN(n + lane)) store_y(y_start + m * N + n + lane, run[lane]);
    }
}
{% endif %}
{% endif %}
