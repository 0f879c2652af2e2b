{# The matmuls' hook `right`, for rows of blocks in one of GGUF's formats. #}
{% include "quantize/blocks.glsl" %}

#define RightRun mat2x4

RightRun fetch_right(uint n, uint k) {
    block = n * x_DIM1 + k / NUMBERS * BYTES;
    RightRun run;
    [[unroll]] for (uint j = 0u; j < 8u; j++) run[j / 4u][j % 4u] = decode(k % NUMBERS / 8u * 8u + j);
    return run;
}

float right_element(RightRun run, uint j) {
    return j < 4u ? run[0][j % 4u] : run[1][j % 4u];
}
