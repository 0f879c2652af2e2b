{# The arithmetic of matvec.comp, in f32. Tera unrolls it, since drivers leave long loops rolled. #}
{% set fours = range(end=WORDS * 8 // BITS) %}
// Converting a code to a float is slow. So its byte is moved to the top of a float's fraction, and the other codes are
// masked out. Each of four neighbouring codes then reads as 1 + code / STEPS.
const uvec4 CODE_BITS = uvec4(0u, 1u, 2u, 3u) * BITS;
const vec4 STEPS = vec4(uvec4(256u) >> CODE_BITS % 8u);

vec4 code_fractions(uint word, uint first_bit) {
    ivec4 shifts = 15 - ivec4((first_bit + CODE_BITS) / 8u * 8u);
    uvec4 moved = uvec4(word) << max(shifts, 0) >> max(-shifts, 0);
    // With only one of its operands a literal, masking and setting bits is one instruction.
    return uintBitsToFloat(moved & uvec4(CODE_MASK) << 15u + CODE_BITS % 8u | floatBitsToUint(1.0) >> OPAQUE_ZERO);
}

struct Chunk {
    vec4 fours[2u * EIGHTS];
    // The sum of its elements, and what the fractions' ones add to a product.
    float sum, excess;
};

Chunk hold(vec4 fours[2u * EIGHTS]) {
    vec4 sums = {{ ["fours[" ~ four ~ "]" for four in fours] | join(sep=" + ") }};
    return Chunk(fours, dot(sums, vec4(1.0)), dot(sums, STEPS));
}

float multiply(Chunk chunk, Weights weights) {
    vec4 sums = vec4(0.0);
{% for four in fours %}
{% set bit = 4 * four * BITS %}
    sums = fma(code_fractions(weights.words[{{ bit // 32 }}], {{ bit % 32 }}u), chunk.fours[{{ four }}], sums);
{% endfor %}
    return (dot(sums, STEPS) - chunk.excess - weights.zero * chunk.sum) * weights.scale;
}
