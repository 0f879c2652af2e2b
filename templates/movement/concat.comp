// Puts the matrices `xs` side by side. Where every width allows it, elements move four at a time.
{{ y.glsl4 if by_four else y.glsl }} element(uint i) {
    uint row = i / y_DIM1, col = i % y_DIM1;
{% for name in names %}
    {% set test = "" if loop.last else "if (col < " ~ name ~ "_DIM1) " %}
    {{ test }}return load{{ "4" if by_four else "" }}_{{ name }}(row * {{ name }}_DIM1 + col);
    {% if not loop.last %}
    col -= {{ name }}_DIM1;
    {% endif %}
{% endfor %}
}

{% if by_four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
