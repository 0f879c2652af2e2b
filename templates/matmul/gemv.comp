// A matmul with few rows, which does little but read the right factor. A workgroup shares the sums of BN columns.
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/hooks.glsl" %}

vec4 keep(vec4 chunk, uint count) {
    return K % 4u == 0u ? chunk : mix(vec4(0.0), chunk, lessThan(uvec4(0u, 1u, 2u, 3u), uvec4(count)));
}

vec4 left_four(uint m, uint k) {
    return {{ "left_elements(fetch_left_at(m, k), k)" if hooks.left
        else "keep(read4_a(find_row(a_start, m) + k), K - k)" }};
}

vec4 right_four(uint n, uint k) {
    return {{ "right_elements(fetch_right_at(n, k), k)" if hooks.right
        else "keep(read4_b(b_start + n * B_PITCH + k), K - k)" }};
}

float sums[BM][BN];

void multiply(uint k) {
    vec4 lefts[BM];
    [[unroll]] for (uint i = 0u; i < BM; i++) lefts[i] = left_four(min(top + i, M - 1u), k);
    [[unroll]] for (uint j = 0u; j < BN; j++) {
        vec4 right = right_four(min(left + j, N - 1u), k);
        [[unroll]] for (uint i = 0u; i < BM; i++) sums[i][j] += dot(lefts[i], right);
    }
}

void main() {
    find_tile();
    [[unroll]] for (uint place = 0u; place < BM * BN; place++) sums[place / BN][place % BN] = 0.0;
    uint k = k_start + 4u * gl_LocalInvocationIndex;
    for (; k + 3u * BK < k_end; k += 4u * BK) {
        [[unroll]] for (uint iter = 0u; iter < 4u; iter++) multiply(k + iter * BK);
    }
    for (; k < k_end; k += BK) multiply(k);

    float mine = 0.0;
    [[unroll]] for (uint place = 0u; place < BM * BN; place++) {
        float total = group_sum(sums[place / BN][place % BN]);
        if (place == gl_LocalInvocationIndex) mine = total;
    }
    uint m = top + gl_LocalInvocationIndex / BN, n = left + gl_LocalInvocationIndex % BN;
    if (gl_LocalInvocationIndex < BM * BN && m < M && n < N) store_y(y_start + m * N + n, mine);
}
