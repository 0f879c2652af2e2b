{# `attrs.combine` on the elements of `x`, whose type is Value. #}
{% if x.class == "float" and attrs.combine == "add" %}
// A sum has no order to keep, and Metal pays for each precise addition with a call.
#define combine(a, b) ((a) + (b))
{% else %}
#define combine ks_{{ attrs.combine }}
{% endif %}

// The result for no elements.
Value identity() {
{% if attrs.combine in ["add", "mul"] %}
    return ks_to_{{ x.type }}({{ 0 if attrs.combine == "add" else 1 }});
{% elif x.class == "float" %}
    return {{ "" if attrs.combine == "min" else "-" }}KS_INFINITY;
{% elif x.class != "signed" %}
    return ks_to_{{ x.type }}({{ 0 if attrs.combine == "max" else -1 }});
{% elif x.bytes == 8 %}
    return ks_decode_i64({{ "~" if attrs.combine == "min" else "" }}uvec2(0u, 1u << 31));
{% else %}
    return {{ "~" if attrs.combine == "min" else "" }}(-1 << {{ 8 * x.bytes - 1 }});
{% endif %}
}
