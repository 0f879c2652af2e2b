// Combines each BLOCK neighbours of the list `order`, so that a row with very many updates takes few steps.
layout(local_size_x = 128) in;

uint update_at(uint at) {
    return min(load_order(at), order_LEN - 1u);
}

void main() {
    uint i = THREAD_INDEX, width = updates_DIM1;
    if (i >= blocks_LEN) return;
    uint first = i / width * BLOCK;
    {{ blocks.glsl }} total = load_updates(update_at(first) * width + i % width);
    for (uint at = first + 1u; at < first + BLOCK; at++) {
        total = ks_{{ attrs.combine }}(total, load_updates(update_at(at) * width + i % width));
    }
    store_blocks(i, total);
}
