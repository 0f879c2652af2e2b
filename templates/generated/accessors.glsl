{# Everything through which a template reaches its operands. The linker keeps only what the template uses. #}
{% if generated.overflow_word is not none %}
{% include "generated/overflow.glsl" %}
{% endif %}
{% for memory in generated.memories %}
{% set m = memory.name %}
{% include "generated/buffers.glsl" %}
{% include "generated/elements.glsl" %}
{% if memory.written %}
{% include "generated/atomics.glsl" %}
{% endif %}
{% endfor %}

// The same number, by way of a zero that only the launch decides.
float ks_opaque(float x) { return uintBitsToFloat(floatBitsToUint(x) | gl_WorkGroupID.x / gl_NumWorkGroups.x); }
double ks_opaque64(double x) { return packDouble2x32(unpackDouble2x32(x) | gl_WorkGroupID.x / gl_NumWorkGroups.x); }

{# Drivers regroup all float arithmetic that is not `precise`, and so would drop an epsilon or merge two constants. #}
{% for function in generated.functions %}
{{ function.glsl }} {{ function.name }}({{ function.parameters | join(sep=", ") }}) {
{% for constant in function.constants %}
    const {{ constant.glsl }} {{ constant.name }} = {{ constant.literal }};
{% endfor %}
{% if function.type in ["i8", "u8", "i16", "u16"] %}
    precise {{ function.glsl }} ks_result = ks_wrap_{{ function.type }}({{ function.origin | marker }}{{ function.code }}{{ ");" }}
{% else %}
    precise {{ function.glsl }} ks_result = {{ function.origin | marker }}{{ function.code }}{{ ";" }}
{% endif %}
    return ks_result;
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
{# What a kernel puts in the buffer by itself passes no store, so its range is checked as it is finished. #}
{% set checks_finish = operand.is_narrowed and (x ~ "_data") in named_buffers %}
{% set finish = "ks_finish" if checks_finish else "finish" %}
{{ result.glsl }} {{ finish }}_{{ x }}(uint i, {{ operand.glsl }} value) {
    {% set lanes = [""] %}{% include "generated/formula.glsl" %}
}

{{ result.glsl4 }} {{ finish }}4_{{ x }}(uint i, {{ operand.glsl4 }} value) {
    {% set lanes = [".x", ".y", ".z", ".w"] %}{% include "generated/formula.glsl" %}
}

{% include "generated/prefetch.glsl" %}

{% if checks_finish %}
float finish_{{ x }}(uint i, {{ operand.glsl }} value) { return ks_watch(ks_finish_{{ x }}(i, value)); }
vec4 finish4_{{ x }}(uint i, {{ operand.glsl4 }} value) { return ks_watch4(ks_finish4_{{ x }}(i, value)); }
vec4 finish_prefetched_{{ x }}(uint i, {{ operand.glsl4 }} value, Prefetched_{{ x }} prefetched) {
    return ks_watch4(ks_finish_prefetched_{{ x }}(i, value, prefetched));
}

{% endif %}
void store_{{ x }}(uint i, {{ operand.glsl }} value) {
    ks_{{ x }}_write(ks_{{ x }}_locate(i), {{ finish }}_{{ x }}(i, value));
}

void store4_{{ x }}(uint i, {{ operand.glsl4 }} value) {
    ks_{{ x }}_store4(i, {{ x }}_LEN, {{ finish }}4_{{ x }}(i, value));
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
{% if generated.overflow_word is not none %}

void ks_report_overflow() {
    if (ks_least_excess < KS_INFINITE_EXCESS) ks_ks_fault_or_word(ks_fault_OFFSET + {{ generated.overflow_word }}u, 1u);
}
{% endif %}
