{# The epilogue of `operand`, named `x`, in two steps, so that a kernel can work while its loads are in flight. They
   stay as bits in between, since a conversion would wait for them. #}
{% set units = {"1": ["word", "uint"], "2": ["pair", "uvec2"], "4": ["quad", "uvec4"]} %}
struct Prefetched_{{ x }} {
    bool is_never_empty;
{% for term in operand.terms %}
{% if term.prefetch %}
    {{ units["" ~ term.bytes][1] }} t{{ loop.index0 }};
{% endif %}
{% endfor %}
};

Prefetched_{{ x }} prefetch4_{{ x }}(uint i, uint column) {
    Prefetched_{{ x }} prefetched;
    prefetched.is_never_empty = true;
{% for term in operand.terms %}
{% if term.prefetch %}
    {% set get = "ks_" ~ term.read ~ "_get_" ~ units["" ~ term.bytes][0] %}
    prefetched.t{{ loop.index0 }} = {{ get }}(ks_{{ term.read }}_locate({{ term.prefetch }}) / 4u);
{% endif %}
{% endfor %}
    return prefetched;
}

{{ result.glsl4 }} {{ finish }}_prefetched_{{ x }}(uint i, {{ operand.glsl4 }} value, Prefetched_{{ x }} prefetched) {
    {% set lanes = [".x", ".y", ".z", ".w"] %}{% set prefetched = true %}{% include "generated/formula.glsl" %}
}
