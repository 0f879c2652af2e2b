// Each pixel adds the taps that fall on it. Along each axis there are WINDOWS windows, of which at most OVERLAP
// reach one pixel.
{% set rank = KERNEL | length %}
{{ y.glsl }} element(uint i) {
    uint place[{{ rank }}], latest[{{ rank }}];
{% for axis in range(end=rank) | reverse %}
    place[{{ axis }}] = i % y_DIM{{ axis + 1 }} + BEFORE{{ axis }};
    latest[{{ axis }}] = min(place[{{ axis }}] / STRIDE{{ axis }}, WINDOWS{{ axis }} - 1u);
    i /= y_DIM{{ axis + 1 }};
{% endfor %}
    {{ y.glsl }} sum = ks_to_{{ y.type }}(0);
    uint count = 1u{% for axis in range(end=rank) %} * OVERLAP{{ axis }}{% endfor %};
    for (uint number = 0u; number < count; number++) {
        uint rest = number, tap = 0u, window = 0u, back, offset;
        bool counts = true;
{% for axis in range(end=rank) %}
        back = rest % OVERLAP{{ axis }};
        rest /= OVERLAP{{ axis }};
        offset = place[{{ axis }}] - (latest[{{ axis }}] - back) * STRIDE{{ axis }};
        counts = counts && back <= latest[{{ axis }}] && offset % DILATION{{ axis }} == 0u;
        counts = counts && offset / DILATION{{ axis }} < KERNEL{{ axis }};
        tap = tap * KERNEL{{ axis }} + offset / DILATION{{ axis }};
        window = window * WINDOWS{{ axis }} + latest[{{ axis }}] - back;
{% endfor %}
        if (counts) sum = ks_add(sum, load_x((i * x_DIM1 + tap) * x_DIM2 + window));
    }
    return sum;
}

{% include "lib/each_element.glsl" %}
