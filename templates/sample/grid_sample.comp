// y[batch, plane, point, channel] is x at the point's position in the grid, where the image runs from -1 to 1.
{% set mode = attrs.mode %}
{% set padding = attrs.padding %}
{% set align_corners = attrs.align_corners %}
{% set real = grid.glsl %}
{% set four = "4" if CHANNELS.multiple_of >= 4 else "" %}
{% set run = y.glsl4 if four else y.glsl %}
{% include "sample/interpolate.glsl" %}

{{ real }} in_pixels({{ real }} position, uint size) {
{% if align_corners %}
    precise {{ real }} pixels = (position + 1.0) * 0.5 * {{ real }}(size - 1u);
{% else %}
    precise {{ real }} pixels = ((position + 1.0) * {{ real }}(size) - 1.0) * 0.5;
{% endif %}
    return pixels;
}

{% set rank = IMAGE | length %}
{{ run }} element(uint i) {
    uint image = i / CHANNELS / y_DIM2, point = image / y_DIM1 * y_DIM2 + i / CHANNELS % y_DIM2;
    {{ real }} position[{{ rank }}];
{% for axis in range(end=rank) %}
    position[{{ axis }}] = in_pixels(load_grid(point * {{ rank }}u + {{ rank - 1 - axis }}u), IMAGE{{ axis }});
{% endfor %}
    return interpolate(image * PITCH0 + i % CHANNELS, position);
}

{% if four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
