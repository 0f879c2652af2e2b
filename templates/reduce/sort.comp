// Sorts each block of BLOCK elements of the rows of `x`, and keeps the first of its entries in y[row, block, :].
// A workgroup holds 512 entries, which may be many blocks, and runs a bitonic network on them.
const uint HELD = 512u, THREADS = 128u;
layout(local_size_x = THREADS) in;

{% include "reduce/order.glsl" %}

shared Entry held[HELD];

// Orders each entry whose number lacks the bit `span` with the one whose number differs in the bits `flip`.
void order_pairs(uint span, uint flip) {
    [[unroll]] for (uint iter = 0u; iter < HELD / 2u; iter += THREADS) {
        uint pair = iter + gl_LocalInvocationIndex, low = 2u * pair - (pair & span - 1u);
        Entry a = held[low], b = held[low ^ flip];
        if (precedes(b, a)) {
            held[low] = b;
            held[low ^ flip] = a;
        }
    }
    barrier();
}

void main() {
    for (uint slot = gl_LocalInvocationIndex; slot < HELD; slot += THREADS) {
        uint block = GROUP_INDEX * (HELD / BLOCK) + slot / BLOCK;
        uint row = block / y_DIM1, place = block % y_DIM1 * BLOCK + slot % BLOCK;
        held[slot] = no_entry();
        if (row < x_DIM0 && place < x_DIM1) held[slot] = Entry(load_x(row * x_DIM1 + place), place);
    }
    barrier();
    for (uint sorted = 1u; sorted < BLOCK; sorted *= 2u) {
        order_pairs(sorted, 2u * sorted - 1u);
        for (uint span = sorted / 2u; span > 0u; span /= 2u) order_pairs(span, span);
    }
    for (uint slot = gl_LocalInvocationIndex; slot < HELD; slot += THREADS) {
        uint block = GROUP_INDEX * (HELD / BLOCK) + slot / BLOCK, rank = slot % BLOCK;
        if (block >= y_DIM0 * y_DIM1 || rank >= y_DIM2) continue;
        store_y(block * y_DIM2 + rank, held[slot].value);
        store_place(block * y_DIM2 + rank, held[slot].place);
    }
}
