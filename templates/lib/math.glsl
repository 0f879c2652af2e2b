{# Functions that GLSL leaves loose or lacks. On doubles, all but the square root have the accuracy of floats. #}
float ks_exp(float x) { return ks_isnan(x) ? x : exp(x); }

// The series of log((1 + s) / (1 - s)), for |s| < 0.2.
float ks_log_series(float s) {
    float square = s * s;
    return 2.0 * s * (1.0 + square * (1.0 / 3.0 + square * (1.0 / 5.0 + square * (1.0 / 7.0 + square / 9.0))));
}

// Near 1, GLSL bounds only the absolute error.
float ks_log(float x) {
    if (x > 0.7 && x < 1.4) return ks_log_series((x - 1.0) / (x + 1.0));
    return x < 0.0 ? KS_NAN : x == 0.0 ? -KS_INFINITY : ks_isfinite(x) ? log(x) : x;
}

float ks_log1p(float x) { return abs(x) < 0.3 ? ks_log_series(x / (x + 2.0)) : ks_log(1.0 + x); }

float ks_expm1(float x) {
    float series = 1.0 + x * (1.0 / 2.0 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x / 720.0))));
    return abs(x) < 0.25 ? x * series : ks_exp(x) - 1.0;
}

// The root of a square is exact.
float ks_sqrt(float x) {
    float root = sqrt(x), whole = roundEven(root);
    return x < 0.0 ? KS_NAN : x == 0.0 || !ks_isfinite(x) ? x : whole * whole == x ? whole : root;
}

float ks_rsqrt(float x) { return x < 0.0 ? KS_NAN : x == 0.0 ? ks_copysign(KS_INFINITY, x) : inversesqrt(x); }

float ks_sigmoid(float x) {
    float small = exp(-abs(x));
    return ks_isnan(x) ? x : (x < 0.0 ? small : 1.0) / (1.0 + small);
}

float ks_tanh(float x) {
    float less = ks_expm1(-2.0 * abs(x));
    return ks_copysign(less / (less + 2.0), x);
}

// 1 - erf(|x|), within 1.5e-7: Abramowitz and Stegun, 7.1.26.
float ks_erf_tail(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * abs(x));
    return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-x * x);
}

float ks_erf(float x) {
    float square = x * x;
    float series = 1.0 - square * (1.0 / 3.0 - square * (1.0 / 10.0 - square * (1.0 / 42.0 - square * (1.0 / 216.0 - square / 1320.0))));
    return abs(x) < 0.5 ? 1.1283791671 * x * series : ks_isnan(x) ? x : ks_copysign(1.0 - ks_erf_tail(x), x);
}

float ks_gelu(float x) {
    float below = 0.5 * ks_erf_tail(0.70710678119 * x);
    return x * (x < 0.0 ? below : 1.0 - below);
}

float ks_gelu_tanh(float x) { return x * ks_sigmoid(1.59576912161 * x * (1.0 + 0.044715 * x * x)); }

// As in C: negative bases, zeros and infinities included. Small whole powers are products, and so exact.
float ks_pow(float base, float power) {
    bool is_whole = floor(power) == power;
    if (is_whole && abs(power) < 32.0) {
        float product = 1.0, factor = base;
        [[unroll]] for (uint bit = 1u; bit < 32u; bit *= 2u, factor *= factor) {
            if ((uint(abs(power)) & bit) != 0u) product *= factor;
        }
        return power < 0.0 ? ks_div(1.0, product) : product;
    }
    if (base == 1.0 || base == -1.0 && ks_isinf(power)) return 1.0;
    if (base < 0.0 && !is_whole && !ks_isinf(base)) return KS_NAN;
    float size = ks_exp(power * ks_log(abs(base)));
    return is_whole && floor(0.5 * power) != 0.5 * power ? ks_copysign(size, base) : size;
}

{% if with.float64 %}
double ks_sqrt(double x) { return x < 0.0 ? double(KS_NAN) : sqrt(x); }
double ks_rsqrt(double x) { return 1.0 / ks_sqrt(x); }

// Exponents are taken apart, so that these have the range of doubles.
double ks_exp(double x) {
    double twos = roundEven(clamp(x, -750.0, 750.0) * 1.4426950408889634lf), half_twos = trunc(0.5 * twos);
    double near_one = double(exp(float(clamp(x, -750.0, 750.0) - twos * 0.6931471805599453lf)));
    return ks_isnan(x) ? x : near_one * ldexp(1.0lf, int(half_twos)) * ldexp(1.0lf, int(twos - half_twos));
}

double ks_log(double x) {
    if (x > 0.75 && x < 1.25) return double(ks_log1p(float(x - 1.0)));
    if (x <= 0.0 || !ks_isfinite(x)) return double(x < 0.0 ? KS_NAN : ks_log(float(x)));
    int twos;
    float fraction = float(frexp(x, twos));
    return double(ks_log(fraction)) + double(twos) * 0.6931471805599453lf;
}

double ks_pow(double base, double power) {
    bool is_whole = floor(power) == power;
    if (is_whole && abs(power) < 1024.0) {
        double product = 1.0, factor = base;
        for (uint bits = uint(abs(power)); bits != 0u; bits /= 2u, factor *= factor) {
            if (bits % 2u == 1u) product *= factor;
        }
        return power < 0.0 ? 1.0 / product : product;
    }
    if (base == 1.0 || base == -1.0 && ks_isinf(power)) return 1.0;
    if (base < 0.0 && !is_whole && !ks_isinf(base)) return double(KS_NAN);
    double size = ks_exp(power * ks_log(abs(base)));
    return base < 0.0 && is_whole && floor(0.5 * power) != 0.5 * power ? -size : size;
}

{% for name in ["log1p", "expm1", "sigmoid", "tanh", "erf", "gelu", "gelu_tanh"] %}
double ks_{{ name }}(double x) { return double(ks_{{ name }}(float(x))); }
{% endfor %}
{% endif %}
