// Each update offers its row its own negative index, and the greatest stays.
layout(local_size_x = 128) in;

void main() {
    uint update = THREAD_INDEX;
    if (update >= places_LEN) return;
    uint row = uint(load_places(update));
    if (row < y_LEN) atomic_max_y(row, update - places_LEN);
    else report_fault();
}
