// Each update enters its row's stretch of the list, at its rank.
layout(local_size_x = 128) in;

void main() {
    uint update = THREAD_INDEX;
    if (update >= places_LEN) return;
    uint row = uint(load_places(update));
    if (row < starts_LEN) store_order(load_starts(row) + load_ranks(update), update);
}
