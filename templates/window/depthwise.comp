// A convolution in which each of FILTERS filters sees one channel, and PER_CHANNEL filters see each.
{% include "window/geometry.glsl" %}

{% set four = "4" if PER_CHANNEL == 1 and FILTERS.multiple_of >= 4 and x.class == "float" else "" %}
{% set run = y.glsl4 if four else y.glsl %}
{{ run }} element(uint i) {
    uint which = i % FILTERS;
    Spot corner = window_corner(i / FILTERS);
    {{ run }} sum = {{ run ~ "(0.0)" if four else "ks_to_" ~ y.type ~ "(0)" }};
    {{ "[[unroll]] " if (KERNEL | product) <= 49 else "" }}for (uint number = 0u; number < TAPS; number++) {
        Spot tap = window_tap(number);
        // A load that no branch guards can be in flight with the others.
        bool counts = is_inside(corner, tap);
        {{ run }} value = load{{ four }}_x(counts ? corner.at + tap.at + which / PER_CHANNEL : 0u);
        {{ run }} weight = load{{ four }}_w(number * FILTERS + which);
        if (counts) sum = {{ "sum + value * weight" if four else "ks_add(sum, ks_mul(value, weight))" }};
    }
    return sum;
}

{% if four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
