{# Functions over a workgroup of THREADS threads, a power of two. Every thread calls them, and gets a result.

   All types of one width pass through the same shared memory, which each function leaves free for the next. #}
{% set types = {"f32": "float", "i32": "int", "u32": "uint", "f64": "double", "i64": "ks_i64", "u64": "ks_u64"} %}
{% set words = ["f32", "i32", "u32"] %}
{% set stored = [...words, ...(["f64"] if with.float64 else []), ...wides] %}
shared uint ks_group_words[THREADS];
shared uvec2 ks_group_pairs[THREADS];

{% for name in stored %}
{% set type = types[name] %}
{% set cells = "ks_group_words" if name in words else "ks_group_pairs" %}
{% set encode = "ks_encode_" ~ name %}
{% set decode = "ks_decode_" ~ name %}
{% set order = "" if type in reals else "ks_" %}
{% for kind in [["sum", "Add", "ks_add"], ["min", "Min", order ~ "min"], ["max", "Max", order ~ "max"]] %}
{% set combine = kind[2] %}
{{ type }} group_{{ kind[0] }}({{ type }} value) {
{% if target.has.subgroup_arithmetic and name not in wides %}
    value = subgroup{{ kind[1] }}(value);
    if (gl_NumSubgroups == 1u) return value;
    if (subgroupElect()) {{ cells }}[gl_SubgroupID] = {{ encode }}(value);
    barrier();
    value = {{ decode }}({{ cells }}[0]);
    for (uint other = 1u; other < gl_NumSubgroups; other++) {
        value = {{ combine }}(value, {{ decode }}({{ cells }}[other]));
    }
{% else %}
    uint thread = gl_LocalInvocationIndex;
    {{ cells }}[thread] = {{ encode }}(value);
    barrier();
    for (uint span = THREADS / 2u; span > 0u; span /= 2u) {
        if (thread < span) {
            value = {{ combine }}(value, {{ decode }}({{ cells }}[thread + span]));
            {{ cells }}[thread] = {{ encode }}(value);
        }
        barrier();
    }
    value = {{ decode }}({{ cells }}[0]);
{% endif %}
    barrier();
    return value;
}

{# Vulkan does not say which threads form a subgroup, so a scan in the threads' order cannot use them. #}
{{ type }} group_inclusive_{{ kind[0] }}({{ type }} value) {
    uint thread = gl_LocalInvocationIndex;
    [[unroll]] for (uint span = 1u; span < THREADS; span *= 2u) {
        {{ cells }}[thread] = {{ encode }}(value);
        barrier();
        if (thread >= span) value = {{ combine }}({{ decode }}({{ cells }}[thread - span]), value);
        barrier();
    }
    return value;
}

{% endfor %}
{{ type }} group_broadcast({{ type }} value, uint source) {
    {{ cells }}[gl_LocalInvocationIndex] = {{ encode }}(value);
    barrier();
    value = {{ decode }}({{ cells }}[source]);
    barrier();
    return value;
}

{{ type }} group_exclusive_sum({{ type }} value) {
{% if type in reals %}
    // To subtract `value` would round, and would not undo an infinity.
    {{ type }} before = group_broadcast(group_inclusive_sum(value), max(gl_LocalInvocationIndex, 1u) - 1u);
    return gl_LocalInvocationIndex > 0u ? before : 0.0;
{% else %}
    return ks_sub(group_inclusive_sum(value), value);
{% endif %}
}

{% endfor %}
{% for name in stored %}
{% set type = types[name] %}
{% for extreme in ["min", "max"] %}
uint group_arg{{ extreme }}({{ type }} value, uint index) {
    // The top bit puts the index of a number after that of any NaN.
    uint claim = value == group_{{ extreme }}(value) ? index | 0x80000000u : ~0u;
    return group_min({{ "ks_isnan(value) ? index : " if type in reals else "" }}claim) & 0x7fffffffu;
}

{% endfor %}
{% endfor %}
