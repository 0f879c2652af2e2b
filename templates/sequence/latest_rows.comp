{{ y.glsl }} element(uint i) {
    uint line = i / y_DIM3, matrix = line / y_DIM2;
    uint row = uint(load_ends(matrix / y_DIM1)) - y_DIM2 + line % y_DIM2;
    return row < cache_DIM2 ? load_cache((matrix * cache_DIM2 + row) * y_DIM3 + i % y_DIM3) : 0.0;
}

{% include "lib/each_element.glsl" %}
