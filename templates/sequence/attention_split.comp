// Attention for a few queries against many keys. Those are cut into PARTS, so that there is work for the whole device,
// and a workgroup takes four rows through one part. A row is a query of a head, and a vec4 has a number for each row.
// A TEAM of threads shares each key, in runs of four channels, so that a subgroup reads neighbouring bytes. Each team
// keeps an online softmax of its own, and the teams meet only at the end.
layout(local_size_x = THREADS) in;

#define EACH(index, count) [[unroll]] for (uint index = 0u; index < (count); index++)
#define ROWS (QUERIES * SHARERS)
{% include "sequence/attention_scores.glsl" %}
{% set appends = new_k is defined %}

const uint TEAMS = THREADS / TEAM, DEPTH_RUNS = DEPTH / 4u, WIDTH_RUNS = WIDTH / 4u;
const uint K_RUNS = ks_ceil_div(DEPTH_RUNS, TEAM), V_RUNS = ks_ceil_div(WIDTH_RUNS, TEAM);
shared vec4 staged_queries[4u * DEPTH_RUNS], shares[max(4u, AT_ONCE) * THREADS], team_peaks[TEAMS], team_totals[TEAMS];

uint thread, team, lane, part, batch, key_head, top;
// Each row sees the keys from `firsts` to before `ends`. This part has those from `first` to before `end`.
uvec4 firsts, ends;
uint first, end;
vec4 queries[4][K_RUNS], results[4][V_RUNS], peaks, totals;

// A thread's runs of AT_ONCE keys and values.
struct Block {
    vec4 keys[AT_ONCE][K_RUNS], values[AT_ONCE][V_RUNS];
};

#define RUN(j) (lane + (j) * TEAM)
#define KEY(start, i) ((start) + (i) * TEAMS + team)
#define HAS_RUN(j, runs) (runs % TEAM == 0u || RUN(j) < runs)

// Rows past the last repeat it.
uint query_of(uint row) {
    return min(top + row, ROWS - 1u) / SHARERS;
}

uint head_of(uint row) {
    return key_head * SHARERS + min(top + row, ROWS - 1u) % SHARERS;
}

// The place of a row among those of `q` and of the mask.
uint line_of(uint row) {
    return (batch * HEADS + head_of(row)) * QUERIES + query_of(row);
}

{% for x in ["k", "v"] %}
uint start_in_{{ x }}(uint key) {
    return {{ x }}_OFFSET + batch * {{ x }}_STRIDE0 + key_head * {{ x }}_STRIDE1 + key * {{ x }}_STRIDE2;
}

{% endfor %}
void find_work() {
{% if shuffles %}
    thread = gl_SubgroupID * (THREADS / gl_NumSubgroups) + gl_SubgroupInvocationID;
{% else %}
    thread = gl_LocalInvocationIndex;
{% endif %}
    team = thread / TEAM;
    lane = thread % TEAM;
    uint tiles = ks_ceil_div(ROWS, 4u), matrix = GROUP_INDEX / (PARTS * tiles);
    top = GROUP_INDEX % tiles * 4u;
    part = GROUP_INDEX / tiles % PARTS;
    batch = matrix / KEY_HEADS;
    key_head = matrix % KEY_HEADS;
}

void find_keys() {
    int length = {{ "load_lengths(batch)" if lengths else "int(KEYS)" }};
    firsts = uvec4(0u);
    ends = uvec4(clamp(length, 0, int(KEYS)));
{% if has_window %}
    ivec4 positions;
    EACH(row, 4u) positions[row] = load_positions(batch * QUERIES + query_of(row));
{% endif %}
{% if attrs.behind >= 0 %}
    firsts = uvec4(max(positions, int(BEHIND))) - BEHIND;
{% endif %}
{% if attrs.ahead >= 0 %}
    ends = min(ends, uvec4(max(positions, -int(AHEAD) - 1)) + AHEAD + 1u);
{% endif %}
    first = min(min(firsts.x, firsts.y), min(firsts.z, firsts.w));
    end = max(max(ends.x, ends.y), max(ends.z, ends.w));
{% if appends %}
    // The last part has just the new key, whose place in the cache no other part reads.
    if (uint(length) > KEYS) report_fault();
    uint newest = uint(clamp(length, 1, int(KEYS))) - 1u;
    if (part == PARTS - 1u) {
        first = newest;
        end = newest + 1u;
        return;
    }
    end = min(end, newest);
{% endif %}
    uint each = ks_ceil_div(max(end, first) - first, {{ "(PARTS - 1u)" if appends else "PARTS" }} * TEAMS) * TEAMS;
    first += part * each;
    end = min(end, first + each);
}

// Keys past the part's last repeat it, since the rest of a cache may hold NaN.
Block fetch(uint start) {
    Block block;
    EACH(i, AT_ONCE) {
        uint key = min(KEY(start, i), end - 1u), k = start_in_k(key), v = start_in_v(key);
        EACH(j, K_RUNS) block.keys[i][j] = HAS_RUN(j, DEPTH_RUNS) ? read4_k(k + 4u * RUN(j)) : vec4(0.0);
        EACH(j, V_RUNS) block.values[i][j] = HAS_RUN(j, WIDTH_RUNS) ? read4_v(v + 4u * RUN(j)) : vec4(0.0);
    }
    return block;
}

{% if appends %}
// The new key and value, which one team writes into the cache.
Block fetch_and_append() {
    Block block;
    uint matrix = batch * KEY_HEADS + key_head;
{% for x in [["k", "keys", "K_RUNS", "DEPTH"], ["v", "values", "V_RUNS", "WIDTH"]] %}
    EACH(j, {{ x[2] }}) {
        vec4 run = HAS_RUN(j, {{ x[3] }}_RUNS) ? load4_new_{{ x[0] }}(matrix * {{ x[3] }} + 4u * RUN(j)) : vec4(0.0);
        EACH(i, AT_ONCE) block.{{ x[1] }}[i][j] = run;
    }
{% endfor %}
    if (top > 0u || team > 0u) return block;
    uint line = matrix * KEYS + first;
    EACH(j, K_RUNS) if (HAS_RUN(j, DEPTH_RUNS)) store4_k(line * DEPTH + 4u * RUN(j), block.keys[0][j]);
    EACH(j, V_RUNS) if (HAS_RUN(j, WIDTH_RUNS)) store4_v(line * WIDTH + 4u * RUN(j), block.values[0][j]);
    return block;
}

{% endif %}
// Each thread's share of its team's products becomes their sum.
void add_across_team(inout vec4 products[AT_ONCE]) {
{% if shuffles %}
    [[unroll]] for (uint other = 1u; other < TEAM; other *= 2u) {
        EACH(i, AT_ONCE) products[i] += subgroupShuffleXor(products[i], other);
    }
{% else %}
    EACH(i, AT_ONCE) shares[i * THREADS + thread] = products[i];
    barrier();
    EACH(i, AT_ONCE) {
        products[i] = vec4(0.0);
        EACH(other, TEAM) products[i] += shares[i * THREADS + team * TEAM + other];
    }
    barrier();
{% endif %}
}

vec4 biased_scores(vec4 products, uint key) {
    vec4 scores;
    EACH(row, 4u) {
{% if mask and mask.class == "float" %}
        float bias = squeezed(load_mask(line_of(row) * KEYS + min(key, end - 1u)));
{% elif mask %}
        float bias = load_mask(line_of(row) * KEYS + min(key, end - 1u)) ? 0.0 : HIDDEN;
{% else %}
        float bias = 0.0;
{% endif %}
        bool is_seen = key >= firsts[row] && key < min(ends[row], end);
        scores[row] = score_of(products[row]) + (is_seen ? bias : HIDDEN);
    }
    return scores;
}

void attend(Block block, uint start) {
    vec4 scores[AT_ONCE], raised = peaks;
{% for i in range(end=AT_ONCE) %}
    scores[{{ i }}] = vec4(0.0);
    EACH(row, 4u) EACH(j, K_RUNS) scores[{{ i }}][row] += dot(queries[row][j], block.keys[{{ i }}][j]);
{% endfor %}
    add_across_team(scores);
{% for i in range(end=AT_ONCE) %}
    scores[{{ i }}] = biased_scores(scores[{{ i }}], KEY(start, {{ i }}u));
    raised = max(raised, scores[{{ i }}]);
{% endfor %}
    vec4 weights = weight_of(peaks - raised);
    peaks = raised;
    totals *= weights;
    EACH(row, 4u) EACH(j, V_RUNS) results[row][j] *= weights[row];
{% for i in range(end=AT_ONCE) %}
    weights = weight_of(scores[{{ i }}] - peaks);
    totals += weights;
    EACH(row, 4u) EACH(j, V_RUNS) results[row][j] += weights[row] * block.values[{{ i }}][j];
{% endfor %}
}

// The place of a row's results for this part. Rows are in the order of `y`.
uint place_of(uint row) {
    return ((batch * QUERIES + query_of(row)) * HEADS + head_of(row)) * PARTS + part;
}

// Brings the teams to one peak, and stores their sums.
void store_part() {
    if (lane == 0u) team_peaks[team] = peaks;
    barrier();
    vec4 highest = peaks;
    EACH(other, TEAMS) highest = max(highest, team_peaks[other]);
    vec4 shrinks = weight_of(peaks - highest);
    if (lane == 0u) team_totals[team] = totals * shrinks;
    // Each of the first four teams adds up one row.
    bool has_row = team < 4u && top + team < ROWS;
{% for j in range(end=(WIDTH // 4) | ceil_div(by=TEAM)) %}
    {% if j > 0 %}
    barrier();
    {% endif %}
    EACH(row, 4u) shares[row * THREADS + thread] = results[row][{{ j }}] * shrinks[row];
    barrier();
    if (has_row && HAS_RUN({{ j }}u, WIDTH_RUNS)) {
        vec4 sum = vec4(0.0);
        EACH(other, TEAMS) sum += shares[team * THREADS + other * TEAM + lane];
        store4_sums(place_of(team) * WIDTH + 4u * RUN({{ j }}u), sum);
    }
{% endfor %}
    if (thread != THREADS - 1u) return;
    vec4 total = vec4(0.0);
    EACH(other, TEAMS) total += team_totals[other];
    EACH(row, 4u) if (top + row < ROWS) store4_weights(4u * place_of(row), vec4(highest[row], total[row], 0.0, 0.0));
}

void main() {
    find_work();
    for (uint run = thread; run < 4u * DEPTH_RUNS; run += THREADS) {
        staged_queries[run] = load4_q(line_of(run / DEPTH_RUNS) * DEPTH + run % DEPTH_RUNS * 4u);
    }
    find_keys();
    Block next;
{% if appends %}
    if (part == PARTS - 1u) next = fetch_and_append();
    else if (first < end) next = fetch(first);
{% else %}
    if (first < end) next = fetch(first);
{% endif %}
    barrier();
    EACH(row, 4u) {
        EACH(j, K_RUNS) queries[row][j] = HAS_RUN(j, DEPTH_RUNS) ? staged_queries[row * DEPTH_RUNS + RUN(j)] : vec4(0.0);
        EACH(j, V_RUNS) results[row][j] = vec4(0.0);
    }
    peaks = vec4(NO_PEAK);
    totals = vec4(0.0);
    // One block is in flight while another is used. That of the last round is never used, but a branch would wait for it.
    [[dont_unroll]] for (uint start = first; start < end; start += AT_ONCE * TEAMS) {
        Block block = next;
        next = fetch(start + AT_ONCE * TEAMS);
        attend(block, start);
    }
    store_part();
}
