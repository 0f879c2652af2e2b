// Each workgroup counts in shared memory, and then adds its counts to the output.
layout(local_size_x = THREADS) in;
shared int ours[BINS];

void main() {
    for (uint bin = gl_LocalInvocationIndex; bin < BINS; bin += THREADS) ours[bin] = 0;
    barrier();
    if (THREAD_INDEX < x_LEN) {
        float share = load_peak(0u) > 0.0 ? ks_div(abs(load_x(THREAD_INDEX)), load_peak(0u)) : 0.0;
        atomicAdd(ours[min(uint(share * float(BINS)), BINS - 1u)], 1);
    }
    barrier();
    for (uint bin = gl_LocalInvocationIndex; bin < BINS; bin += THREADS) {
        if (ours[bin] > 0) atomic_add_counts(bin, ours[bin]);
    }
}
