// Decodes the rows of packed weights that `indices` picks.
{% include "quantize/codes.glsl" %}

float element(uint i) {
    uint n = ks_index(load_indices(i / y_DIM1), codes_DIM0), k = i % y_DIM1;
    if (n >= codes_DIM0) {
{% if attrs.outside == "fault" %}
        report_fault();
{% endif %}
        return 0.0;
    }
    uint word = load_codes(n * codes_DIM1 + k * BITS / 32u), block = block_at(n, k);
    return (level(word >> k * BITS % 32u) - float(load_zeros(block))) * load_scales(block);
}

{% include "lib/each_element.glsl" %}
