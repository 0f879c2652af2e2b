// A matmul of matrices of any type, with a thread for each sum.
layout(local_size_x = BM * BN) in;

{% include "matmul/tile.glsl" %}

void main() {
    find_tile();
    uint m = top + gl_LocalInvocationIndex / BN, n = left + gl_LocalInvocationIndex % BN, at;
    if (m >= M || n >= N) return;
    Row row = find_row(a_start, m);
    {{ y.glsl }} sum = ks_to_{{ y.type }}(0);
    for (uint k = k_start; k < k_end; k++) {
        if (!find_element(row, k, at)) continue;
        sum = ks_add(sum, ks_mul(read_a(at),
            read_b(b_start + {{ "n * B_PITCH + k" if attrs.b_transposed else "k * B_PITCH + n" }})));
    }
    store_y(y_start + m * N + n, sum);
}
