{# GLSL bounds the error of sin and cos only within a turn, and there only absolutely. #}
// The bits of 1 / (2 pi), from 64 places before the point, and as far as the greatest exponent needs.
const uint KS_INVERSE_TURN[] = uint[](
    0u, 0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau
{% if with.float64 %}
    , 0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u, 0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du
    , 0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu, 0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu
    , 0xf7816603u, 0xfbcbc462u, 0xd6829b47u, 0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u
    , 0xfaf97c5eu, 0xcf41ce7du, 0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u
{% endif %}
    );

// |x| less the nearest whole number of quarter turns. Bits of 1 / (2 pi) that give whole turns are never multiplied.
float ks_reduce_angle(float x, out uint quarters) {
    quarters = 0u;
    if (abs(x) < 0.785398) return abs(x);
    uint bits = floatBitsToUint(abs(x)), mantissa = bits & 0x7fffffu | 0x800000u;
    uint first = (bits >> 23) - 86u, word = first / 32u, shift = first % 32u;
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

{% if with.float64 %}
// As for floats. A double can lie within 2^-62 of a quarter turn, so 192 bits of 1 / (2 pi) take part.
double ks_reduce_angle(double x, out uint quarters) {
    quarters = 0u;
    if (abs(x) < 0.785398 || !ks_isfinite(x)) return abs(x);
    uvec2 bits = unpackDouble2x32(abs(x)), mantissa = uvec2(bits.x, bits.y & 0xfffffu | 0x100000u);
    uint first = (bits.y >> 20) - 1011u, word = first / 32u, shift = first % 32u;
    // The fraction of a turn, its highest word first.
    uint turn[6] = uint[](0u, 0u, 0u, 0u, 0u, 0u);
    [[unroll]] for (int part = 0; part < 2; part++) {
        uint carry = 0u, high, low, first_carry, second_carry;
        [[unroll]] for (int k = 5; k >= part; k--) {
            uint digit = KS_INVERSE_TURN[word + k] << shift | KS_INVERSE_TURN[word + k + 1] >> 1 >> (31u - shift);
            umulExtended(digit, mantissa[part], high, low);
            turn[k - part] = uaddCarry(uaddCarry(turn[k - part], low, first_carry), carry, second_carry);
            carry = high + first_carry + second_carry;
        }
    }
    quarters = (turn[0] + 0x20000000u) >> 30;
    precise double rest = double(int(turn[0] - (quarters << 30)));
    [[unroll]] for (int k = 1; k < 4; k++) rest = rest * 4294967296.0 + double(turn[k]);
    return rest * (6.283185307179586lf * ks_power_of_two(-128));
}

double ks_sine_after(uint quarters, double angle) {
    bool is_sine = quarters % 2u == 0u;
    double sum = 1.0;
    [[unroll]] for (int k = 18; k > 0; k -= 2) {
        sum = 1.0 - sum * (angle * angle) * (is_sine ? 1.0 / double(k * (k + 1)) : 1.0 / double(k * (k - 1)));
    }
    return (is_sine ? angle * sum : sum) * (quarters % 4u < 2u ? 1.0 : -1.0);
}
{% endif %}

{% for real in reals %}
{% set lf = "" if real == "float" else "lf" %}
{{ real }} ks_sin({{ real }} x) {
    uint quarters;
    {{ real }} angle = ks_reduce_angle(x, quarters);
    return ks_isfinite(x) ? ks_copysign({{ real }}(1.0), x) * ks_sine_after(quarters, angle) : KS_NAN;
}

{{ real }} ks_cos({{ real }} x) {
    uint quarters;
    {{ real }} angle = ks_reduce_angle(x, quarters);
    return ks_isfinite(x) ? ks_sine_after(quarters + 1u, angle) : KS_NAN;
}

{{ real }} ks_tan({{ real }} x) { return ks_sin(x) / ks_cos(x); }

// The angle of a point with no negative coordinate. GLSL allows atan an error of 4,096 units.
{{ real }} ks_angle({{ real }} across, {{ real }} up) {
    {{ real }} slope = ks_min(across, up) / ks_max(across, up), sum = 0.0;
    bool is_steep = slope > 0.41421356;
    if (is_steep) slope = (slope - 1.0) / (slope + 1.0);
    const int LAST = {{ 17 if real == "float" else 41 }};
    [[unroll]] for (int k = LAST; k > 0; k -= 2) sum = 1.0 / {{ real }}(k) - sum * (slope * slope);
    {{ real }} angle = slope * sum + (is_steep ? 0.7853981633974483{{ lf }} : 0.0);
    return up > across ? 1.5707963267948966{{ lf }} - angle : angle;
}

{{ real }} ks_atan({{ real }} x) { return ks_copysign(ks_angle({{ real }}(1.0), abs(x)), x); }
{{ real }} ks_asin({{ real }} x) { return ks_copysign(ks_angle(ks_sqrt((1.0 - x) * (1.0 + x)), abs(x)), x); }
{{ real }} ks_acos({{ real }} x) { return 2.0 * ks_angle(ks_sqrt(1.0 + x), ks_sqrt(1.0 - x)); }

{% endfor %}
