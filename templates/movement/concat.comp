// Concatenates the matrices `xs` side by side. Where every width allows it, elements move four at a time.
{% set by_four = ([x.shape[1] % 4 for x in xs] | sum) == 0 %}
{{ y.glsl4 if by_four else y.glsl }} element(uint i) {
    uint row = i / y_DIM1, col = i % y_DIM1;
{% for x in xs %}
    {% set guard = "" if loop.last else "if (col < " ~ x.name ~ "_DIM1) " %}
    {{ guard }}return load{{ "4" if by_four else "" }}_{{ x.name }}(row * {{ x.name }}_DIM1 + col);
    {% if not loop.last %}
    col -= {{ x.name }}_DIM1;
    {% endif %}
{% endfor %}
}

{% if by_four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
