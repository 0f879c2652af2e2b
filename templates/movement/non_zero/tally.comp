// How many elements of each block hold.
{% include "movement/non_zero/sum_before.glsl" %}
{% include "movement/non_zero/run.glsl" %}

void main() {
    uint own = uint(bitCount(run_bits())), total = sum_before(own) + own;
    if (gl_LocalInvocationIndex == THREADS - 1u && GROUP_INDEX < BLOCKS) store_totals(GROUP_INDEX, total);
}
