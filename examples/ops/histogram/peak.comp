// The largest magnitude, with one atomic for each workgroup.
layout(local_size_x = THREADS) in;

void main() {
    float peak = group_max(THREAD_INDEX < x_LEN ? abs(load_x(THREAD_INDEX)) : 0.0);
    if (gl_LocalInvocationIndex == 0u) atomic_max_peak(0u, peak);
}
