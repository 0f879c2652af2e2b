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

// A kernel may tile more rows than the result has. It then says which those are, for runs.glsl.
#ifndef TILED_ROWS
#define TILED_ROWS M
#endif

// The workgroup's tile: which of the BATCH it is of, where those matrices start, its corner, and its stretch of K.
uint batch, a_start, b_start, y_start, top, left, k_start, k_end;

void find_tile() {
    uint down = ks_ceil_div(TILED_ROWS, BM), across = ks_ceil_div(N, BN);
    uint tile = GROUP_INDEX % (down * across), product = GROUP_INDEX / (down * across);
    // Tiles that run together form a block rather than a line, and so share more of the cache.
    const uint BAND = 8u;
    uint band = down <= BAND ? 0u : tile / (BAND * across) * BAND;
    uint height = down % BAND == 0u ? BAND : min(BAND, down - band);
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
