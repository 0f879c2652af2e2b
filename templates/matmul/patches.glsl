{# The hook `rows` of a convolution: each row is a window, by tap and then by channel. See rows.glsl. #}
{% for axis in range(end=a.rank - 2) %}
#define PITCH{{ axis }} a_STRIDE{{ axis + 1 }}
{% endfor %}
{% include "window/geometry.glsl" %}

#define Row Spot

Row find_row(uint start, uint m) {
    Spot corner = window_corner(m);
    corner.at += start;
    return corner;
}

bool find_element(Row row, uint k, out uint at) {
    Spot tap = window_tap(k / CHANNELS);
    at = row.at + (tap.at + k % CHANNELS);
    return is_inside(row, tap);
}
