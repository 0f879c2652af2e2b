// y[group, pixel, tap, channel] is x at the tap's place in the pixel's window, moved by its offsets, times its mask.
// A group has DEPTH channels, and each of SETS sets of offsets serves PER_SET channels.
{% set mode = "linear" %}
{% set padding = "zeros" %}
{% set real = y.glsl %}
{% set four = "4" if DEPTH.multiple_of >= 4 and PER_SET.multiple_of >= 4 else "" %}
{% set run = y.glsl4 if four else y.glsl %}
{% include "window/geometry.glsl" %}
{% include "sample/interpolate.glsl" %}

{% set rank = KERNEL | length %}
{{ run }} element(uint i) {
    uint number = i / DEPTH % TAPS, pixel = i / y_DIM2 % y_DIM1, channel = i / y_DIM2 / y_DIM1 * DEPTH + i % DEPTH;
    uint moved = (pixel * SETS + channel / PER_SET) * TAPS + number;
    Spot corner = window_corner(pixel), tap = window_tap(number);
    {{ real }} position[{{ rank }}];
    [[unroll]] for (uint axis = 0u; axis < {{ rank }}u; axis++) {
        position[axis] = int(corner.place[axis] + tap.place[axis]) + load_offsets(moved * {{ rank }}u + axis);
    }
    uint image = pixel / (y_DIM1 / x_DIM0);
    return interpolate(image * PITCH0 + channel, position){{ " * load_mask(moved)" if mask else "" }};
}

{% if four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
