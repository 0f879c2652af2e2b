// y[outer, n, inner] = data[outer, indices[n], inner].
{{ y.glsl4 if by_four else y.glsl }} element(uint i) {
    uint line = i / y_DIM2, index = ks_index(load_indices(line % y_DIM1), data_DIM1);
    if (index >= data_DIM1) {
        report_fault();
        index = 0u;
    }
    return load{{ "4" if by_four else "" }}_data((line / y_DIM1 * data_DIM1 + index) * y_DIM2 + i % y_DIM2);
}

{% if by_four %}
{% include "lib/each_run.glsl" %}
{% else %}
{% include "lib/each_element.glsl" %}
{% endif %}
