{# Exponentials, logarithms, roots and powers, where GLSL leaves them loose or lacks them.
   On doubles, they have the range of doubles and at least the accuracy of floats. #}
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
float ks_exp(float x) { return ks_isnan(x) ? x : exp(x); }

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

{% if with.float64 %}
// Mesa's roundEven cuts a double toward zero.
double ks_round(double x) {
    double whole = trunc(x), rest = abs(x - whole);
    return rest > 0.5 || rest == 0.5 && trunc(0.5 * whole) != 0.5 * whole ? whole + sign(x) : whole;
}

#define KS_LOG_2 0.6931471805599453lf
// 2^power, from -1022 to 1023.
double ks_power_of_two(int power) { return packDouble2x32(uvec2(0u, power + 1023 << 20)); }

double ks_exp(double x) {
    double bounded = clamp(x, -750.0, 750.0);
    int twos = int(roundEven(bounded / KS_LOG_2));
    precise double near_one = 1.0 + ks_exp_series(bounded - double(twos) * KS_LOG_2);
    precise double scaled = near_one * ks_power_of_two(twos / 2) * ks_power_of_two(twos - twos / 2);
    return ks_isnan(x) ? x : scaled;
}

double ks_log(double x) {
    if (x <= 0.0 || !ks_isfinite(x)) return x < 0.0 ? KS_NAN : x == 0.0 ? -KS_INFINITY : x;
    int lift = x < ks_power_of_two(-1022) ? 64 : 0;
    uvec2 bits = unpackDouble2x32(x * ks_power_of_two(lift));
    // The exponent that leaves a factor between the root of a half and the root of two.
    int twos = int(bits.y - 0x3fe6a09eu) >> 20;
    double factor = packDouble2x32(uvec2(bits.x, bits.y - (twos << 20)));
    return ks_log_series((factor - 1.0) / (factor + 1.0)) + double(twos - lift) * KS_LOG_2;
}

double ks_sqrt(double x) { return x < 0.0 ? KS_NAN : x == 0.0 || !ks_isfinite(x) ? x : sqrt(x); }
double ks_rsqrt(double x) { return 1.0 / ks_sqrt(x); }
{% endif %}

{% for real in reals %}
{{ real }} ks_log1p({{ real }} x) {
    return abs(x) < 1e-20 ? x : abs(x) < 0.3 ? ks_log_series(x / (x + 2.0)) : ks_log(1.0 + x);
}

{{ real }} ks_expm1({{ real }} x) { return abs(x) < 0.3 ? ks_exp_series(x) : ks_exp(x) - 1.0; }

// log(exp(a) + exp(b))
{{ real }} ks_log_add({{ real }} a, {{ real }} b) {
    {{ real }} larger = ks_max(a, b);
    return ks_isfinite(larger) ? larger + ks_log1p(ks_exp(-abs(a - b))) : larger;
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
    {{ real }} size = ks_exp(power * ks_log(abs(base)));
    return is_whole && floor(0.5 * power) != 0.5 * power ? ks_copysign(size, base) : size;
}

{% endfor %}
{% if with.int64 %}
ks_i64 ks_whole_pow(ks_i64 base, ks_u64 power) {
    ks_i64 product = ks_to_i64(1);
    for (uvec2 bits = ks_encode_u64(power); bits != uvec2(0u); bits = bits >> 1 | uvec2(bits.y << 31, 0u)) {
        if (bits.x % 2u == 1u) product = ks_mul(product, base);
        base = ks_mul(base, base);
    }
    return product;
}

// A negative power is cut toward zero, as a quotient is.
ks_i64 ks_whole_pow(ks_i64 base, ks_i64 power) {
    return ks_whole_pow(ks_is_negative(power) ? ks_div(ks_to_i64(1), base) : base, ks_magnitude(power));
}

// A root that is whole must not be cut to the number below it.
ks_i64 ks_whole_pow(ks_i64 base, float power) {
    if (floor(power) == power && abs(power) < 1e18) return ks_whole_pow(base, ks_to_i64(power));
    float real = ks_pow(ks_to_f32(base), power), nearest = roundEven(real);
    return ks_to_i64(abs(real - nearest) < 1e-6 * nearest ? nearest : real);
}
{% endif %}
