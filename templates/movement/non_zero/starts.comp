// How many elements hold before each block, and in all. Each thread of one workgroup takes a stretch of blocks.
{% include "movement/non_zero/sum_before.glsl" %}

void main() {
    uint stretch = (BLOCKS + THREADS - 1u) / THREADS;
    uint first = gl_LocalInvocationIndex * stretch, end = min(first + stretch, BLOCKS), own = 0u;
    for (uint block = first; block < end; block++) own += load_totals(block);
    uint start = sum_before(own);
    for (uint block = first; block < end; block++) {
        store_starts(block, start);
        start += load_totals(block);
    }
    if (gl_LocalInvocationIndex == THREADS - 1u) store_count(0u, int(start));
}
