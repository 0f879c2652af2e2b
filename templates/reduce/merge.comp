// Merges the sorted runs x[row, run, :] in pairs. Each thread finds one entry of a merged run by bisection.
layout(local_size_x = 128) in;

{% include "reduce/order.glsl" %}

Entry entry(uint row, uint run, uint rank) {
    if (run >= x_DIM1 || rank >= x_DIM2) return no_entry();
    uint i = (row * x_DIM1 + run) * x_DIM2 + rank;
    return Entry(load_x(i), load_places(i));
}

void main() {
    uint i = THREAD_INDEX;
    if (i >= y_LEN) return;
    uint rank = i % y_DIM2, run = i / y_DIM2 % y_DIM1 * 2u, row = i / y_DIM2 / y_DIM1;
    // Bounds on how many of the `rank` entries before this one come from the first run.
    uint least = rank - min(rank, x_DIM2), most = min(rank, x_DIM2);
    while (least < most) {
        uint middle = (least + most) / 2u;
        if (precedes(entry(row, run, middle), entry(row, run + 1u, rank - 1u - middle))) least = middle + 1u;
        else most = middle;
    }
    Entry found = first_of(entry(row, run, least), entry(row, run + 1u, rank - least));
    store_y(i, found.value);
    store_place(i, found.place);
}
