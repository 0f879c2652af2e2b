{# The body of a load or an epilogue: the terms of `operand`, named `x`, for one element or for four `lanes`. #}
{% set four = lanes | length == 4 %}
{% for term in operand.terms %}
{% set glsl = term.glsl4 if four else term.glsl %}
{% if term.prefetch and prefetched is defined and prefetched %}
{% set value = "ks_decode4_" ~ term.type ~ "(prefetched.t" ~ loop.index0 ~ ")" %}
{% elif term.read %}
{% set value = "ks_" ~ term.read ~ "_load4(i, " ~ x ~ "_LEN)" if four
    else "read_" ~ term.read ~ "(ks_" ~ term.read ~ "_locate(i))" %}
{% else %}
{% set_global parts = [] %}
{% for lane in lanes %}
{% if term.call %}
{% set arguments = ["t" ~ argument ~ lane for argument in term.call.arguments] | join(sep=", ") %}
{% set call = term.call.function ~ "(" ~ arguments ~ ")" %}
{% set opaque = "ks_opaque64" if term.type == "f64" else "ks_opaque" %}
{% set_global parts = [...parts, opaque ~ "(" ~ call ~ ")" if term.call.is_opaque else call] %}
{% elif term.own and term.type in ["i8", "u8", "i16", "u16"] %}
{% set_global parts = [...parts, "ks_wrap_" ~ term.type ~ "(value" ~ lane ~ ")"] %}
{% else %}
{% set_global parts = [...parts, "value" ~ lane if term.own else term.literal] %}
{% endif %}
{% endfor %}
{% set value = glsl ~ "(" ~ (parts | join(sep=", ")) ~ ")" if four else parts[0] %}
{% endif %}
{% if loop.last %}
    return {{ value }};
{% else %}
    {{ glsl }} t{{ loop.index0 }} = {{ value }};
{% endif %}
{% endfor %}
