// Attention with an online softmax on any device. A workgroup takes BM rows through the keys, BN at a time.
// Its threads form a grid of DOWN by ACROSS. Each keeps TM rows, DOWN apart. Of those it has the scores of four keys,
// and the results in runs of four channels, ACROSS runs apart.
layout(local_size_x = THREADS) in;

// Unrolling a matmul pays for its compile time only where there is much work.
{% set is_large = BATCH.about * HEADS.about * QUERIES.about * KEYS.about > 65536 %}
#define EACH_STEP(index, count) \
    [[{{ "unroll" if is_large else "dont_unroll" }}]] for (uint index = 0u; index < (count); index++)

{% include "sequence/attention_rows.glsl" %}

const uint DOWN = BM / TM, RESULT_RUNS = VALUE_RUNS / ACROSS;
// Queries and keys are staged BK channels at a time, and values BV keys at a time. Once a block has its scores, its
// weights take the place of its keys. A spare run in each row spreads a column over the memory banks.
const uint DEPTH_RUNS = BK / 4u, DEPTH_PITCH = DEPTH_RUNS + 1u, WEIGHT_PITCH = ACROSS + 1u;
shared vec4 staged_queries[BM * DEPTH_PITCH], keys_or_weights[max(BN * DEPTH_PITCH, BM * WEIGHT_PITCH)];
shared vec4 staged_values[BV * VALUE_RUNS];
// A number from each of the threads that share a row.
shared vec4 row_shares[BM][ACROSS / 4u];

vec4 scores[TM], results[TM][RESULT_RUNS];
float peaks[TM], totals[TM];
uint first_row, first_run;

#define ROW(i) (first_row + (i) * DOWN)
#define RUN(j) (first_run + (j) * ACROSS)

vec4 keep(vec4 run, uint count) {
    return mix(vec4(0.0), run, lessThan(uvec4(0u, 1u, 2u, 3u), uvec4(count)));
}

// Four channels of a row that has `count`, with zeros past those.
#define READ_RUN(read, start, channel, count) \
    ((channel) >= count ? vec4(0.0) \
        : count % 4u == 0u ? read(start + (channel)) : keep(read(start + (channel)), count - (channel)))

// The workgroup's threads take runs in turn. Keys and values wait in registers, so that their loads are in flight while
// others are multiplied.
#define PLACE(load) ((load) * THREADS + gl_LocalInvocationIndex % THREADS)
const uint Q_LOADS = ks_ceil_div(BM * DEPTH_RUNS, THREADS), K_LOADS = ks_ceil_div(BN * DEPTH_RUNS, THREADS);
const uint V_LOADS = ks_ceil_div(BV * VALUE_RUNS, THREADS);
vec4 q_fetched[Q_LOADS], k_fetched[K_LOADS], v_fetched[V_LOADS];

void fetch_factors(uint first_key, uint first_channel, bool with_queries) {
    EACH(load, with_queries ? Q_LOADS : 0u) {
        uint channel = first_channel + PLACE(load) % DEPTH_RUNS * 4u;
        q_fetched[load] = READ_RUN(read4_q, start_in_q(PLACE(load) / DEPTH_RUNS), channel, DEPTH);
    }
    EACH(load, K_LOADS) {
        uint channel = first_channel + PLACE(load) % DEPTH_RUNS * 4u;
        k_fetched[load] = READ_RUN(read4_k, start_in_k(first_key + PLACE(load) / DEPTH_RUNS), channel, DEPTH);
    }
}

void stage_queries() {
    EACH(load, Q_LOADS) {
        uint row = PLACE(load) / DEPTH_RUNS;
        if (row < BM) staged_queries[PLACE(load) + row] = q_fetched[load];
    }
}

// A thread's four keys are staged far apart, so that neighbouring threads read neighbouring rows.
void stage_keys() {
    EACH(load, K_LOADS) {
        uint key = PLACE(load) / DEPTH_RUNS, row = key % 4u * ACROSS + key / 4u;
        if (key < BN) keys_or_weights[row * DEPTH_PITCH + PLACE(load) % DEPTH_RUNS] = k_fetched[load];
    }
}

void fetch_values(uint first_key) {
    EACH(load, V_LOADS) {
        uint start = start_in_v(first_key + PLACE(load) / VALUE_RUNS);
        v_fetched[load] = READ_RUN(read4_v, start, PLACE(load) % VALUE_RUNS * 4u, WIDTH);
    }
}

void stage_values() {
    EACH(load, V_LOADS) {
        if (PLACE(load) < BV * VALUE_RUNS) staged_values[PLACE(load)] = v_fetched[load];
    }
}

void multiply_keys() {
    EACH_STEP(run, DEPTH_RUNS) {
        vec4 keys[4];
        EACH(lane, 4u) keys[lane] = keys_or_weights[(lane * ACROSS + first_run) * DEPTH_PITCH + run];
        EACH(i, TM) {
            vec4 query = staged_queries[ROW(i) * DEPTH_PITCH + run];
            EACH(channel, 4u) EACH(lane, 4u) {
                scores[i][lane] = fma(query[channel], keys[lane][channel], scores[i][lane]);
            }
        }
    }
}

vec4 biased_scores(vec4 products, uint row, uint first_key) {
    vec4 four = vec4(score_of(products.x), score_of(products.y), score_of(products.z), score_of(products.w));
{% if extents or not mask %}
    Keys plain = reaches[row].plain;
    if (first_key >= plain.first && first_key + BN <= plain.end) return four;
{% endif %}
    uint key = first_key + 4u * first_run;
    return four + biases_of(read_mask_run(row, key), reaches[row].seen, key);
}

// Its first step has been fetched. It leaves the block's first values in flight.
void score_block(uint first_key) {
    EACH(i, TM) scores[i] = vec4(0.0);
    [[dont_unroll]] for (uint channel = 0u; channel < DEPTH; channel += BK) {
        barrier();
        if (DEPTH > BK) stage_queries();
        stage_keys();
        barrier();
        if (channel + BK < DEPTH) fetch_factors(first_key, channel + BK, true);
        else fetch_values(first_key);
        multiply_keys();
    }
{# Tera unrolls this, since a driver that left it rolled would keep the scores in memory. #}
{% for i in range(end=TM) %}
    scores[{{ i }}] = biased_scores(scores[{{ i }}], ROW({{ i }}u), first_key);
{% endfor %}
}

float largest(vec4 four) {
    return max(max(four.x, four.y), max(four.z, four.w));
}

// Stages the block's weights, and shrinks what earlier blocks gave to match.
void weigh_block() {
    EACH(i, TM) row_shares[ROW(i)][first_run / 4u][first_run % 4u] = largest(scores[i]);
    barrier();
    EACH(i, TM) {
        float peak = peaks[i];
        EACH(run, ACROSS / 4u) peak = max(peak, largest(row_shares[ROW(i)][run]));
        float shrink = weight_of(peaks[i] - peak);
        peaks[i] = peak;
        vec4 weights = weight_of(scores[i] - peak);
        totals[i] = totals[i] * shrink + dot(weights, vec4(1.0));
        EACH(j, RESULT_RUNS) results[i][j] *= shrink;
        keys_or_weights[ROW(i) * WEIGHT_PITCH + first_run] = weights;
    }
}

// It leaves the next block's first step in flight.
void add_values(uint first_key) {
    [[dont_unroll]] for (uint first = 0u; first < BN; first += BV) {
        if (first > 0u) barrier();
        stage_values();
        barrier();
        if (first + BV < BN) fetch_values(first_key + first + BV);
        else fetch_factors(first_key + BN, 0u, DEPTH > BK);
        EACH_STEP(run, BV / 4u) {
            vec4 weights[TM];
            EACH(i, TM) weights[i] = keys_or_weights[ROW(i) * WEIGHT_PITCH + first / 4u + run];
            EACH(key, 4u) EACH(j, RESULT_RUNS) {
                vec4 values = staged_values[(4u * run + key) * VALUE_RUNS + RUN(j)];
                EACH(i, TM) results[i][j] = fma(vec4(weights[i][key]), values, results[i][j]);
            }
        }
    }
}

void store_results() {
    EACH(i, TM) row_shares[ROW(i)][first_run / 4u][first_run % 4u] = totals[i];
    barrier();
    EACH(i, TM) {
        float total = 0.0;
        EACH(run, ACROSS / 4u) total += dot(row_shares[ROW(i)][run], vec4(1.0));
        EACH(j, RESULT_RUNS) store_run(ROW(i), 4u * RUN(j), normalised(results[i][j], total));
    }
}

void main() {
    find_tile(GROUP_INDEX);
    // Neighbouring threads read the same keys and values, which shared memory then serves to both at once.
    uint thread = gl_LocalInvocationIndex;
    first_row = thread / (2u * ACROSS) * 2u + thread % 2u;
    first_run = thread / 2u % ACROSS;
    EACH(i, TM) {
        peaks[i] = {{ "sink_of(head_of(ROW(i)))" if sinks else "NO_PEAK" }};
        totals[i] = {{ "float(first_run == 0u)" if sinks else "0.0" }};
        EACH(j, RESULT_RUNS) results[i][j] = vec4(0.0);
    }
    Keys keys = find_reaches();
    keys.first &= ~3u;
    fetch_factors(keys.first, 0u, true);
    if (DEPTH <= BK) stage_queries();
    [[dont_unroll]] for (uint key = keys.first; key < keys.end; key += BN) {
        score_block(key);
        weigh_block();
        add_values(key);
    }
    store_results();
}
