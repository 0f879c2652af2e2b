// Each thread moves RUN elements of `rows`, so the work does not depend on the cache's capacity.
layout(local_size_x = 128) in;

#define CAPACITY y_DIM2
#define COUNT rows_DIM2

// Where the first row goes. A place that is out of range gives a row that is.
uint first_row({{ places.glsl }} place) {
{% if attrs.place == "ring" %}
    return uint(ks_to_i32(ks_mod(place, ks_to_{{ places.type }}(CAPACITY))));
{% elif attrs.place == "end" %}
    return ks_is_negative(place) ? CAPACITY : max(ks_index(place, CAPACITY + 1u), COUNT) - COUNT;
{% else %}
    return min(ks_index(place, CAPACITY), CAPACITY);
{% endif %}
}

void main() {
    uint i = RUN * THREAD_INDEX, line = i / y_DIM3, matrix = line / COUNT;
    if (i >= rows_LEN) return;
    uint row = first_row(load_places(matrix / y_DIM1)) + line % COUNT;
{% if attrs.place == "ring" %}
    row %= CAPACITY;
{% endif %}
    if (row >= CAPACITY) {
        report_fault();
        return;
    }
{% set four = "4" if RUN == 4 else "" %}
    store{{ four }}_y((matrix * CAPACITY + row) * y_DIM3 + i % y_DIM3, load{{ four }}_rows(i));
}
