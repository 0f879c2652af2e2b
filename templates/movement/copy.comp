// y = x, where x may be any view or formula. A thread moves RUNS runs of four.
layout(local_size_x = 128) in;

void main() {
    uint first = 4u * (GROUP_INDEX * RUNS * 128u + gl_LocalInvocationIndex);
    // All loads come first, so that they are in flight together.
    {{ x.glsl4 }} runs[RUNS];
    [[unroll]] for (uint run = 0u; run < RUNS; run++) {
        if (first + run * 512u < y_LEN) runs[run] = load4_x(first + run * 512u);
    }
    [[unroll]] for (uint run = 0u; run < RUNS; run++) {
        if (first + run * 512u < y_LEN) store4_y(first + run * 512u, runs[run]);
    }
}
