// Counts each row's updates, and gives each update a rank among those of its row.
layout(local_size_x = 128) in;

void main() {
    uint update = THREAD_INDEX;
    if (update >= places_LEN) return;
    uint row = uint(load_places(update));
    if (row < counts_LEN) store_ranks(update, atomic_add_counts(row, 1u));
    else report_fault();
}
