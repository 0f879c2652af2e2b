{# What the two passes of ks.Sample share. A thread is offered its indices in rising order. #}
layout(local_size_x = THREADS) in;

float best = -KS_MAX_FLOAT;
uint best_index = 0u;

void offer(float value, uint index) {
    if (value > best) {
        best = value;
        best_index = index;
    }
}

// Four logits, with the lowest number for those past the end and for a NaN.
vec4 logits_at(uint i) {
    vec4 four = load4_logits(i);
    [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
        bool counts = i + lane < logits_LEN && !ks_isnan(four[lane]);
        four[lane] = counts ? clamp(four[lane], -KS_MAX_FLOAT, KS_MAX_FLOAT) : -KS_MAX_FLOAT;
    }
    return four;
}

void offer_noisy(uint i, vec4 four, bvec4 is_kept, float temperature) {
    vec4 noisy = four + temperature * load4_noise(i);
    [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
        if (is_kept[lane] && i + lane < logits_LEN) offer(noisy[lane], i + lane);
    }
}
