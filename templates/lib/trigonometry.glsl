{# GLSL bounds the error of sin and cos only within a turn, and there only absolutely. #}
// The bits of 1 / (2 pi), from 32 places before the point.
const uint KS_INVERSE_TURN[8] = uint[](0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);

// |x| less the nearest whole number of quarter turns. Bits of 1 / (2 pi) that give whole turns are never multiplied.
float ks_reduce_angle(float x, out uint quarters) {
    quarters = 0u;
    if (abs(x) < 0.785398) return abs(x);
    uint bits = floatBitsToUint(abs(x)), mantissa = bits & 0x7fffffu | 0x800000u;
    uint first = (bits >> 23) - 118u, word = first / 32u, shift = first % 32u;
    uvec4 words = uvec4(KS_INVERSE_TURN[word], KS_INVERSE_TURN[word + 1u], KS_INVERSE_TURN[word + 2u], KS_INVERSE_TURN[word + 3u]);
    uvec3 high, low;
    umulExtended(words.xyz << shift | words.yzw >> 1 >> (31u - shift), uvec3(mantissa), high, low);
    uint fine = low.y + high.z, coarse = low.x + high.y + uint(fine < low.y);
    quarters = (coarse + 0x20000000u) >> 30;
    int rest = int(coarse - (quarters << 30) + (fine >> 31));
    return (float(rest) + float(int(fine)) / 4294967296.0) * (6.28318530718 / 4294967296.0);
}

// The sine of `angle`, at most an eighth of a turn, plus some quarter turns.
float ks_sine_after(uint quarters, float angle) {
    float square = angle * angle;
    float sine = angle - angle * square * (1.0 / 6.0 - square * (1.0 / 120.0 - square * (1.0 / 5040.0 - square / 362880.0)));
    float cosine = 1.0 - square * (0.5 - square * (1.0 / 24.0 - square * (1.0 / 720.0 - square / 40320.0)));
    return (quarters % 2u == 0u ? sine : cosine) * (quarters % 4u < 2u ? 1.0 : -1.0);
}

float ks_sin(float x) {
    uint quarters;
    float angle = ks_reduce_angle(x, quarters);
    return ks_isfinite(x) ? ks_copysign(1.0, x) * ks_sine_after(quarters, angle) : KS_NAN;
}

float ks_cos(float x) {
    uint quarters;
    float angle = ks_reduce_angle(x, quarters);
    return ks_isfinite(x) ? ks_sine_after(quarters + 1u, angle) : KS_NAN;
}

{% if with.float64 %}
// The part of a double that a float lacks is an angle too.
double ks_sin(double x) {
    float high = float(x), low = float(x - double(high));
    return double(ks_sin(high) * ks_cos(low) + ks_cos(high) * ks_sin(low));
}

double ks_cos(double x) {
    float high = float(x), low = float(x - double(high));
    return double(ks_cos(high) * ks_cos(low) - ks_sin(high) * ks_sin(low));
}
{% endif %}
