// Takes digits out of words; see packed.def, and pack.comp for the cycles in which bits are counted.
const uint BITS = {{ 8 * x.bytes }}u;

uint element(uint i) {
    uint digit = i / y_DIM2 % y_DIM1, line = i / y_DIM2 / y_DIM1 * x_DIM1, number = digit / GROUP;
    uint bit = number % BITS * WIDTH, word = number / BITS * WIDTH + bit / BITS, skipped = bit % BITS;
    ks_u64 value = ks_to_u64(0u), unit = ks_to_u64(1u);
    for (uint found = 0u; found < WIDTH; word++, found += BITS - skipped, skipped = 0u) {
        uint bits = load_x((line + word) * y_DIM2 + i % y_DIM2);
        bits = bitfieldExtract(bits, int(skipped), int(min(BITS - skipped, WIDTH - found)));
        value = ks_add(value, ks_shift_left(ks_to_u64(bits), ks_to_u64(found)));
    }
    for (uint lower = 0u; lower < digit % GROUP; lower++) unit = ks_mul(unit, ks_to_u64(RADIX));
    return ks_to_u32(ks_rem(ks_div(value, unit), ks_to_u64(RADIX)));
}

{% include "lib/each_element.glsl" %}
