// For each block of 1024 logits: the greatest, the greatest with noise, and the index of that.
{% include "sequence/sample.glsl" %}

void main() {
    float peak = -KS_MAX_FLOAT, temperature = load_limits(0u);
    uint first = 1024u * GROUP_INDEX, end = min(first + 1024u, logits_LEN);
    for (uint i = first + 4u * gl_LocalInvocationIndex; i < end; i += 4u * THREADS) {
        vec4 four = logits_at(i);
        peak = max(max(peak, four.x), max(max(four.y, four.z), four.w));
        offer_noisy(i, four, bvec4(true), temperature);
    }
    vec4 found = vec4(group_max(peak), group_max(best), group_argmax(best, best_index), 0.0);
    if (gl_LocalInvocationIndex == 0u) store4_bests(4u * GROUP_INDEX, found);
}
