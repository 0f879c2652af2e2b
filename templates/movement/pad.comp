// x with a margin of BEFORE at the start of each axis, and one at its end that fills y's shape.

// The place along an axis of `size` that `place` in y copies. In a constant margin, it is at least `size`.
uint source(uint place, uint before, uint size) {
{% if attrs.mode == "constant" %}
    return place - before;
{% elif attrs.mode == "edge" %}
    return min(max(place, before) - before, size - 1u);
{% elif attrs.mode == "wrap" %}
    return (place + size - before % size) % size;
{% else %}
    uint period = max(2u * size - 2u, 1u), phase = (max(place, before) - min(place, before)) % period;
    return min(phase, period - phase);
{% endif %}
}

{% set four = "4" if by_four else "" %}
{{ y.glsl4 if four else y.glsl }} element(uint i) {
    uint from = 0u, pitch = 1u, place;
    bool inside = true;
{% for axis in range(end=x.rank) | reverse %}
    place = source(i % y_DIM{{ axis }}, BEFORE{{ axis }}, x_DIM{{ axis }});
    inside = inside && place < x_DIM{{ axis }};
    from += place * pitch;
    pitch *= x_DIM{{ axis }};
    i /= y_DIM{{ axis }};
{% endfor %}
    {{ y.glsl }} margin = {{ "load_fill(0u)" if fill else "ks_to_" ~ y.type ~ "(0)" }};
    return inside ? load{{ four }}_x(from) : {{ y.glsl4 ~ "(margin, margin, margin, margin)" if four else "margin" }};
}

{% if four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
