{# For regions.comp: pools SAMPLES bilinear samples along each side of a bin, or else about one for each pixel. #}
// The sum of the four weighted neighbours or, as ONNX defines the mode "max", the greatest of them.
{{ run }} sample_at(uint origin, {{ pair }} position) {
    uvec2 image = uvec2(x_DIM3, x_DIM2), last = image - 1u;
    bool is_near = all(greaterThanEqual(position, {{ pair }}(-1.0))) && all(lessThanEqual(position, {{ pair }}(image)));
    if (!is_near) return {{ run }}(0.0);
    position = clamp(position, {{ pair }}(0.0), {{ pair }}(last));
    uvec2 low = min(uvec2(position), last), high = min(low + 1u, last);
    {{ pair }} after = position - {{ pair }}(low), before = 1.0 - after;
    {{ run }} a = before.x * before.y * pixel_at(origin, low);
    {{ run }} b = after.x * before.y * pixel_at(origin, uvec2(high.x, low.y));
    {{ run }} c = before.x * after.y * pixel_at(origin, uvec2(low.x, high.y));
    {{ run }} d = after.x * after.y * pixel_at(origin, high);
    return {{ "a + b + c + d" if attrs.kind == "avg" else "greater(greater(a, b), greater(c, d))" }};
}

{{ run }} pool(uint origin, {{ pair }} start, {{ pair }} end, {{ pair }} bin) {
{% if attrs.half_pixel %}
    precise {{ pair }} first = start - 0.5, box_size = end - 0.5 - first;
{% else %}
    {{ pair }} first = start, box_size = max(end - start, 1.0);
{% endif %}
    {{ pair }} size = bin_size(box_size), counts = SAMPLES > 0u ? {{ pair }}(SAMPLES) : max(ceil(size), 0.0);
    {{ real }} count = counts.x * counts.y;
    if (!ks_isfinite(count) || count > MAX_SAMPLES) {
        report_fault();
        return {{ run }}(0.0);
    }
    {{ run }} total = {{ run }}(0.0);
    for (uint number = 0u; number < uint(count); number++) {
        {{ pair }} within = {{ pair }}(number % uint(counts.x), number / uint(counts.x)) + 0.5;
        {{ run }} value = sample_at(origin, first + bin * size + within * size / counts);
        total = {{ "total + value" if attrs.kind == "avg" else "number == 0u ? value : greater(total, value)" }};
    }
    return total{{ " / max(count, 1.0)" if attrs.kind == "avg" else "" }};
}
