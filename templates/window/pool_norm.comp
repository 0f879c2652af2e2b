// The POWER-norm of each window. Sizes are taken relative to the greatest, so that no power overflows or vanishes.
{% include "window/geometry.glsl" %}

layout(local_size_x = 128) in;

{{ y.glsl }} size_at(Spot corner, uint number, uint channel) {
    Spot tap = window_tap(number);
    return is_inside(corner, tap) ? abs(load_x(corner.at + tap.at + channel)) : 0.0;
}

void main() {
    uint i = THREAD_INDEX;
    if (i >= y_LEN) return;
    Spot corner = window_corner(i / CHANNELS);
    const {{ y.glsl }} POWER = {{ attrs.power }}.0;
    {{ y.glsl }} peak = 0.0, sum = 0.0;
    for (uint number = 0u; number < TAPS; number++) peak = ks_max(peak, size_at(corner, number, i % CHANNELS));
    for (uint number = 0u; number < TAPS; number++) {
        sum += ks_pow(ks_div(size_at(corner, number, i % CHANNELS), peak), POWER);
    }
    {{ y.glsl }} root = {{ "ks_sqrt(sum)" if attrs.power == 2 else "ks_pow(sum, 1.0 / POWER)" }};
    store_y(i, peak == 0.0 || !ks_isfinite(peak) ? peak : peak * root);
}
