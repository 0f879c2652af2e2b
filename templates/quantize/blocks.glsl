{# Decodes the block of `x` that starts at the byte `block`, in one of GGUF's formats. Offsets are in bytes from there,
   and `j` numbers its elements. #}
{% set format = attrs.format %}
uint block;

uint byte_at(uint offset) { return load_x(block + offset); }
float signed_at(uint offset) { return float(ks_wrap_i8(byte_at(offset))); }
uint pair_at(uint offset) { return byte_at(offset) | byte_at(offset + 1u) << 8; }
float half_at(uint offset) { return ks_decode_f16(pair_at(offset)); }

// Code `j` of `bits` bits. Each `run` bytes hold that many codes in their lowest bits, the next ones above, and so on.
int code(uint offset, uint bits, uint run, uint j) {
    uint layers = 8u / bits;
    return int(byte_at(offset + j / (run * layers) * run + j % run) >> j / run % layers * bits & (1u << bits) - 1u);
}

{% if format in ["iq4_nl", "iq4_xs"] %}
const float LEVELS[16] = float[](-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
{% elif format in ["mxfp4", "nvfp4"] %}
const float LEVELS[16] = float[](0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6);
{% endif %}

float decode(uint j) {
{% if format == "q1_0" %}
    return half_at(0u) * (2 * code(2u, 1u, 1u, j) - 1);
{% elif format == "q2_0" %}
    return half_at(0u) * (code(2u, 2u, 1u, j) - 1);
{% elif format == "q4_0" %}
    return half_at(0u) * (code(2u, 4u, 16u, j) - 8);
{% elif format == "q4_1" %}
    return half_at(0u) * code(4u, 4u, 16u, j) + half_at(2u);
{% elif format == "q5_0" %}
    return half_at(0u) * (code(6u, 4u, 16u, j) + 16 * code(2u, 1u, 1u, j) - 16);
{% elif format == "q5_1" %}
    return half_at(0u) * (code(8u, 4u, 16u, j) + 16 * code(4u, 1u, 1u, j)) + half_at(2u);
{% elif format in ["q8_0", "q8_1"] %}
    return half_at(0u) * signed_at({{ 2 if format == "q8_0" else 4 }}u + j);
{% elif format == "q2_k" %}
    uint factors = byte_at(j / 16u);
    return half_at(80u) * (factors & 15u) * code(16u, 2u, 32u, j) - half_at(82u) * (factors >> 4);
{% elif format == "q3_k" %}
    int scale = code(96u, 4u, 8u, j / 16u) + 16 * code(104u, 2u, 4u, j / 16u) - 32;
    return half_at(108u) * scale * (code(32u, 2u, 32u, j) + 4 * code(0u, 1u, 32u, j) - 4);
{% elif format in ["q4_k", "q5_k"] %}
    // A scale and a minimum of six bits for each 32 elements. The last four pairs borrow the first four's top bits.
    uint at = 4u + j / 32u % 4u;
    uvec2 factors = uvec2(byte_at(at), byte_at(at + 4u));
    factors = j < 128u ? factors & 63u : factors >> 6 << 4 | uvec2(byte_at(at + 8u)) >> uvec2(0u, 4u) & 15u;
    int level = code({{ 16 if format == "q4_k" else 48 }}u, 4u, 32u, j);
{% if format == "q5_k" %}
    level += 16 * code(16u, 1u, 32u, j);
{% endif %}
    return half_at(0u) * factors.x * level - half_at(2u) * factors.y;
{% elif format == "q6_k" %}
    return half_at(208u) * signed_at(192u + j / 16u) * (code(0u, 4u, 64u, j) + 16 * code(128u, 2u, 32u, j) - 32);
{% elif format == "q8_k" %}
    return uintBitsToFloat(pair_at(0u) | pair_at(2u) << 16) * signed_at(4u + j);
{% elif format == "iq4_nl" %}
    return half_at(0u) * LEVELS[code(2u, 4u, 16u, j)];
{% elif format == "iq4_xs" %}
    int scale = code(4u, 4u, 1u, j / 32u) + 16 * code(2u, 2u, 1u, j / 32u) - 32;
    return half_at(0u) * scale * LEVELS[code(8u, 4u, 16u, j)];
{% elif format == "tq1_0" %}
    // A byte is a fraction, whose digits in base 3 are the codes. The offset, the run and the code's number in it:
    uvec3 part = j < 160u ? uvec3(0u, 32u, j) : j < 240u ? uvec3(32u, 16u, j - 160u) : uvec3(48u, 4u, j - 240u);
    uint fraction = byte_at(part.x + part.z % part.y) * uint[](1u, 3u, 9u, 27u, 81u)[part.z / part.y] & 0xffu;
    return half_at(52u) * (int(3u * fraction >> 8) - 1);
{% elif format == "tq2_0" %}
    return half_at(64u) * (code(0u, 2u, 32u, j) - 1);
{% elif format == "mxfp4" %}
    // The scale is 2^(byte - 127), applied in two steps as it may lie outside the normal floats.
    int twos = int(byte_at(0u)) - 127;
    precise float scaled = ldexp(LEVELS[code(1u, 4u, 16u, j)], twos / 2) * ldexp(1.0, twos - twos / 2);
    return scaled;
{% else %}
    // nvfp4: the scale has four bits of exponent and three of fraction, and its NaN counts as zero.
    uint bits = byte_at(j / 16u), exponent = bits >> 3 & 15u, fraction = (bits & 7u) + 8u * min(exponent, 1u);
    return (bits == 127u ? 0.0 : float(fraction << max(exponent, 1u)) / 1024.0) * LEVELS[code(4u, 4u, 8u, j)];
{% endif %}
}
