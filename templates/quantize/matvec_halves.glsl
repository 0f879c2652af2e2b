{# The arithmetic of matvec.comp for codes of four bits, two at a time in f16. Tera unrolls it, since drivers leave long
   loops rolled. #}
// Codes `j` and `j + 4` of a word, less their zero point. Set in the fraction of 1024 or of 64, a code adds its value.
f16vec2 code_pair(uint word, uint j, float16_t zero) {
    uint moved = word >> j / 2u * 8u;
    // With only one of its operands a literal, masking and setting bits is one instruction.
    return j % 2u == 0u ? unpackFloat2x16(moved & 0x000f000fu | 0x64006400u >> OPAQUE_ZERO) - (1024.0hf + zero)
        : unpackFloat2x16(moved & 0x00f000f0u | 0x54005400u >> OPAQUE_ZERO) - (64.0hf + zero);
}

struct Chunk {
    // Paired as the codes are, in a unit in which their products' sums can neither overflow nor vanish.
    f16vec2 pairs[CHUNK / 2u];
    float unit;
};

Chunk hold(vec4 fours[2u * EIGHTS]) {
    vec4 sizes = vec4(1e-30);
{% for four in range(end=2 * WORDS) %}
    sizes = max(sizes, abs(fours[{{ four }}]));
{% endfor %}
    Chunk chunk;
    chunk.unit = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    float inverse = 1.0 / chunk.unit;
{% for pair in range(end=4 * WORDS) %}
{% set low = pair // 4 * 2 %}
    chunk.pairs[{{ pair }}] = f16vec2(vec2(fours[{{ low }}][{{ pair % 4 }}], fours[{{ low + 1 }}][{{ pair % 4 }}]) * inverse);
{% endfor %}
    return chunk;
}

float multiply(Chunk chunk, Weights weights) {
    f16vec2 sums = f16vec2(0.0);
    float16_t zero = float16_t(weights.zero);
{% for pair in range(end=4 * WORDS) %}
    sums = fma(code_pair(weights.words[{{ pair // 4 }}], {{ pair % 4 }}u, zero), chunk.pairs[{{ pair }}], sums);
{% endfor %}
    return (float(sums.x) + float(sums.y)) * (weights.scale * chunk.unit);
}
