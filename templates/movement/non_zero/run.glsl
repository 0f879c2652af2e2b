// A workgroup takes a block of 1,024 elements of x, and each of its threads a run of them.
const uint RUN = 1024u / THREADS;

uint run_start() {
    return (GROUP_INDEX * THREADS + gl_LocalInvocationIndex) * RUN;
}

// A bit for each element of this thread's run that holds.
uint run_bits() {
    uint start = run_start(), bits = 0u;
    [[unroll]] for (uint k = 0u; k < RUN; k++) {
        if (start + k < x_LEN && load_x(start + k)) bits |= 1u << k;
    }
    return bits;
}
