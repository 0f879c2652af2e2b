{# `activate(direction, which, x)`: the recurrent layers' activations, with the constants ALPHA and BETA of each. #}
{% set formulas = {
    "relu": "x < 0.0 ? Real(0.0) : x",
    "tanh": "ks_tanh(x)",
    "sigmoid": "ks_sigmoid(x)",
    "affine": "alpha * x + beta",
    "leakyrelu": "x < 0.0 ? alpha * x : x",
    "thresholdedrelu": "x < alpha ? Real(0.0) : x",
    "scaledtanh": "alpha * ks_tanh(beta * x)",
    "hardsigmoid": "ks_min(ks_max(alpha * x + beta, Real(0.0)), Real(1.0))",
    "elu": "x < 0.0 ? alpha * ks_expm1(x) : x",
    "softsign": "ks_isinf(x) ? sign(x) : x / (1.0 + abs(x))",
    "softplus": "ks_max(x, Real(0.0)) + ks_log1p(ks_exp(-abs(x)))",
} %}
{% set count = (attrs.activations | length) // DIRECTIONS %}
{% set lists = [attrs.activations, attrs.alpha, attrs.beta] %}
{% set are_alike = DIRECTIONS == 1 or not [list for list in lists if list[:count] != list[count:]] %}
Real activate(uint direction, uint which, Real x) {
{% if not are_alike %}
    which += direction * {{ count }}u;
{% endif %}
{% for name in attrs.activations[:count] if are_alike else attrs.activations %}
    if (which == {{ loop.index0 }}u) {
        const Real alpha = Real(ALPHA{{ loop.index0 }}), beta = Real(BETA{{ loop.index0 }});
        return {{ formulas[name] }};
    }
{% endfor %}
    return x;
}

Real gate(uint direction, uint which, Real x) {
{% if attrs.clip is not none %}
    x = ks_min(ks_max(x, -Real(CLIP)), Real(CLIP));
{% endif %}
    return activate(direction, which, x);
}
