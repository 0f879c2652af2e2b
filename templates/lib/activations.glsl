{# The functions behind activations, and the hyperbolic ones. None overflows inside where its result is finite. #}
{% for real in reals %}
{% set exp = "exp" if real == "float" else "ks_exp" %}
{{ real }} ks_sigmoid({{ real }} x) {
    {{ real }} small = {{ exp }}(-abs(x));
    return ks_isnan(x) ? x : (x < 0.0 ? small : 1.0) / (1.0 + small);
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
    return x < 1.0 ? KS_NAN : x > 1e9 ? ks_log(x) + 0.69314718056 : ks_log1p(over + ks_sqrt(over * (over + 2.0)));
}

{{ real }} ks_asinh({{ real }} x) {
    return ks_copysign(abs(x) > 1e9 ? ks_acosh(abs(x)) : ks_log1p(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x))), x);
}

{{ real }} ks_atanh({{ real }} x) { return ks_copysign(0.5 * ks_log1p(2.0 * abs(x) / (1.0 - abs(x))), x); }

// 1 - erf(|x|), within 1.5e-7: Abramowitz and Stegun, 7.1.26.
{{ real }} ks_erf_tail({{ real }} x) {
    {{ real }} t = 1.0 / (1.0 + 0.3275911 * abs(x));
    {{ real }} sum = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return t * sum * {{ exp }}(-x * x);
}

{{ real }} ks_erf({{ real }} x) {
    {{ real }} s = x * x;
    {{ real }} series = 1.0 - s * (1.0 / 3.0 - s * (1.0 / 10.0 - s * (1.0 / 42.0 - s * (1.0 / 216.0 - s / 1320.0))));
    return abs(x) < 0.5 ? 1.1283791671 * x * series : ks_isnan(x) ? x : ks_copysign(1.0 - ks_erf_tail(x), x);
}

{{ real }} ks_gelu({{ real }} x) {
    {{ real }} below = 0.5 * ks_erf_tail(0.70710678119 * x);
    return x * (x < 0.0 ? below : 1.0 - below);
}

{{ real }} ks_gelu_tanh({{ real }} x) { return x * ks_sigmoid(1.59576912161 * x * (1.0 + 0.044715 * x * x)); }

{% endfor %}
