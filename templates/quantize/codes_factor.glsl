{# The matmuls' hook `right`, for packed weights. #}
{% include "quantize/codes.glsl" %}

struct RightRun {
    uvec2 codes;
    float scale, zero;
};

RightRun fetch_right(uint n, uint k) {
    uint word = n * codes_DIM1 + k * BITS / 32u, block = block_at(n, k);
    uvec2 codes = uvec2(load_codes(word), BITS == 8u ? load_codes(word + 1u) : 0u);
    if (BITS == 2u) codes.x >>= k * BITS % 32u;
    return RightRun(codes, load_scales(block), float(load_zeros(block)));
}

float right_element(RightRun run, uint j) {
    uint word = j * BITS < 32u ? run.codes.x : run.codes.y;
    return (level(word >> j * BITS % 32u) - run.zero) * run.scale;
}
