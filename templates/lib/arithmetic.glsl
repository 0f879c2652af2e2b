{# Arithmetic under names that every type has, emulated integers included. #}
#define KS_INFINITY uintBitsToFloat(0x7f800000u)
#define KS_NAN uintBitsToFloat(0x7fc00000u)
// The greatest finite numbers.
#define KS_MAX_FLOAT uintBitsToFloat(0x7f7fffffu)
#define KS_MAX_DOUBLE 1.7976931348623157e308lf

// By the bits, as a driver that assumes finite numbers would drop isnan.
bool ks_isnan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
bool ks_isinf(float x) { return (floatBitsToUint(x) & 0x7fffffffu) == 0x7f800000u; }
bool ks_isfinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }
float ks_copysign(float size, float sign) {
    return uintBitsToFloat(floatBitsToUint(size) & 0x7fffffffu | floatBitsToUint(sign) & 0x80000000u);
}

{% if with.float64 %}
bool ks_isfinite(double x) { return (unpackDouble2x32(x).y & 0x7ff00000u) != 0x7ff00000u; }
bool ks_isinf(double x) { return (unpackDouble2x32(x) & uvec2(~0u, 0x7fffffffu)) == uvec2(0u, 0x7ff00000u); }
bool ks_isnan(double x) { return !ks_isfinite(x) && !ks_isinf(x); }
double ks_copysign(double size, double sign) {
    uvec2 bits = unpackDouble2x32(size);
    return packDouble2x32(uvec2(bits.x, bits.y & 0x7fffffffu | unpackDouble2x32(sign).y & 0x80000000u));
}
{% endif %}

{# The `precise` of an op's expression does not reach into the functions that it calls. #}
{% for type in [...reals, "int", "uint"] %}
{{ type }} ks_add({{ type }} a, {{ type }} b) { precise {{ type }} sum = a + b; return sum; }
{{ type }} ks_sub({{ type }} a, {{ type }} b) { precise {{ type }} difference = a - b; return difference; }
{{ type }} ks_mul({{ type }} a, {{ type }} b) { precise {{ type }} product = a * b; return product; }
{{ type }} ks_neg({{ type }} x) { return -x; }
bool ks_less({{ type }} a, {{ type }} b) { return a < b; }
{% endfor %}

{% for real in reals %}
// A NaN wins, as in NumPy.
{{ real }} ks_min({{ real }} a, {{ real }} b) { return mix(mix(min(a, b), b, ks_isnan(b)), a, ks_isnan(a)); }
{{ real }} ks_max({{ real }} a, {{ real }} b) { return mix(mix(max(a, b), b, ks_isnan(b)), a, ks_isnan(a)); }
{% endfor %}
bool ks_min(bool a, bool b) { return a && b; }
bool ks_max(bool a, bool b) { return a || b; }

// GLSL allows 2.5 units of error, so that floor(6 / 3) could be 1. One correction by the exact remainder ends that;
// the factors are cut in halves because fma need not be fused.
float ks_div(float a, float b) {
    float scale = abs(b) > 1e30 ? 1.0 / 65536.0 : 1.0;
    precise vec2 operands = vec2(a, b) * scale;
    precise float quotient = operands.x / operands.y;
    precise vec2 high = uintBitsToFloat(floatBitsToUint(vec2(quotient, operands.y)) & 0xfffff000u);
    precise vec2 low = vec2(quotient, operands.y) - high;
    precise float rest = operands.x - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
    precise float corrected = quotient + rest / operands.y;
    // The lower half of a tiny number may be flushed to zero.
    bool is_tiny = min(min(abs(operands.x), abs(operands.y)), abs(quotient)) < 1e-25;
    return ks_isfinite(corrected) && !is_tiny ? corrected : quotient;
}
{% if with.float64 %}
double ks_div(double a, double b) { return a / b; }
{% endif %}

// Integers divide toward zero, and by zero give zero.
uint ks_div(uint a, uint b) { return b == 0u ? 0u : a / max(b, 1u); }
int ks_div(int a, int b) {
    int size = int(ks_div(uint(abs(a)), uint(abs(b))));
    return (a < 0) == (b < 0) ? size : -size;
}

{% for real in reals %}
// The remainder with the sign of `a`, by long division. Each subtraction is exact, however large the quotient.
{{ real }} ks_rem({{ real }} a, {{ real }} b) {
    if (!ks_isfinite(a) || ks_isnan(b) || b == 0.0) return KS_NAN;
    precise {{ real }} rest = abs(a), multiple = abs(b);
    if (rest < multiple) return a;
    while (multiple <= rest - multiple) multiple *= 2.0;
    for (; multiple >= abs(b); multiple *= 0.5) {
        if (rest >= multiple) rest -= multiple;
    }
    return ks_copysign(rest, a);
}

// The remainder with the sign of `b`.
{{ real }} ks_mod({{ real }} a, {{ real }} b) {
    {{ real }} rest = ks_rem(a, b);
    return ks_copysign(rest != 0.0 && (rest < 0.0) != (b < 0.0) ? rest + b : rest, b);
}

{% endfor %}
