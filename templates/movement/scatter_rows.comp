// Each thread moves RUN elements of an update, unless a later one goes to the same row.
layout(local_size_x = 128) in;

void main() {
    uint i = RUN * THREAD_INDEX, update = i / y_DIM1;
    if (i >= updates_LEN) return;
    uint row = uint(load_places(update));
    if (row >= y_DIM0) {
        report_fault();
        return;
    }
{% if last %}
    if (uint(load_last(row)) != update - places_LEN) return;
{% endif %}
{% set four = "4" if RUN == 4 else "" %}
    store{{ four }}_y(row * y_DIM1 + i % y_DIM1, load{{ four }}_updates(i));
}
