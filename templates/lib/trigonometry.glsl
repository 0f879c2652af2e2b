{# GLSL bounds the error of sin and cos only within a turn, and there only absolutely. #}
// The bits of 1 / (2 pi), from 32 places before the point.
const uint KS_INVERSE_TURN[8] = uint[](
    0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);

// |x| less the nearest whole number of quarter turns. Bits of 1 / (2 pi) that give whole turns are never multiplied.
float ks_reduce_angle(float x, out uint quarters) {
    quarters = 0u;
    if (abs(x) < 0.785398) return abs(x);
    uint bits = floatBitsToUint(abs(x)), mantissa = bits & 0x7fffffu | 0x800000u;
    uint first = (bits >> 23) - 118u, word = first / 32u, shift = first % 32u;
    uvec4 words = uvec4(
        KS_INVERSE_TURN[word], KS_INVERSE_TURN[word + 1u], KS_INVERSE_TURN[word + 2u], KS_INVERSE_TURN[word + 3u]);
    uvec3 high, low;
    umulExtended(words.xyz << shift | words.yzw >> 1 >> (31u - shift), uvec3(mantissa), high, low);
    uint fine = low.y + high.z, coarse = low.x + high.y + uint(fine < low.y);
    quarters = (coarse + 0x20000000u) >> 30;
    int rest = int(coarse - (quarters << 30) + (fine >> 31));
    return (float(rest) + float(int(fine)) / 4294967296.0) * (6.28318530718 / 4294967296.0);
}

// The sine of `angle`, at most an eighth of a turn, plus some quarter turns.
float ks_sine_after(uint quarters, float angle) {
    float s = angle * angle;
    float sine = angle - angle * s * (1.0 / 6.0 - s * (1.0 / 120.0 - s * (1.0 / 5040.0 - s / 362880.0)));
    float cosine = 1.0 - s * (0.5 - s * (1.0 / 24.0 - s * (1.0 / 720.0 - s / 40320.0)));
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
// A double is the sum of three floats, each of them an angle. Past the range of floats, the result is NaN.
dvec2 ks_sine_and_cosine(double x) {
    dvec2 turned = dvec2(0.0, 1.0);
    [[unroll]] for (uint part = 0u; part < 3u; part++) {
        double top = packDouble2x32(unpackDouble2x32(x) & uvec2(0xe0000000u, ~0u));
        float angle = float(top);
        x -= top;
        turned = turned * double(ks_cos(angle)) + dvec2(turned.y, -turned.x) * double(ks_sin(angle));
    }
    return turned;
}

double ks_sin(double x) { return abs(x) < 1e-8 ? x : ks_sine_and_cosine(x).x; }
double ks_cos(double x) { return ks_sine_and_cosine(x).y; }
{% endif %}

{% for real in reals %}
{{ real }} ks_tan({{ real }} x) { return ks_sin(x) / ks_cos(x); }

// The angle of a point with no negative coordinate. GLSL allows atan an error of 4,096 units.
{{ real }} ks_angle({{ real }} across, {{ real }} up) {
    {{ real }} slope = ks_min(across, up) / ks_max(across, up), sum = 0.0;
    bool is_steep = slope > 0.41421356;
    if (is_steep) slope = (slope - 1.0) / (slope + 1.0);
    [[unroll]] for (int k = 17; k > 0; k -= 2) sum = 1.0 / {{ real }}(k) - sum * (slope * slope);
    {{ real }} angle = slope * sum + (is_steep ? 0.78539816340 : 0.0);
    return up > across ? 1.57079632679 - angle : angle;
}

{{ real }} ks_atan({{ real }} x) { return ks_copysign(ks_angle({{ real }}(1.0), abs(x)), x); }
{{ real }} ks_asin({{ real }} x) { return ks_copysign(ks_angle(ks_sqrt((1.0 - x) * (1.0 + x)), abs(x)), x); }
{{ real }} ks_acos({{ real }} x) { return 2.0 * ks_angle(ks_sqrt(1.0 + x), ks_sqrt(1.0 - x)); }

{% endfor %}
