{# Everything through which a template reaches its operands. The linker keeps only what the template uses. #}
{% for memory in generated.memories %}
{% set m = memory.name %}
{% include "generated/buffers.glsl" %}
{% include "generated/elements.glsl" %}
{% if memory.written %}
{% include "generated/atomics.glsl" %}
{% endif %}
{% endfor %}

{% for function in generated.functions %}
{{ function.glsl }} ks_{{ function.op }}{{ loop.index0 }}({{ function.parameters | join(sep=", ") }}) {
{% for constant in function.constants %}
    const {{ constant.glsl }} {{ constant.name }} = {{ constant.literal }};
{% endfor %}
{% if function.type in ["i8", "u8", "i16", "u16"] %}
    return ks_wrap_{{ function.type }}({{ function.origin | marker }}{{ function.code }}{{ ");" }}
{% else %}
    return {{ function.origin | marker }}{{ function.code }}{{ ";" }}
{% endif %}
}

{% endfor %}
{% for operand in generated.inputs %}
{% set x = operand.name %}
{{ operand.glsl }} load_{{ x }}(uint i) {
    {% set lanes = [""] %}{% include "generated/formula.glsl" %}
}

{{ operand.glsl4 }} load4_{{ x }}(uint i) {
    {% set lanes = [".x", ".y", ".z", ".w"] %}{% include "generated/formula.glsl" %}
}

{% endfor %}
{% for operand in generated.outputs %}
{% set x = operand.name %}
{% set result = operand.terms | last %}
{{ result.glsl }} finish_{{ x }}(uint i, {{ operand.glsl }} value) {
    {% set lanes = [""] %}{% include "generated/formula.glsl" %}
}

{{ result.glsl4 }} finish4_{{ x }}(uint i, {{ operand.glsl4 }} value) {
    {% set lanes = [".x", ".y", ".z", ".w"] %}{% include "generated/formula.glsl" %}
}

void store_{{ x }}(uint i, {{ operand.glsl }} value) {
    ks_{{ x }}_write(ks_{{ x }}_locate(i), finish_{{ x }}(i, value));
}

void store4_{{ x }}(uint i, {{ operand.glsl4 }} value) {
    ks_{{ x }}_store4(i, {{ x }}_LEN, finish4_{{ x }}(i, value));
}

{{ result.glsl }} load_{{ x }}(uint i) {
    return read_{{ x }}(ks_{{ x }}_locate(i));
}

{{ result.glsl4 }} load4_{{ x }}(uint i) {
    return ks_{{ x }}_load4(i, {{ x }}_LEN);
}

{% endfor %}
{% if generated.has_fault %}
void report_fault() {
    ks_ks_fault_or_word(ks_fault_OFFSET, 1u);
}
{% endif %}
