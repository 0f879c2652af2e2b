// Combines each BLOCK neighbours of the list `order`, so that a row with very many updates takes few steps.
layout(local_size_x = 128) in;

void main() {
    uint i = THREAD_INDEX, width = updates_DIM1;
    if (i >= blocks_LEN) return;
    uint first = i / width * BLOCK;
    {{ blocks.glsl }} total = load_updates(load_order(first) * width + i % width);
    for (uint at = first + 1u; at < first + BLOCK; at++) {
        total = ks_{{ attrs.combine }}(total, load_updates(load_order(at) * width + i % width));
    }
    store_blocks(i, total);
}
