{# Packed weights, as weights.def describes them. #}
const uint CODE_MASK = (1u << BITS) - 1u;

// What the lowest BITS of `bits` stand for, before the zero point and the scale.
float level(uint bits) {
    return {{ "load_levels(bits & CODE_MASK)" if levels is defined and levels else "float(bits & CODE_MASK)" }};
}

// The place, in `scales` and in `zeros`, of the block that holds element `k` of row `n`.
uint block_at(uint n, uint k) {
    return n * scales_DIM1 + k / BLOCK;
}
