// Looks up each code of `x` in `levels`.
{{ y.glsl }} element(uint i) {
    const uint EACH = 8u / BITS;
    return load_levels(bitfieldExtract(load_x(i / EACH), int(i % EACH * BITS), int(BITS)));
}

{% include "lib/each_element.glsl" %}
