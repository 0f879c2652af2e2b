const uint THREADS = 128u;
layout(local_size_x = THREADS) in;

shared uint partials[THREADS];

// The sum of `own` over the workgroup's earlier threads. Every thread must call it.
uint sum_before(uint own) {
    uint thread = gl_LocalInvocationIndex, total = own;
    [[unroll]] for (uint span = 1u; span < THREADS; span *= 2u) {
        partials[thread] = total;
        barrier();
        if (thread >= span) total += partials[thread - span];
        barrier();
    }
    return total - own;
}
