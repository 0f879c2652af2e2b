// Each row takes a stretch of the list for its updates.
layout(local_size_x = 128) in;

void main() {
    uint row = THREAD_INDEX;
    if (row >= counts_LEN) return;
    uint count = load_counts(row);
    store_starts(row, count == 0u ? 0u : atomic_add_taken(0u, count));
}
