{# Exponentials, logarithms, roots and powers, where GLSL leaves them loose or lacks them. #}
{% for real in reals %}
// The series of log((1 + s) / (1 - s)), for |s| < 0.2.
{{ real }} ks_log_series({{ real }} s) {
    {{ real }} sum = 0.0;
    const int LAST = {{ 9 if real == "float" else 21 }};
    [[unroll]] for (int k = LAST; k > 0; k -= 2) sum = sum * (s * s) + 2.0 / {{ real }}(k);
    return s * sum;
}

// The series of exp(x) - 1, for |x| < 0.35.
{{ real }} ks_exp_series({{ real }} x) {
    {{ real }} sum = 1.0;
    [[unroll]] for (int k = {{ 7 if real == "float" else 13 }}; k > 1; k--) sum = 1.0 + sum * x * (1.0 / {{ real }}(k));
    return x * sum;
}

{% endfor %}
float ks_exp(float x) { return mix(exp(x), x, ks_isnan(x)); }

// Near 1, GLSL bounds only the absolute error.
float ks_log(float x) {
    if (x > 0.7 && x < 1.4) return ks_log_series((x - 1.0) / (x + 1.0));
    return x < 0.0 ? KS_NAN : x == 0.0 ? -KS_INFINITY : ks_isfinite(x) ? log(x) : x;
}

float ks_round(float x) { return roundEven(x); }

// The root of a square is exact.
float ks_sqrt(float x) {
    float root = sqrt(x), whole = roundEven(root);
    return x < 0.0 ? KS_NAN : x == 0.0 || !ks_isfinite(x) ? x : whole * whole == x ? whole : root;
}

float ks_rsqrt(float x) { return x < 0.0 ? KS_NAN : x == 0.0 ? ks_copysign(KS_INFINITY, x) : inversesqrt(x); }

float ks_unsigned_pow(float base, float power) { return ks_exp(power * ks_log(base)); }

{% if with.float64 %}
{% include "lib/doubles.glsl" %}
{% endif %}

{% for real in reals %}
{{ real }} ks_log1p({{ real }} x) {
    return abs(x) < 1e-20 ? x : abs(x) < 0.3 ? ks_log_series(x / (x + 2.0)) : ks_log(1.0 + x);
}

{{ real }} ks_expm1({{ real }} x) { return mix(ks_exp(x) - 1.0, ks_exp_series(x), abs(x) < 0.3); }

// log(exp(a) + exp(b)). An infinity is only ever chosen or passed over, and never enters arithmetic.
{{ real }} ks_log_add({{ real }} a, {{ real }} b) {
    if (ks_isfinite(a) && ks_isfinite(b)) return max(a, b) + ks_log1p(ks_exp(-abs(a - b)));
    bool a_is_nothing = ks_isinf(a) && ks_copysign({{ real }}(1.0), a) < 0.0;
    bool b_is_nothing = ks_isinf(b) && ks_copysign({{ real }}(1.0), b) < 0.0;
    return a_is_nothing || ks_isnan(b) || ks_isfinite(a) && !b_is_nothing ? b : a;
}

// As in C: negative bases, zeros and infinities included. Small whole powers are products, and so exact.
{{ real }} ks_pow({{ real }} base, {{ real }} power) {
    bool is_whole = floor(power) == power;
    if (is_whole && abs(power) < 64.0) {
        {{ real }} product = 1.0, factor = base;
        [[unroll]] for (uint bit = 1u; bit < 64u; bit *= 2u, factor *= factor) {
            if ((uint(abs(power)) & bit) != 0u) product *= factor;
        }
        return power < 0.0 ? ks_div(1.0, product) : product;
    }
    if (base == 1.0 || base == -1.0 && ks_isinf(power)) return 1.0;
    if (base < 0.0 && !is_whole && !ks_isinf(base)) return KS_NAN;
    if (power == 0.5) return ks_sqrt(abs(base));
    if (base == 2.0 && is_whole && abs(power) < 127.0) return uintBitsToFloat(uint(power + 127.0) << 23);
    {{ real }} size = ks_unsigned_pow(abs(base), power);
    return is_whole && floor(0.5 * power) != 0.5 * power ? ks_copysign(size, base) : size;
}

// An odd power keeps the sign, though it may be too large for a float to tell.
{{ real }} ks_pow_by_parity({{ real }} base, {{ real }} power, uint lowest_bits) {
    {{ real }} size = ks_pow(abs(base), power);
    return lowest_bits % 2u == 1u ? ks_copysign(size, base) : size;
}

{% endfor %}
