// The maximum or the mean of each window, channel by channel.
{% include "window/geometry.glsl" %}

{% set four = "4" if CHANNELS.multiple_of >= 4 else "" %}
{% set run = y.glsl4 if four else y.glsl %}
{% set lowest = {"float": "-KS_INFINITY", "signed": "-128", "unsigned": "0u"}[x.class] %}
{{ run }} element(uint i) {
    Spot corner = window_corner(i / CHANNELS);
    {{ run }} total = {{ run }}({{ lowest if attrs.kind == "max" else "0.0" }});
    uint count = 0u;
    {{ "[[unroll]] " if (KERNEL | product) <= 25 else "" }}for (uint number = 0u; number < TAPS; number++) {
        Spot tap = window_tap(number);
        // A load that no branch guards can be in flight with the others.
        bool counts = is_inside(corner, tap);
        {{ run }} value = load{{ four }}_x(counts ? corner.at + tap.at + i % CHANNELS : 0u);
{% if attrs.kind == "max" and not target.has["preserve_specials" ~ (64 if x.type == "f64" else 32)] %}
        // No infinity takes part, unless the data hold one.
        if (counts && count == 0u) total = value;
{% endif %}
{% if attrs.kind != "max" %}
        if (counts) total += value;
{% elif four %}
        [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
            if (counts) total[lane] = ks_max(total[lane], value[lane]);
        }
{% else %}
        if (counts) total = ks_max(total, value);
{% endif %}
{% if attrs.kind == "padded_mean" %}
        // A window that `ceil_mode` adds may reach past the padding too.
        counts = true;
        {% for axis in range(end=KERNEL | length) %}
        int place{{ axis }} = int(corner.place[{{ axis }}] + tap.place[{{ axis }}]);
        counts = counts && place{{ axis }} < int(IMAGE{{ axis }} + AFTER{{ axis }});
        {% endfor %}
{% endif %}
        count += uint(counts);
    }
    return total{{ "" if attrs.kind == "max" else " / " ~ y.glsl ~ "(count)" }};
}

{% if four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
