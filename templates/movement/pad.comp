// x with BEFORE zeros at the start of each axis, and more to fill y's shape.
{{ y.glsl }} element(uint i) {
    uint from = 0u, pitch = 1u, place;
    bool inside = true;
{% for axis in range(end=x.rank) | reverse %}
    place = i % y_DIM{{ axis }} - BEFORE{{ axis }};
    inside = inside && place < x_DIM{{ axis }};
    from += place * pitch;
    pitch *= x_DIM{{ axis }};
    i /= y_DIM{{ axis }};
{% endfor %}
    return inside ? load_x(from) : ks_to_{{ y.type }}(0);
}

{% include "lib/each_element.glsl" %}
