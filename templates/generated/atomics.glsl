{# Atomic updates of an element of `memory`, named `m`. Elements of 8 bytes have only integer addition. #}
{% set type = memory.type %}
{% for verb in ["add", "min", "max"] %}
{% if verb == "add" and type in ["i32", "u32"] %}
// Returns the element as it was before.
{{ memory.glsl }} atomic_add_{{ m }}(uint i, {{ memory.glsl }} value) {
    return {{ memory.glsl }}(ks_{{ m }}_add_word(ks_{{ m }}_locate(i), uint(value)));
}

{% elif verb == "add" and type in ["i64", "u64"] %}
// Each carry is seen by exactly one thread, so the total is exact once all have finished.
void atomic_add_{{ m }}(uint i, {{ memory.glsl }} value) {
    uvec2 bits = ks_encode_{{ type }}(value);
    uint word = 2u * ks_{{ m }}_locate(i), before = ks_{{ m }}_add_word(word, bits.x);
    ks_{{ m }}_add_word(word + 1u, bits.y + uint(before + bits.x < before));
}

{% elif memory.bytes <= 4 and type != "bool" %}
void atomic_{{ verb }}_{{ m }}(uint i, {{ memory.glsl }} value) {
    uint at = ks_{{ m }}_locate(i), word = at / {{ 4 // memory.bytes }}u, expected, found = 0u;
    const int width = {{ memory.bytes * 8 }};
    int shift = int(at % {{ 4 // memory.bytes }}u) * width;
    {{ memory.glsl }} updated;
    do {
        expected = found;
        updated = ks_{{ verb }}(ks_decode_{{ type }}(bitfieldExtract(expected, shift, width)), value);
        uint bits = ks_encode_{{ type }}(updated);
        found = ks_{{ m }}_compswap_word(word, expected, bitfieldInsert(expected, bits, shift, width));
    } while (found != expected);
{% if memory.is_narrowed %}
    ks_watch(updated);
{% endif %}
}

{% endif %}
{% endfor %}
