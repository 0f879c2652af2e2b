// One stage of Stockham's transform of length N. Along its second axis, x holds one after another the transforms of
// length SPAN of every (N / SPAN)th sample; y holds those RADIX times as long.
{% set pair = "dvec2" if y.glsl == "double" else "vec2" %}
{{ pair }} number(uint i) {
    uint inner = i % y_DIM2, place = i / y_DIM2 % y_DIM1, outer = i / y_DIM2 / y_DIM1;
    uint joined = SPAN * RADIX, frequency = place % joined;
    uint from = place / joined * SPAN + frequency % SPAN, root = 0u, turn = frequency * (N / joined);
    {{ pair }} sum = {{ pair }}(0.0);
    for (uint part = 0u; part < RADIX && from < x_DIM1; part++, from += N / RADIX) {
        uint at = (outer * x_DIM1 + from) * y_DIM2 + inner;
        {{ pair }} factor = {{ pair }}(load_roots(2u * root), load_roots(2u * root + 1u));
{% if is_real %}
        sum += load_x(at) * factor;
{% else %}
        sum += load_x(2u * at) * factor + load_x(2u * at + 1u) * {{ pair }}(-factor.y, factor.x);
{% endif %}
        root += root + turn < N ? turn : turn - N;
    }
    return sum;
}

{{ y.glsl4 }} element(uint i) {
    return {{ y.glsl4 }}(number(i / 2u), number(min(i + 2u, y_LEN - 2u) / 2u));
}

{% include "lib/each_run.glsl" %}
