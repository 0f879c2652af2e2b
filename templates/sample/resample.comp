// Each element of y weighs the elements of x that the tables name: TAPS along each axis, listed from TABLE on.
// Without weights, it copies the one that they name.
{% set last = x.rank - 1 %}
{% set four = "4" if by_four else "" %}
{% set run = y.glsl4 if four else y.glsl %}
{% set resized = [axis for axis in range(end=x.rank) if TAPS[axis] > 0] %}
{{ run }} element(uint i) {
    uint origin = 0u;
{% for axis in range(end=x.rank) | reverse %}
    {% if axis in resized %}
    uint table{{ axis }} = TABLE{{ axis }} + i % y_DIM{{ axis }} * TAPS{{ axis }};
    {% else %}
    origin += i % y_DIM{{ axis }} * PITCH{{ axis }};
    {% endif %}
    i /= y_DIM{{ axis }};
{% endfor %}
{% if weights %}
    {% set count = [TAPS[axis] for axis in resized] | product %}
    {{ run }} sum = {{ run }}(0.0);
    {{ "[[unroll]] " if count <= 16 else "" }}for (uint number = 0u; number < {{ count }}u; number++) {
        uint at = origin, rest = number;
        {{ y.glsl }} weight = 1.0;
    {% for axis in resized | reverse %}
        at += min(load_sources(table{{ axis }} + rest % TAPS{{ axis }}), x_DIM{{ axis }} - 1u) * PITCH{{ axis }};
        weight *= load_weights(table{{ axis }} + rest % TAPS{{ axis }});
        rest /= TAPS{{ axis }};
    {% endfor %}
        sum += weight * load{{ four }}_x(at);
    }
    return sum;
{% else %}
    {% for axis in resized %}
    origin += min(load_sources(table{{ axis }}), x_DIM{{ axis }} - 1u) * PITCH{{ axis }};
    {% endfor %}
    return load{{ four }}_x(origin);
{% endif %}
}

{% if four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
