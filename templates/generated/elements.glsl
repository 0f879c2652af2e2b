{# The elements of `memory`, named `m`. `at` counts from the start of its binding, and `i` along its view. #}
{% set type = memory.type %}
{% set four = {"1": "word", "2": "pair", "4": "quad", "8": ""}["" ~ memory.bytes] %}
{{ memory.glsl }} read_{{ m }}(uint at) {
{% if memory.bytes < 4 %}
    uint word = ks_{{ m }}_get_word(at / {{ 4 // memory.bytes }}u) >> at % {{ 4 // memory.bytes }}u * {{ memory.bytes * 8 }}u;
    return ks_decode_{{ type }}(word & {{ "0xffu" if memory.bytes == 1 else "0xffffu" }});
{% else %}
    return ks_decode_{{ type }}(ks_{{ m }}_get_{{ "word" if four else "pair" }}(at));
{% endif %}
}

{{ memory.glsl4 }} read4_{{ m }}(uint at) {
{% if four %}
    return ks_decode4_{{ type }}(ks_{{ m }}_get_{{ four }}(at / 4u));
{% else %}
    return {{ memory.glsl4 }}(read_{{ m }}(at), read_{{ m }}(at + 1u), read_{{ m }}(at + 2u), read_{{ m }}(at + 3u));
{% endif %}
}

uvec4 read_bits_{{ m }}(uint at) {
    return ks_{{ m }}_get_quad(at / {{ 16 // memory.bytes }}u);
}

uint ks_{{ m }}_locate(uint i) {
    uint at = {{ m }}_OFFSET;
{% for axis in memory.axes | reverse %}
{% if axis.step != 0 %}
    at += i{{ " % " ~ axis.size if axis.size else "" }}{{ "" if axis.step == 1 else " * " ~ axis.step }};
{% endif %}
{% if axis.size %}
    i /= {{ axis.size }};
{% endif %}
{% endfor %}
    return at;
}

{{ memory.glsl4 }} ks_{{ m }}_load4(uint i, uint len) {
{% if memory.runs == "contiguous" %}
    return read4_{{ m }}(ks_{{ m }}_locate(i));
{% elif memory.runs == "repeated" %}
    {{ memory.glsl }} value = read_{{ m }}(ks_{{ m }}_locate(i));
    return {{ memory.glsl4 }}(value, value, value, value);
{% else %}
    uvec4 lanes = min(i + uvec4(0u, 1u, 2u, 3u), len - 1u);
    return {{ memory.glsl4 }}(read_{{ m }}(ks_{{ m }}_locate(lanes.x)), read_{{ m }}(ks_{{ m }}_locate(lanes.y)),
        read_{{ m }}(ks_{{ m }}_locate(lanes.z)), read_{{ m }}(ks_{{ m }}_locate(lanes.w)));
{% endif %}
}

{% if memory.written %}
void ks_{{ m }}_write(uint at, {{ memory.glsl }} value) {
{% if memory.is_narrowed %}
    ks_watch(value);
{% endif %}
    ks_{{ m }}_put_{{ "narrow" if memory.bytes < 4 else "word" if four else "pair" }}(at, ks_encode_{{ type }}(value));
}

void ks_{{ m }}_store4(uint i, uint len, {{ memory.glsl4 }} value) {
{% if four and memory.runs == "contiguous" %}
    if ({{ "true" if memory.has_whole_runs else "i + 4u <= len" }}) {
{% if memory.is_narrowed %}
        ks_watch4(value);
{% endif %}
        ks_{{ m }}_put_{{ four }}(ks_{{ m }}_locate(i) / 4u, ks_encode4_{{ type }}(value));
        return;
    }
{% endif %}
    ks_{{ m }}_write(ks_{{ m }}_locate(i), value.x);
{% for lane in ["y", "z", "w"] %}
    if (i + {{ loop.index }}u < len) ks_{{ m }}_write(ks_{{ m }}_locate(i + {{ loop.index }}u), value.{{ lane }});
{% endfor %}
}

{% endif %}
