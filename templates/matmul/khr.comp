// A matmul of f16 matrices with VK_KHR_cooperative_matrix, summed in f32.
{% include "matmul/matrices.glsl" %}
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/hooks.glsl" %}
{% include "matmul/halves.glsl" %}
{% include "matmul/staging.glsl" %}

uint left_at(uint row, uint k) {
    return row * A_ROW + k / CHUNK;
}

uint right_at(uint column, uint k) {
    return A_SIZE + {{ "column * B_ROW + k / CHUNK" if hooks.b_transposed else "k * B_ROW + column / CHUNK" }};
}

{% include "matmul/steps.glsl" %}
