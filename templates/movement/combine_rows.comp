// Combines each element of `y` with its row's updates, a whole block at once wherever one lies among them.
layout(local_size_x = 128) in;

void main() {
    uint i = THREAD_INDEX, width = updates_DIM1;
    if (i >= y_LEN) return;
    uint at = load_starts(i / width), end = min(at + load_counts(i / width), order_LEN);
    if (at >= end) return;
    {{ y.glsl }} total = load_y(i);
    while (at < end) {
        bool is_block = at % BLOCK == 0u && end - at >= BLOCK;
        uint from = (is_block ? at / BLOCK : min(load_order(at), order_LEN - 1u)) * width + i % width;
        total = ks_{{ attrs.combine }}(total, is_block ? load_blocks(from) : load_updates(from));
        at += is_block ? BLOCK : 1u;
    }
    store_y(i, total);
}
