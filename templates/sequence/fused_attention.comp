// Attention with an online softmax, on cooperative matrices. Scores never reach memory.
// A subgroup takes FM queries through the keys, BLOCK at a time; the workgroup stages SPAN keys for all of them.
// Each subgroup has FM rows of shared memory of its own, and SHARERS of its threads take each row.
{% if HELD %}
#extension GL_NV_cooperative_matrix2 : require
{% endif %}
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = THREADS) in;

#define Left coopmat<float16_t, gl_ScopeSubgroup, FM, FK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, FK, FN, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FM, FN, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor

// Shared memory is counted in chunks of 16 bytes, and a spare one in each row spreads a column over the banks.
const uint K_CHUNKS = PADDED_DEPTH / 8u, V_CHUNKS = PADDED_WIDTH / 8u;
const uint SHARERS = LANES / FM;
shared uvec4 k_span[SPAN * (K_CHUNKS + 1u)], v_span[SPAN * (V_CHUNKS + 1u)], own[GROUPS * FM * OWN_ROW];

uint batch, head, first_query, query, own_start, own_row, sharer;
Left queries[PADDED_DEPTH / FK];
Sums results[PADDED_WIDTH / FN];

{% for x in [["k", "K_CHUNKS", "DEPTH"], ["v", "V_CHUNKS", "WIDTH"]] %}
{% set name = x[0] %}
uvec4 {{ name }}_fetched[ks_ceil_div(SPAN * {{ x[1] }}, THREADS)];

void fetch_{{ name }}(uint first_key) {
    uint start = {{ name }}_OFFSET + batch * {{ name }}_STRIDE0 + head * {{ name }}_STRIDE1;
    [[unroll]] for (uint load = 0u; load * THREADS < SPAN * {{ x[1] }}; load++) {
        uint place = load * THREADS + gl_LocalInvocationIndex;
        uint key = first_key + place / {{ x[1] }}, channel = place % {{ x[1] }} * 8u;
        bool exists = key < KEYS && channel < {{ x[2] }};
        {{ name }}_fetched[load] =
            exists ? read_bits_{{ name }}(start + key * {{ name }}_STRIDE2 + channel) : uvec4(0u);
    }
}

void stage_{{ name }}() {
    [[unroll]] for (uint load = 0u; load * THREADS < SPAN * {{ x[1] }}; load++) {
        uint place = load * THREADS + gl_LocalInvocationIndex;
        if (place < SPAN * {{ x[1] }}) {{ name }}_span[place + place / {{ x[1] }}] = {{ name }}_fetched[load];
    }
}

{% endfor %}
void load_queries() {
    const uint SLICES = PADDED_DEPTH / FK, SLICE_CHUNKS = FK / 8u, TURNS = ks_ceil_div(SLICE_CHUNKS, SHARERS);
    uint start = q_OFFSET + batch * q_STRIDE0 + head * q_STRIDE1 + min(query, QUERIES - 1u) * q_STRIDE2;
    uvec4 fetched[SLICES * TURNS];
    [[unroll]] for (uint load = 0u; load < SLICES * TURNS; load++) {
        uint channel = load / TURNS * FK + 8u * (load % TURNS * SHARERS + sharer);
        fetched[load] = channel < DEPTH ? read_bits_q(start + channel) : uvec4(0u);
    }
    [[unroll]] for (uint i = 0u; i < SLICES; i++) {
        [[unroll]] for (uint turn = 0u; turn < TURNS; turn++) {
            own[own_row + turn * SHARERS + sharer] = fetched[i * TURNS + turn];
        }
        subgroupBarrier();
        coopMatLoad(queries[i], own, own_start, OWN_ROW, BY_ROWS);
        subgroupBarrier();
    }
}

// The products of the queries with FN keys of the span.
Sums score(uint first) {
    Sums scores = Sums(0.0);
    [[unroll]] for (uint i = 0u; i < PADDED_DEPTH / FK; i++) {
        Right keys;
        uint at = first * (K_CHUNKS + 1u) + i * FK / 8u;
        coopMatLoad(keys, k_span, at, K_CHUNKS + 1u, gl_CooperativeMatrixLayoutColumnMajor);
        scores = coopMatMulAdd(queries[i], keys, scores);
    }
    return scores;
}

// A block's weights, and the factors by which they make earlier ones shrink.
Left weights[BLOCK / FK];
Sums shrinks;

{% if HELD %}
{% include "sequence/held_softmax.glsl" %}
{% else %}
{% include "sequence/shared_softmax.glsl" %}
{% endif %}

void add_block(uint first) {
    [[unroll]] for (uint j = 0u; j < PADDED_WIDTH / FN; j++) {
        results[j] = results[j] * shrinks;
        [[unroll]] for (uint i = 0u; i < BLOCK / FK; i++) {
            Right values;
            coopMatLoad(values, v_span, (first + i * FK) * (V_CHUNKS + 1u) + j * FN / 8u, V_CHUNKS + 1u, BY_ROWS);
            results[j] = coopMatMulAdd(weights[i], values, results[j]);
        }
    }
}

void store_results() {
    float total = row_total();
    [[unroll]] for (uint other = 1u; other < SHARERS; other *= 2u) total += subgroupShuffleXor(total, other);
    subgroupBarrier();
    uint start = ((batch * QUERIES + query) * HEADS + head) * WIDTH;
    [[unroll]] for (uint j = 0u; j < PADDED_WIDTH / FN; j++) {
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
        subgroupBarrier();
    }
}

void main() {
    uint tiles = ks_ceil_div(QUERIES, GROUPS * FM), row = gl_SubgroupInvocationID / SHARERS;
    batch = GROUP_INDEX / tiles / HEADS;
    head = GROUP_INDEX / tiles % HEADS;
    first_query = (GROUP_INDEX % tiles * GROUPS + gl_SubgroupID) * FM;
    query = first_query + row;
    sharer = gl_SubgroupInvocationID % SHARERS;
    own_start = gl_SubgroupID * FM * OWN_ROW;
    own_row = own_start + row * OWN_ROW;
    [[unroll]] for (uint j = 0u; j < PADDED_WIDTH / FN; j++) results[j] = Sums(0.0);

    fetch_k(0u);
    fetch_v(0u);
    load_queries();
    start_softmax();
    for (uint first_key = 0u; first_key < KEYS; first_key += SPAN) {
        barrier();
        stage_k();
        stage_v();
        barrier();
        if (first_key + SPAN < KEYS) {
            fetch_k(first_key + SPAN);
            fetch_v(first_key + SPAN);
        }
        [[dont_unroll]] for (uint first = 0u; first < SPAN && first_key + first < KEYS; first += BLOCK) {
            fetch_biases(first_key + first);
            weigh_block(first);
            add_block(first);
        }
    }
    store_results();
}
