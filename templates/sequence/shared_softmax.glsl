{# The softmax of fused_attention.comp with KHR matrices alone. Which thread holds which element of a fragment is
   hidden, so scores pass through the subgroup's own rows. held_softmax.glsl defines the same functions. #}
const uint SHARE = BLOCK / SHARERS;
vec4 scores[SHARE / 4u];
float peak, total;

void start_softmax() {
    peak = -KS_INFINITY;
    total = 0.0;
}

// What to add to the scores of four keys: the mask, or minus infinity past the last key.
vec4 bias(uint key) {
    vec4 added = vec4(0.0);
{% if mask %}
    uint row = ((batch * HEADS + head) * QUERIES + min(query, QUERIES - 1u)) * KEYS;
    {% if KEYS.multiple_of >= 4 %}
    added = load4_mask(row + min(key, KEYS - 4u));
    {% else %}
    [[unroll]] for (uint lane = 0u; lane < 4u; lane++) added[lane] = load_mask(row + min(key + lane, KEYS - 1u));
    {% endif %}
{% endif %}
    if (KEYS % BLOCK == 0u) return added;
    return mix(vec4(-KS_INFINITY), added, lessThan(key + uvec4(0u, 1u, 2u, 3u), uvec4(KEYS)));
}

void fetch_biases(uint first_key) {
    [[unroll]] for (uint run = 0u; run < SHARE / 4u; run++) scores[run] = bias(first_key + sharer * SHARE + 4u * run);
}

// Turns the block's scores into f16 weights, in place, and returns the factor by which earlier weights shrink.
float weigh_row() {
    float highest = peak;
    [[unroll]] for (uint run = 0u; run < SHARE / 4u; run++) {
        scores[run] += SCALE * uintBitsToFloat(own[own_row + sharer * SHARE / 4u + run]);
        highest = max(max(highest, max(scores[run].x, scores[run].y)), max(scores[run].z, scores[run].w));
    }
    [[unroll]] for (uint other = 1u; other < SHARERS; other *= 2u) {
        highest = max(highest, subgroupShuffleXor(highest, other));
    }
    float origin = highest == -KS_INFINITY ? 0.0 : highest, shrink = exp(peak - origin);
    peak = highest;
    vec4 sum = vec4(0.0);
    subgroupBarrier();
    [[unroll]] for (uint chunk = 0u; chunk < SHARE / 8u; chunk++) {
        vec4 low = exp(scores[2u * chunk] - origin), high = exp(scores[2u * chunk + 1u] - origin);
        sum += low + high;
        own[own_row + sharer * SHARE / 8u + chunk] = uvec4(ks_encode4_f16(low), ks_encode4_f16(high));
    }
    total = total * shrink + (sum.x + sum.y + sum.z + sum.w);
    return shrink;
}

void weigh_block(uint first) {
    [[unroll]] for (uint j = 0u; j < BLOCK; j += FN) {
        coopMatStore(score(first + j), own, own_start + j / 4u, OWN_ROW, BY_ROWS);
    }
    subgroupBarrier();
    uint shrink = floatBitsToUint(weigh_row());
    subgroupBarrier();
    [[unroll]] for (uint i = 0u; i < BLOCK / FK; i++) {
        coopMatLoad(weights[i], own, own_start + i * FK / 8u, OWN_ROW, BY_ROWS);
    }
    subgroupBarrier();
    [[unroll]] for (uint run = 0u; run < FN / 4u; run += SHARERS) own[own_row + run + sharer] = uvec4(shrink);
    subgroupBarrier();
    coopMatLoad(shrinks, own, own_start, OWN_ROW, BY_ROWS);
    subgroupBarrier();
}

// This thread's part of the sum of its row's weights.
float row_total() {
    return total;
}
