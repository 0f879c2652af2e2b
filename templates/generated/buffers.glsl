{# The bytes of `memory`, named `m`, in units of each width. The declarations of one window share its binding. #}
{% set access = "" if memory.written else "readonly " %}
{% set units = [["word", "uint", 4], ["pair", "uvec2", 8], ["quad", "uvec4", 16]] %}
{% for unit in units %}
{% for window in range(end=memory.windows) %}
layout(binding = ks_{{ m }}_SLOT{{ window }}) {{ access }}buffer ks_{{ m }}_{{ unit[0] }}s{{ window }} { {{ unit[1] }} ks_{{ m }}_{{ unit[0] }}{{ window }}[]; };
{% endfor %}
{{ unit[1] }} ks_{{ m }}_get_{{ unit[0] }}(uint j) {
    {% set around = ["return ", ""] %}{% include "generated/window.glsl" %}
{% if memory.windows == 0 %}
    return {{ unit[1] }}(0u);
{% endif %}
}

{% if memory.written %}
void ks_{{ m }}_put_{{ unit[0] }}(uint j, {{ unit[1] }} bits) {
    {% set around = ["", " = bits"] %}{% include "generated/window.glsl" %}
}

{% endif %}
{% endfor %}
{% if memory.written %}
{% set unit = units[0] %}
{% for verb in ["And", "Or", "Add", "CompSwap"] %}
uint ks_{{ m }}_{{ verb | lower }}_word(uint j, {{ "uint expected, " if verb == "CompSwap" else "" }}uint bits) {
    {% set around = ["return atomic" ~ verb ~ "(", ", expected, bits)" if verb == "CompSwap" else ", bits)"] %}
    {% include "generated/window.glsl" %}
{% if memory.windows == 0 %}
    return 0u;
{% endif %}
}

{% endfor %}
{% if memory.bytes < 4 and target.has["storage" ~ (memory.bytes * 8)] %}
{% set unit = ["narrow", "uint" ~ (memory.bytes * 8) ~ "_t", memory.bytes] %}
{% for window in range(end=memory.windows) %}
layout(binding = ks_{{ m }}_SLOT{{ window }}) buffer ks_{{ m }}_narrows{{ window }} { {{ unit[1] }} ks_{{ m }}_narrow{{ window }}[]; };
{% endfor %}
void ks_{{ m }}_put_narrow(uint j, uint bits) {
    {% set around = ["", " = " ~ unit[1] ~ "(bits)"] %}{% include "generated/window.glsl" %}
}

{% elif memory.bytes < 4 %}
// Other threads may be writing the rest of the word.
void ks_{{ m }}_put_narrow(uint j, uint bits) {
    uint word = j / {{ 4 // memory.bytes }}u, shift = j % {{ 4 // memory.bytes }}u * {{ memory.bytes * 8 }}u;
    ks_{{ m }}_and_word(word, ~({{ "0xffu" if memory.bytes == 1 else "0xffffu" }} << shift));
    ks_{{ m }}_or_word(word, bits << shift);
}

{% endif %}
{% endif %}
{% set stored = {"f16": "float16_t", "f32": "float", "f64": "double", "i8": "int8_t", "u8": "uint8_t",
    "i32": "int", "u32": "uint"} %}
{% if memory.windows == 1 and memory.type in stored %}
layout(binding = ks_{{ m }}_SLOT0) {{ access }}buffer ks_{{ m }}_Data { {{ stored[memory.type] }} {{ m }}_data[]; };
{% endif %}
