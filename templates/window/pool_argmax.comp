// Where each window's first maximum lies in the channels-first input, whose image axes are APART, or else -1.
{% include "window/geometry.glsl" %}

layout(local_size_x = 128) in;

void main() {
    uint i = THREAD_INDEX;
    if (i >= y_LEN) return;
    Spot corner = window_corner(i / CHANNELS);
    uint plane = (i / (y_LEN / y_DIM0) * CHANNELS + i % CHANNELS) * (PITCH0 / CHANNELS);
    {{ x.glsl }} greatest = {{ x.glsl }}(0);
    int found = -1;
    for (uint number = 0u; number < TAPS; number++) {
        Spot tap = window_tap(number);
        if (!is_inside(corner, tap)) continue;
        {{ x.glsl }} value = load_x(corner.at + tap.at + i % CHANNELS);
        bool wins = value > greatest{{ " || ks_isnan(value) && !ks_isnan(greatest)" if x.class == "float" else "" }};
        if (found >= 0 && !wins) continue;
        greatest = value;
        found = int(plane);
{% for axis in range(end=KERNEL | length) %}
        found += int((corner.place[{{ axis }}] + tap.place[{{ axis }}]) * APART{{ axis }});
{% endfor %}
    }
    store_y(i, ks_to_i64(found));
}
