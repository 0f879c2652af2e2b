{# The functions behind activations, and the hyperbolic ones. None overflows inside where its result is finite.
   The common ones choose with `mix`. Behind a branch, an epilogue's elements would each wait for the one before. #}
{% for real in reals %}
{% set exp = "exp" if real == "float" else "ks_exp" %}
{% set lf = "" if real == "float" else "lf" %}
{{ real }} ks_sigmoid({{ real }} x) {
    {{ real }} small = {{ exp }}(-abs(x));
    return mix((x < 0.0 ? small : 1.0) / (1.0 + small), x, ks_isnan(x));
}

{{ real }} ks_softplus({{ real }} x) { return ks_log_add(x, {{ real }}(0.0)); }

{{ real }} ks_tanh({{ real }} x) {
    {{ real }} less = ks_expm1(-2.0 * abs(x));
    return ks_copysign(less / (less + 2.0), x);
}

{{ real }} ks_cosh({{ real }} x) {
    precise {{ real }} root = ks_exp(0.5 * abs(x)), larger = 0.5 * root * root;
    return larger + 0.25 / larger;
}

{{ real }} ks_sinh({{ real }} x) {
    {{ real }} less = ks_expm1(abs(x));
    return ks_copysign(abs(x) > 20.0 ? ks_cosh(x) : 0.5 * (less + less / (less + 1.0)), x);
}

{{ real }} ks_acosh({{ real }} x) {
    {{ real }} over = x - 1.0;
    if (x > 1e9) return ks_log(x) + 0.6931471805599453{{ lf }};
    return x < 1.0 ? KS_NAN : ks_log1p(over + ks_sqrt(over * (over + 2.0)));
}

{{ real }} ks_asinh({{ real }} x) {
    return ks_copysign(abs(x) > 1e9 ? ks_acosh(abs(x)) : ks_log1p(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x))), x);
}

{{ real }} ks_atanh({{ real }} x) { return ks_copysign(0.5 * ks_log1p(2.0 * abs(x) / (1.0 - abs(x))), x); }

{% if real == "float" %}
// 1 - erf(|x|), within 1.5e-7: Abramowitz and Stegun, 7.1.26.
float ks_erf_tail(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * abs(x));
    float sum = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return t * sum * exp(-x * x);
}

// The series of erf(x), for |x| < 0.5.
float ks_erf_series(float x) {
    float s = x * x;
    float series = 1.0 - s * (1.0 / 3.0 - s * (1.0 / 10.0 - s * (1.0 / 42.0 - s * (1.0 / 216.0 - s / 1320.0))));
    return 1.1283791671 * x * series;
}
{% else %}
double ks_erf_series(double x) {
    double sum = 0.0;
    [[unroll]] for (int k = 12; k >= 0; k--) sum = 1.0 / double(2 * k + 1) - sum * (x * x) * (1.0 / double(k + 1));
    return 1.1283791670955126lf * x * sum;
}

// 1 - erf(x) is x exp(-x^2) / pi times the integral of exp(-t^2) / (t^2 + x^2) over all t. The trapezoid rule, in
// steps of a half, misses that by exp(-4 pi^2), and by a term for the poles while those lie near.
double ks_erf_tail(double x) {
    const double TURN = 6.283185307179586lf, DECAY = 0.7788007830714049lf;
    double size = min(abs(x), 30.0), square = size * size;
    if (size < 0.5) return 1.0 - ks_erf_series(size);
    double sum = 0.5 / square, bell = 1.0, ratio = DECAY;
    [[unroll]] for (int k = 1; k <= 13; k++, ratio *= DECAY * DECAY) {
        bell *= ratio;
        sum += bell / (0.25 * double(k * k) + square);
    }
    double poles = size < TURN ? 2.0 / ks_expm1(2.0 * TURN * size) : 0.0;
    return ks_long_exp(ks_exact_product(size, -size)) * (2.0 / TURN * size * sum) - poles;
}
{% endif %}

{{ real }} ks_erf({{ real }} x) {
    {{ real }} far = mix(ks_copysign(1.0 - ks_erf_tail(x), x), x, ks_isnan(x));
    return mix(far, ks_erf_series(x), abs(x) < 0.5);
}

// The share of the normal distribution that lies beyond |x|.
{% if real == "float" %}
// Its logarithm is a minimax polynomial, so it takes no division. It is within 8e-8, and x times it within 6e-8.
float ks_normal_tail(float x) {
    float a = abs(x);
    float power = -3.5455414e-4 + a * (-9.32652359e-5 + a * (1.93591747e-5 - a * 1.13258374e-6));
    power = -1.15111024 + a * (-0.459155566 + a * (-0.0526731561 + a * (7.33582695e-3 + a * power)));
    return exp2(a * power - 1.0);
}
{% else %}
double ks_normal_tail(double x) { return 0.5 * ks_erf_tail(0.7071067811865476lf * x); }
{% endif %}

{{ real }} ks_gelu({{ real }} x) { return x * abs(step(0.0, x) - ks_normal_tail(x)); }

{{ real }} ks_gelu_tanh({{ real }} x) {
    {{ real }} small = {{ exp }}(-abs(x) * (1.5957691216057308{{ lf }} + 0.07135481627260025{{ lf }} * (x * x)));
    return x * ((x < 0.0 ? small : 1.0) / (1.0 + small));
}

{% endfor %}
