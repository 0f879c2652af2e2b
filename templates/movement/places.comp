// The row that each tuple of indices picks: its own position times STRIDE, plus its indices times PITCH.
{% set depth = LIMIT | length %}
int element(uint tuple) {
    uint place = 0u, index;
{% for k in range(end=depth) %}
    index = ks_index(load_indices(tuple * {{ depth }}u + {{ k }}u), LIMIT{{ k }});
    if (index < LIMIT{{ k }}) place += index * PITCH{{ k }};
    else report_fault();
{% endfor %}
{% for axis in range(end=indices.rank - 1) | reverse %}
    place += tuple % indices_DIM{{ axis }} * STRIDE{{ axis }};
    tuple /= indices_DIM{{ axis }};
{% endfor %}
    return int(place);
}

{% include "lib/each_element.glsl" %}
