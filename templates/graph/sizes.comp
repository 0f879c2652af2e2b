// y[i] = VALUE[i].
const uint LISTED = {{ COUNT }}u;

{{ y.glsl }} element(uint i) {
    int values[LISTED] = { {% for k in range(end=COUNT) %}VALUE{{ k }}, {% endfor %}};
    return {% if y.type == "i64" %}ks_to_i64(values[i]){% else %}values[i]{% endif %};
}

{% include "lib/each_element.glsl" %}
