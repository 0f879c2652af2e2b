// Attention with an online softmax, on VK_KHR_cooperative_matrix. Scores never reach memory.
// A subgroup takes FM queries through the keys, BLOCK at a time; the workgroup stages each block for all of them.
// Which thread holds which element of a fragment is hidden, so scores pass through the subgroup's own rows of shared
// memory, where SHARERS threads take each row.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = THREADS) in;

#define Left coopmat<float16_t, gl_ScopeSubgroup, FM, FK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, FK, FN, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FM, FN, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor

// Shared memory is counted in chunks of 16 bytes, and a spare one in each row spreads a column over the banks.
const uint K_CHUNKS = PADDED_DEPTH / 8u, V_CHUNKS = PADDED_WIDTH / 8u;
const uint SHARERS = LANES / FM, SHARE = BLOCK / SHARERS;
shared uvec4 k_block[BLOCK * (K_CHUNKS + 1u)], v_block[BLOCK * (V_CHUNKS + 1u)], own[GROUPS * FM * OWN_ROW];

uint batch, head, query, own_start, own_row, sharer;
Left queries[PADDED_DEPTH / FK];
Sums results[PADDED_WIDTH / FN];
float peak, total;

{% for x in [["k", "K_CHUNKS", "DEPTH"], ["v", "V_CHUNKS", "WIDTH"]] %}
{% set name = x[0] %}
uvec4 {{ name }}_fetched[ks_ceil_div(BLOCK * {{ x[1] }}, THREADS)];

void fetch_{{ name }}(uint first_key) {
    uint start = {{ name }}_OFFSET + batch * {{ name }}_STRIDE0 + head * {{ name }}_STRIDE1;
    [[unroll]] for (uint load = 0u; load * THREADS < BLOCK * {{ x[1] }}; load++) {
        uint place = load * THREADS + gl_LocalInvocationIndex;
        uint key = first_key + place / {{ x[1] }}, channel = place % {{ x[1] }} * 8u;
        bool exists = key < KEYS && channel < {{ x[2] }};
        {{ name }}_fetched[load] = exists ? read_bits_{{ name }}(start + key * {{ name }}_STRIDE2 + channel) : uvec4(0u);
    }
}

void stage_{{ name }}() {
    [[unroll]] for (uint load = 0u; load * THREADS < BLOCK * {{ x[1] }}; load++) {
        uint place = load * THREADS + gl_LocalInvocationIndex;
        if (place < BLOCK * {{ x[1] }}) {{ name }}_block[place + place / {{ x[1] }}] = {{ name }}_fetched[load];
    }
}

{% endfor %}
void load_queries() {
    uint start = q_OFFSET + batch * q_STRIDE0 + head * q_STRIDE1 + min(query, QUERIES - 1u) * q_STRIDE2;
    [[unroll]] for (uint first = 0u; first < K_CHUNKS; first += SHARERS) {
        uint chunk = first + sharer;
        if (chunk < K_CHUNKS) own[own_row + chunk] = 8u * chunk < DEPTH ? read_bits_q(start + 8u * chunk) : uvec4(0u);
    }
    subgroupBarrier();
    [[unroll]] for (uint i = 0u; i < PADDED_DEPTH / FK; i++) {
        coopMatLoad(queries[i], own, own_start + i * FK / 8u, OWN_ROW, BY_ROWS);
    }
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

void score_block() {
    [[unroll]] for (uint j = 0u; j < BLOCK; j += FN) {
        Sums scores = Sums(0.0);
        [[unroll]] for (uint i = 0u; i < PADDED_DEPTH / FK; i++) {
            Right keys;
            uint at = j * (K_CHUNKS + 1u) + i * FK / 8u;
            coopMatLoad(keys, k_block, at, K_CHUNKS + 1u, gl_CooperativeMatrixLayoutColumnMajor);
            scores = coopMatMulAdd(queries[i], keys, scores);
        }
        coopMatStore(scores, own, own_start + j / 4u, OWN_ROW, BY_ROWS);
    }
}

// Turns the block's scores into f16 weights, in place, and returns the factor by which earlier weights shrink.
float weigh_block(vec4 scores[SHARE / 4u]) {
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

void add_block(float shrink) {
    subgroupBarrier();
    Left weights[BLOCK / FK];
    [[unroll]] for (uint i = 0u; i < BLOCK / FK; i++) coopMatLoad(weights[i], own, own_start + i * FK / 8u, OWN_ROW, BY_ROWS);
    subgroupBarrier();
    [[unroll]] for (uint run = 0u; run < FN / 4u; run += SHARERS) own[own_row + run + sharer] = uvec4(floatBitsToUint(shrink));
    subgroupBarrier();
    Sums shrinks;
    coopMatLoad(shrinks, own, own_start, OWN_ROW, BY_ROWS);
    [[unroll]] for (uint j = 0u; j < PADDED_WIDTH / FN; j++) {
        results[j] = results[j] * shrinks;
        [[unroll]] for (uint i = 0u; i < BLOCK / FK; i++) {
            Right values;
            coopMatLoad(values, v_block, i * FK * (V_CHUNKS + 1u) + j * FN / 8u, V_CHUNKS + 1u, BY_ROWS);
            results[j] = coopMatMulAdd(weights[i], values, results[j]);
        }
    }
}

void store_results() {
    [[unroll]] for (uint other = 1u; other < SHARERS; other *= 2u) total += subgroupShuffleXor(total, other);
    uint start = ((batch * QUERIES + query) * HEADS + head) * WIDTH;
    [[unroll]] for (uint j = 0u; j < PADDED_WIDTH / FN; j++) {
        subgroupBarrier();
        coopMatStore(results[j], own, own_start, OWN_ROW, BY_ROWS);
        subgroupBarrier();
        [[unroll]] for (uint first = 0u; first < FN / 4u; first += SHARERS) {
            uint channel = j * FN + 4u * (first + sharer);
            vec4 result = uintBitsToFloat(own[own_row + first + sharer]) * (1.0 / total);
{% if attrs.zero_masked %}
            if (total == 0.0 || ks_isnan(total)) result = vec4(0.0);
{% endif %}
            if (query < QUERIES && channel < WIDTH) store4_y(start + channel, result);
        }
    }
}

void main() {
    uint tiles = ks_ceil_div(QUERIES, GROUPS * FM), row = gl_SubgroupID * FM + gl_SubgroupInvocationID / SHARERS;
    batch = GROUP_INDEX / tiles / HEADS;
    head = GROUP_INDEX / tiles % HEADS;
    query = GROUP_INDEX % tiles * GROUPS * FM + row;
    sharer = gl_SubgroupInvocationID % SHARERS;
    own_start = gl_SubgroupID * FM * OWN_ROW;
    own_row = row * OWN_ROW;
    peak = -KS_INFINITY;
    total = 0.0;
    [[unroll]] for (uint j = 0u; j < PADDED_WIDTH / FN; j++) results[j] = Sums(0.0);

    fetch_k(0u);
    fetch_v(0u);
    load_queries();
    for (uint first_key = 0u; first_key < KEYS; first_key += BLOCK) {
        vec4 biases[SHARE / 4u];
        [[unroll]] for (uint run = 0u; run < SHARE / 4u; run++) biases[run] = bias(first_key + sharer * SHARE + 4u * run);
        barrier();
        stage_k();
        stage_v();
        barrier();
        if (first_key + BLOCK < KEYS) {
            fetch_k(first_key + BLOCK);
            fetch_v(first_key + BLOCK);
        }
        score_block();
        subgroupBarrier();
        add_block(weigh_block(biases));
    }
    store_results();
}
