{# Reductions over a workgroup of THREADS threads, a power of two. Every thread calls them, and gets the result. #}
{% for real in reals %}
shared {{ real }} ks_partial_{{ real }}s[THREADS];
{% endfor %}

{% for real in reals %}
{% for kind in [["sum", "Add", "ks_add"], ["min", "Min", "min"], ["max", "Max", "max"]] %}
{% set partials = "ks_partial_" ~ real ~ "s" %}
{{ real }} group_{{ kind[0] }}({{ real }} value) {
{% if target.has.subgroup_arithmetic %}
    value = subgroup{{ kind[1] }}(value);
    if (gl_NumSubgroups == 1u) return value;
    if (subgroupElect()) {{ partials }}[gl_SubgroupID] = value;
    barrier();
    value = {{ partials }}[0];
    for (uint other = 1u; other < gl_NumSubgroups; other++) value = {{ kind[2] }}(value, {{ partials }}[other]);
{% else %}
    uint thread = gl_LocalInvocationIndex;
    {{ partials }}[thread] = value;
    barrier();
    for (uint span = THREADS / 2u; span > 0u; span /= 2u) {
        if (thread < span)
            {{ partials }}[thread] = {{ kind[2] }}({{ partials }}[thread], {{ partials }}[thread + span]);
        barrier();
    }
    value = {{ partials }}[0];
{% endif %}
    barrier();
    return value;
}

{% endfor %}
{% endfor %}
