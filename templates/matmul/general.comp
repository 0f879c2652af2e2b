// A matmul of matrices of any type, with a thread for each sum.
layout(local_size_x = BM * BN) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/hooks.glsl" %}

void main() {
    find_tile();
    uint m = top + gl_LocalInvocationIndex / BN, n = left + gl_LocalInvocationIndex % BN, at;
    if (m >= M || n >= N) return;
{% if not hooks.left %}
    Row row = find_row(a_start, m);
{% endif %}
    {{ y.glsl }} sum = ks_to_{{ y.type }}(0);
    for (uint k = k_start; k < k_end; k++) {
{% if hooks.left %}
        {{ y.glsl }} ours = left_element(fetch_left_at(m, k), k % 8u);
{% else %}
        if (!find_element(row, k, at)) continue;
        {{ y.glsl }} ours = read_a(at);
{% endif %}
{% if hooks.right %}
        {{ y.glsl }} theirs = right_element(fetch_right_at(n, k), k % 8u);
{% else %}
        {{ y.glsl }} theirs = read_b(b_start + {{ "n * B_PITCH + k" if hooks.b_transposed else "k * B_PITCH + n" }});
{% endif %}
        sum = ks_add(sum, ks_mul(ours, theirs));
    }
    store_y(y_start + m * N + n, sum);
}
