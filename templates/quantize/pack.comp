// Packs digits into words; see packed.def. BITS numbers fill exactly WIDTH words, so bits are counted from the start
// of such a cycle, and their count does not overflow.
const uint BITS = {{ 8 * y.bytes }}u;

uint element(uint i) {
    uint word = i / y_DIM2 % y_DIM1, line = i / y_DIM2 / y_DIM1 * x_DIM1, bit = word % WIDTH * BITS, packed = 0u;
    for (uint number = bit / WIDTH; number * WIDTH < bit + BITS; number++) {
        uint first = (word / WIDTH * BITS + number) * GROUP;
        ks_u64 value = ks_to_u64(0u);
        for (uint k = min(first + GROUP, x_DIM1); k > first; k--) {
            value = ks_add(ks_mul(value, ks_to_u64(RADIX)), ks_to_u64(load_x((line + k - 1u) * y_DIM2 + i % y_DIM2)));
        }
        if (number * WIDTH < bit) packed |= ks_to_u32(ks_shift_right(value, ks_to_u64(bit - number * WIDTH)));
        else packed |= ks_to_u32(value) << number * WIDTH - bit;
    }
    return packed;
}

{% include "lib/each_element.glsl" %}
