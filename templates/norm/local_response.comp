// Divides x[outer, channel, inner] by a power of the sum of squares from BEFORE channels below to AFTER above.
{% set lf = "lf" if y.type == "f64" else "" %}
const {{ y.glsl }} GAIN = {{ attrs.gain }}{{ lf }}, BIAS = {{ attrs.bias }}{{ lf }}, BETA = {{ attrs.beta }}{{ lf }};

{{ y.glsl }} element(uint i) {
    uint channel = i / x_DIM2 % x_DIM1, end = min(channel + AFTER + 1u, x_DIM1);
    {{ y.glsl }} squares = 0.0;
    for (uint other = channel - min(channel, BEFORE); other < end; other++) {
        {{ y.glsl }} value = load_x(i + (other - channel) * x_DIM2);
        squares += value * value;
    }
    return load_x(i) * ks_pow(BIAS + GAIN * squares, -BETA);
}

{% include "lib/each_element.glsl" %}
