{# `interpolate(origin, position)`: the image of x that starts at `origin`, at a position in pixels.
   The sizes IMAGE and PITCH are as in window/geometry.glsl. The includer sets `mode`, `padding`, `align_corners`,
   `real` for the type of positions, and `four` and `run` for how many channels come at once. #}
{% set axes = IMAGE | length %}
{% set reach = {"nearest": 1, "linear": 2, "cubic": 4}[mode] %}
// The pixel that stands for `place` on an axis of `size`; for a zero, at least `size`.
uint pixel_at(int place, uint size) {
{% if padding == "zeros" %}
    return uint(place);
{% elif padding == "border" %}
    return uint(clamp(place, 0, int(size) - 1));
{% elif align_corners %}
    uint period = max(2u * size - 2u, 1u), phase = uint(abs(place)) % period;
    return min(phase, period - phase);
{% else %}
    uint phase = uint(max(place, -1 - place)) % (2u * size);
    return min(phase, 2u * size - 1u - phase);
{% endif %}
}

{% if mode != "nearest" %}
// The weight of one of the {{ reach }} neighbours, for a position `fraction` past a pixel.
{{ y.glsl }} neighbour_weight({{ real }} fraction, uint neighbour) {
    {{ y.glsl }} gap = {{ y.glsl }}(abs(fraction - {{ real }}(int(neighbour) - {{ reach // 2 - 1 }})));
    {% if mode == "linear" %}
    return 1.0 - gap;
    {% else %}
    bool is_near = neighbour == 1u || neighbour == 2u;
    return is_near ? (1.25 * gap - 2.25) * gap * gap + 1.0 : -0.75 * (gap - 1.0) * (gap - 2.0) * (gap - 2.0);
    {% endif %}
}

{% endif %}
{{ run }} interpolate(uint origin, {{ real }} position[{{ axes }}]) {
    {{ y.glsl }} zero = ks_to_{{ y.type }}(0);
    {{ run }} total = {{ run ~ "(zero, zero, zero, zero)" if four else "zero" }};
{% set count = [reach for axis in range(end=axes)] | product %}
    {{ "[[unroll]] " if count <= 16 else "" }}for (uint number = 0u; number < {{ count }}u; number++) {
        uint at = origin, rest = number, pixel;
        bool counts = true;
        {{ real }} held;
{% if mode != "nearest" %}
        {{ y.glsl }} weight = 1.0;
{% endif %}
{% for axis in range(end=axes) | reverse %}
        held = ks_max(ks_min(position[{{ axis }}], {{ real }}(1e9)), {{ real }}(-1e9));
    {% if mode == "nearest" %}
        pixel = pixel_at(int(ks_round(held)), IMAGE{{ axis }});
    {% else %}
        pixel = pixel_at(int(floor(held)) + int(rest % {{ reach }}u) - {{ reach // 2 - 1 }}, IMAGE{{ axis }});
        weight *= neighbour_weight(held - floor(held), rest % {{ reach }}u);
        rest /= {{ reach }}u;
    {% endif %}
        counts = counts && pixel < IMAGE{{ axis }};
        at += pixel * PITCH{{ axis + 1 }};
{% endfor %}
        // A load that no branch guards can be in flight with the others.
        {{ run }} value = load{{ four }}_x(counts ? at : 0u);
        if (counts) total {{ "= value" if mode == "nearest" else "+= weight * value" }};
    }
    return total;
}
