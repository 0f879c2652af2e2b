{# How a tile's sums leave. A run is four neighbours in a row of the result. Kernels prefetch what the epilogues of
   several runs read, so that it is all in flight together. #}

// A kernel sets this around a copy of its stores for tiles that touch no edge.
bool is_inner_tile = false;
#ifndef IS_ROW
#define IS_ROW(m) (is_inner_tile || M % BM == 0u || (m) < M)
#define RESULT_ROW(m) (m)
#endif
#define IS_COLUMN(n) (is_inner_tile || N % BN == 0u || (n) < N)

{% if N.multiple_of >= 4 %}
#define Prefetched Prefetched_y

// Runs past an edge read those on it.
Prefetched prefetch_run(uint m, uint n) {
    uint column = IS_COLUMN(n) ? n : N - 4u;
    return prefetch4_y(y_start + (IS_ROW(m) ? RESULT_ROW(m) : M - 1u) * N + column, column);
}

void store_run(uint m, uint n, {{ y.glsl4 }} sums, Prefetched prefetched) {
    uint at = y_start + RESULT_ROW(m) * N + n;
    if (IS_ROW(m) && IS_COLUMN(n)) ks_y_store4(at, y_LEN, finish_prefetched_y(at, sums, prefetched));
}
{% else %}
#define Prefetched bool
#define prefetch_run(m, n) false

void store_run(uint m, uint n, {{ y.glsl4 }} sums, Prefetched prefetched) {
    [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
        if (IS_ROW(m) && IS_COLUMN(n + lane)) store_y(y_start + RESULT_ROW(m) * N + n + lane, sums[lane]);
    }
}
{% endif %}
