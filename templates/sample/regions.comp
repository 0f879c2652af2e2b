// y[box, plane, row, column, channel] pools one bin of a box, whose corners are x1, y1, x2, y2 before SCALE.
{% set four = "4" if CHANNELS.multiple_of >= 4 else "" %}
{% set run = y.glsl4 if four else y.glsl %}
{% set real = y.glsl %}
{% set pair = "dvec2" if real == "double" else "vec2" %}
const float MAX_SAMPLES = 60000.0;

{{ run }} greater({{ run }} a, {{ run }} b) {
{% if four %}
    return {{ run }}(ks_max(a.x, b.x), ks_max(a.y, b.y), ks_max(a.z, b.z), ks_max(a.w, b.w));
{% else %}
    return ks_max(a, b);
{% endif %}
}

{{ run }} pixel_at(uint origin, uvec2 place) {
    return load{{ four }}_x(origin + (place.y * x_DIM3 + place.x) * CHANNELS);
}

{{ pair }} bin_size({{ pair }} box_size) {
    return {{ pair }}(ks_div(box_size.x, {{ real }}(y_DIM3)), ks_div(box_size.y, {{ real }}(y_DIM2)));
}

{% if attrs.kind == "pixels" %}
{% include "sample/region_pixels.glsl" %}
{% else %}
{% include "sample/region_samples.glsl" %}
{% endif %}

{{ run }} element(uint i) {
    uint bin = i / CHANNELS, plane = bin / y_DIM3 / y_DIM2, box = plane / y_DIM1;
    {{ images.glsl }} given = load_images(box);
    uint image = ks_to_u32(given);
    if (!(ks_to_f32(given) >= 0.0 && ks_to_f32(given) < float(x_DIM0))) {
        report_fault();
        return {{ run }}(0.0);
    }
    {{ boxes.glsl4 }} corners = load4_boxes(4u * box);
    precise {{ pair }} start = {{ pair }}(corners.xy) * SCALE, end = {{ pair }}(corners.zw) * SCALE;
    uint origin = (image * y_DIM1 + plane % y_DIM1) * x_DIM2 * x_DIM3 * CHANNELS + i % CHANNELS;
    return pool(origin, start, end, {{ pair }}(bin % y_DIM3, bin / y_DIM3 % y_DIM2));
}

layout(local_size_x = 128) in;

// A thread pools only once, as that may take all the iterations that some drivers allow it.
void main() {
    uint i = THREAD_INDEX * {{ 4 if four else 1 }}u;
    if (i < y_LEN) store{{ four }}_y(i, element(i));
}
