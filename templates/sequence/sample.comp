// One workgroup takes the best of the blocks' candidates. Where k or p drops some logits, it instead finds the least
// that is kept, by a radix selection, and goes through the logits again.
{% include "sequence/sample.glsl" %}

const uint BINS = 2048u, BINS_EACH = BINS / THREADS, ALL = 0x7fffffffu;
// Probabilities are counted in whole parts of this, since sums of integers do not depend on their order.
const float CERTAIN = 2147483648.0;
shared uint bins[BINS], found_bin, found_before;

float peak, temperature;

#define EACH_RUN(i) for (uint i = 4u * gl_LocalInvocationIndex; i < logits_LEN; i += 4u * THREADS)
#define EACH_OWN_BIN(bin) for (uint bin = gl_LocalInvocationIndex * BINS_EACH, end = bin + BINS_EACH; bin < end; bin++)

// A logit's depth is how far it lies below the peak. The bits of such floats are in their order.
uvec4 depths_of(vec4 four) {
    return floatBitsToUint(peak - four) & ALL;
}

vec4 weights_of(vec4 four) {
    return exp((four - peak) / temperature);
}

// The least depth, of at most `deepest`, down to which the logits' amounts add up to `wanted`. An amount is 1 if
// `scale` is 0, and else the logit's weight times that.
uint depth_for(uint wanted, float scale, uint deepest) {
    uint known = 0u, known_mask = 0u;
    for (int shift = 20; shift >= 0; shift -= 10) {
        EACH_OWN_BIN(bin) bins[bin] = 0u;
        if (gl_LocalInvocationIndex == 0u) found_bin = BINS;
        barrier();
        EACH_RUN(i) {
            vec4 four = logits_at(i);
            uvec4 depths = depths_of(four), amounts = scale == 0.0 ? uvec4(1u) : uvec4(weights_of(four) * scale + 0.5);
            [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
                bool counts = depths[lane] <= deepest && (depths[lane] & known_mask) == known && amounts[lane] > 0u;
                if (counts) atomicAdd(bins[(depths[lane] & ~known_mask) >> shift], amounts[lane]);
            }
        }
        barrier();
        uint own = 0u;
        EACH_OWN_BIN(bin) own += bins[bin];
        uint before = group_exclusive_sum(own);
        EACH_OWN_BIN(bin) {
            if (before < wanted && before + bins[bin] >= wanted) {
                found_bin = bin;
                found_before = before;
            }
            before += bins[bin];
        }
        barrier();
        // Rounding may leave all the amounts together short.
        if (found_bin == BINS) return deepest;
        known |= found_bin << shift;
        known_mask = ~0u << shift;
        wanted -= found_before;
        barrier();
    }
    return known;
}

float total_weight(uint deepest) {
    float total = 0.0;
    EACH_RUN(i) {
        vec4 four = logits_at(i);
        total += dot(mix(vec4(0.0), weights_of(four), lessThanEqual(depths_of(four), uvec4(deepest))), vec4(1.0));
    }
    return group_sum(total);
}

void main() {
    temperature = load_limits(0u);
    float k = load_limits(1u), p = load_limits(2u);
    peak = -KS_MAX_FLOAT;
    for (uint block = gl_LocalInvocationIndex; block < BLOCKS; block += THREADS) {
        vec4 found = load4_bests(4u * block);
        peak = max(peak, found.x);
        offer(found.y, uint(found.z));
    }
    bool has_k = k < float(logits_LEN), has_p = p < 1.0;
    if (temperature > 0.0 && (has_k || has_p)) {
        peak = group_max(peak);
        uint deepest = has_k ? depth_for(uint(max(k, 1.0)), 0.0, ALL) : ALL;
        if (has_p) deepest = depth_for(uint(max(p * CERTAIN, 1.0)), CERTAIN / total_weight(deepest), deepest);
        best = -KS_MAX_FLOAT;
        EACH_RUN(i) {
            vec4 four = logits_at(i);
            offer_noisy(i, four, lessThanEqual(depths_of(four), uvec4(deepest)), temperature);
        }
    }
    uint index = group_argmax(best, best_index);
    if (gl_LocalInvocationIndex == 0u) store_y(0u, int(index));
}
