{# For regions.comp: the greatest pixel that a bin touches, once the box is rounded to whole pixels. #}
{{ pair }} rounded({{ pair }} corner) {
    return trunc(corner) + trunc(2.0 * (corner - trunc(corner)));
}

{{ run }} pool(uint origin, {{ pair }} start, {{ pair }} end, {{ pair }} bin) {
    {{ pair }} size = bin_size(max(rounded(end) - rounded(start) + 1.0, 1.0));
    uvec2 image = uvec2(x_DIM3, x_DIM2);
    uvec2 first = min(uvec2(clamp(rounded(start) + floor(bin * size), 0.0, 1e9)), image);
    uvec2 counts = clamp(uvec2(clamp(rounded(start) + ceil((bin + 1.0) * size), 0.0, 1e9)), first, image) - first;
    uint count = counts.x * counts.y;
    if (count > uint(MAX_SAMPLES)) report_fault();
    if (count > uint(MAX_SAMPLES) || count == 0u) return {{ run }}(0.0);
    {{ run }} total = pixel_at(origin, first);
    for (uint number = 1u; number < count; number++) {
        total = greater(total, pixel_at(origin, first + uvec2(number % counts.x, number / counts.x)));
    }
    return total;
}
