{# The factors that an op gives by the hooks `left` and `right`, in runs of eight along K. See docs/weights.md. #}
{% for side in [["left", "Left", hooks.left], ["right", "Right", hooks.right]] %}
{% if side[2] %}
{% set name = side[0] %}
{{ side[2] }}

// The run that holds element `k` of a line. Past K, where it is the last run, its elements are never used.
{{ side[1] }}Run fetch_{{ name }}_at(uint line, uint k) {
    return fetch_{{ name }}(line, min(k, K - 1u) & ~7u);
}

// Four elements of that run from `k`, a multiple of four. They are zeros past K.
vec4 {{ name }}_elements({{ side[1] }}Run run, uint k) {
    vec4 four;
    [[unroll]] for (uint j = 0u; j < 4u; j++) four[j] = {{ name }}_element(run, (k & 4u) + j);
    return K % BK == 0u ? four : mix(vec4(0.0), four, lessThan(k + uvec4(0u, 1u, 2u, 3u), uvec4(K)));
}
{% endif %}
{% endfor %}
