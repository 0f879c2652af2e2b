// Attention with an online softmax, on KHR cooperative matrices. Scores never reach memory.
// The workgroup stages SPAN keys and values at a time. Each subgroup takes TILES fragments of FM rows through them,
// BLOCK keys at a time, for one of the SLICES into which the values' channels are cut.
// Where rows are too few to fill the device, DEEP layers of subgroups share them, and each takes one block of a span.
// Tera unrolls the loops over fragments that have long bodies. NVIDIA's compiler may leave such a loop rolled, and it
// then keeps the whole array in memory, at a quarter of the speed.
{% if NV2 %}
#extension GL_NV_cooperative_matrix2 : require
{% endif %}
{% include "matmul/matrices.glsl" %}
layout(local_size_x = THREADS) in;

#define EACH_ELEMENT(index, fragment) [[unroll]] for (int index = 0; index < fragment.length(); index++)

{% set has_edges = true if mask or lengths or has_window else KEYS.multiple_of < SPAN %}
{% include "sequence/attention_rows.glsl" %}
{% include "sequence/attention_strips.glsl" %}
{% include "sequence/attention_staging.glsl" %}

// A row's peak is a score that it has seen, and its weights are relative to that. It is raised only when a weight
// would pass 2^8, which f16 holds with room to spare, so most blocks need no work across lanes.
const float SLACK = 8.0 * UNIT / LOG2_E;

// Each row of `peaks` repeats one number. Each row of `totals` adds up to the sum of its weights so far.
Left queries[TILES][PADDED_DEPTH / FK];
Sums scores[TILES][BLOCK / FN], peaks[TILES], totals[TILES], results[TILES][SLICE_WIDTH / FN];

Sums scores_of(Sums products) {
    EACH_ELEMENT(e, products) products[e] = score_of(products[e]);
    return products;
}

Sums weights_of(Sums differences) {
    EACH_ELEMENT(e, differences) differences[e] = weight_of(differences[e]);
    return differences;
}

Sums larger(Sums a, Sums b) {
    EACH_ELEMENT(e, a) a[e] = max(a[e], b[e]);
    return a;
}

#define LAYER (DEEP == 1u ? 0u : gl_SubgroupID / GROUPS)

uint tile_top(uint tile) {
    return ((gl_SubgroupID - LAYER * GROUPS) * TILES + tile) * FM;
}

const uint Q_PIECES = ks_ceil_div(K_CHUNKS, PIECE_CHUNKS);
uvec4 q_fetched[TILES][Q_PIECES][PIECE_ITERS];

void fetch_queries() {
    EACH(tile, TILES) EACH(iter, PIECE_ITERS) EACH(piece, Q_PIECES) {
        uint start = start_in_q(tile_top(tile) + piece_row(iter));
        uint channel = 8u * (piece * PIECE_CHUNKS + piece_chunk(iter));
        q_fetched[tile][piece][iter] = READ_CHUNK(read_bits_q, start, channel, DEPTH);
    }
}

void load_queries() {
    const uint PER_PIECE = PIECE_CHUNKS * 8u / FK;
    EACH(tile, TILES) EACH(i, PADDED_DEPTH / FK) {
        if (i % PER_PIECE == 0u) {
            strip_barrier();
            EACH(iter, PIECE_ITERS) staged[piece_place(iter)] = q_fetched[tile][i / PER_PIECE][iter];
            strip_barrier();
        }
        coopMatLoad(queries[tile][i], staged, PIECE + i % PER_PIECE * FK / 8u, PIECE_PITCH, BY_ROWS);
    }
}

// `first` counts keys within the span that is staged.
void score_block(uint first) {
    EACH(tile, TILES) EACH(j, BLOCK / FN) scores[tile][j] = Sums(0.0);
    EACH(i, PADDED_DEPTH / FK) EACH(j, BLOCK / FN) {
        Right keys;
        uint at = (first + j * FN) * K_PITCH + i * FK / 8u;
        coopMatLoad(keys, staged, at, K_PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        EACH(tile, TILES) scores[tile][j] = coopMatMulAdd(queries[tile][i], keys, scores[tile][j]);
    }
{% for tile in range(end=TILES) %}{% for j in range(end=BLOCK // FN) %}
    scores[{{ tile }}][{{ j }}] = scores_of(scores[{{ tile }}][{{ j }}]);
{% endfor %}{% endfor %}
}

{% if stages_biases %}
void add_biases(uint first, uint first_key) {
    EACH(j, BLOCK / FN) {
        Sums biases;
        coopMatLoad(biases, staged, BIASES + (first + j * FN) / 4u, 0u, BY_ROWS);
        EACH(tile, TILES) scores[tile][j] += biases;
    }
}
{% else %}
// A lane's part of the mask for one fragment of scores.
#define MaskRuns MaskRun[RUNS]
#define LANE_KEY(first_key, run) ((first_key) + 4u * (LANE_RUN + (run)))

MaskRuns read_mask_runs(uint tile, uint first_key) {
    MaskRuns given;
    EACH(run, RUNS) given[run] = read_mask_run(tile_top(tile) + LANE_ROW, LANE_KEY(first_key, run));
    return given;
}

Sums biases_for(MaskRuns given, uint tile, uint first_key) {
    Runs biases;
    Keys seen = reaches[tile_top(tile) + LANE_ROW].seen;
    EACH(run, RUNS) biases[run] = biases_of(given[run], seen, LANE_KEY(first_key, run));
    return to_fragment(biases);
}

void add_biases(uint first, uint first_key) {
    MaskRuns given[BLOCK / FN];
{% for tile in range(end=TILES) %}
    {% for j in range(end=BLOCK // FN) %}
    given[{{ j }}] = read_mask_runs({{ tile }}u, first_key + {{ j }}u * FN);
    {% endfor %}
    {% for j in range(end=BLOCK // FN) %}
    scores[{{ tile }}][{{ j }}] += biases_for(given[{{ j }}], {{ tile }}u, first_key + {{ j }}u * FN);
    {% endfor %}
{% endfor %}
}
{% endif %}

void raise_peaks() {
    Sums highest[TILES];
    float excess = 0.0;
    EACH(tile, TILES) {
        highest[tile] = peaks[tile];
        EACH(j, BLOCK / FN) highest[tile] = larger(highest[tile], scores[tile][j]);
        Sums rise = highest[tile] - peaks[tile];
        EACH_ELEMENT(e, rise) excess = max(excess, rise[e]);
    }
    Sums shrinks[TILES];
    EACH(tile, TILES) shrinks[tile] = Sums(1.0);
    if (subgroupAny(excess > SLACK)) {
        EACH(tile, TILES) {
            Sums raised = row_maxima(highest[tile]);
            shrinks[tile] = weights_of(peaks[tile] - raised);
            peaks[tile] = raised;
            totals[tile] = totals[tile] * shrinks[tile];
        }
    }
    // Within the branch, this would cost a copy of every result on both ways past it.
    EACH(tile, TILES) EACH(j, SLICE_WIDTH / FN) results[tile][j] = results[tile][j] * shrinks[tile];
}

// The weights of the block's `i`th FK keys.
Left weigh(uint tile, uint i) {
    Sums weights[FK / FN];
    EACH(part, FK / FN) {
        weights[part] = weights_of(scores[tile][i * FK / FN + part] - peaks[tile]);
        totals[tile] += weights[part];
    }
    return to_left(weights);
}

void add_values(uint first, uint i) {
    Left weights[TILES];
{% for tile in range(end=TILES) %}
    weights[{{ tile }}] = weigh({{ tile }}u, i);
{% endfor %}
    EACH(j, SLICE_WIDTH / FN) {
        Right values;
        coopMatLoad(values, staged, VALUES + (first + i * FK) * V_PITCH + j * FN / 8u, V_PITCH, BY_ROWS);
        EACH(tile, TILES) results[tile][j] = coopMatMulAdd(weights[tile], values, results[tile][j]);
    }
}

// The keys that are plain for all of the subgroup's rows.
Keys plain_keys() {
{% if has_window or extents %}
    Keys plain = Keys(0u, key_count);
    EACH(tile, TILES) plain = overlap(plain, reaches[tile_top(tile) + LANE_ROW].plain);
    return Keys(subgroupMax(plain.first), subgroupMin(plain.end));
{% else %}
    return find_reach(0u).plain;
{% endif %}
}

void attend_block(uint first, uint first_key, Keys plain) {
    score_block(first);
{% if mask and not extents %}
    add_biases(first, first_key);
{% elif has_edges %}
    if (first_key < plain.first || first_key + BLOCK > plain.end) add_biases(first, first_key);
{% endif %}
    raise_peaks();
{% for i in range(end=BLOCK // FK) %}
    add_values(first, {{ i }}u);
{% endfor %}
}

// The first span has been fetched. So is one past the last, since a branch around loads would wait for them.
void attend(Keys keys) {
    Keys plain = plain_keys();
    [[dont_unroll]] for (uint span = keys.first; span < keys.end; span += SPAN) {
        barrier();
        stage(span);
        barrier();
{% if has_spans %}
        fetch(span + SPAN);
{% endif %}
{% if DEEP > 1 %}
        if (span + LAYER * BLOCK < keys.end) attend_block(LAYER * BLOCK, span + LAYER * BLOCK, plain);
{% elif KEYS.about > 256 %}
        EACH(block, SPAN / BLOCK) attend_block(block * BLOCK, span + block * BLOCK, plain);
{% else %}
        // Code that runs only a few times is faster short than unrolled.
        [[dont_unroll]] for (uint key = span; key < min(span + SPAN, keys.end); key += BLOCK) {
            attend_block(key - span, key, plain);
        }
{% endif %}
    }
}

{% if DEEP > 1 %}
// The other layers leave their peaks, totals and results where the spans were, and the first takes them in.
const uint SUMS_PITCH = FN / 4u, SUMS_SIZE = FM * SUMS_PITCH, STATE_SIZE = (2u + SLICE_WIDTH / FN) * SUMS_SIZE;
#define STATE(subgroup, fragment) \
    staged, ((subgroup) - GROUPS) * STATE_SIZE + (fragment) * SUMS_SIZE, SUMS_PITCH, BY_ROWS

void leave_state() {
    coopMatStore(peaks[0], STATE(gl_SubgroupID, 0u));
    coopMatStore(totals[0], STATE(gl_SubgroupID, 1u));
    EACH(j, SLICE_WIDTH / FN) coopMatStore(results[0][j], STATE(gl_SubgroupID, 2u + j));
}

void take_in_state(uint subgroup) {
    Sums other;
    coopMatLoad(other, STATE(subgroup, 0u));
    Sums raised = larger(peaks[0], other);
    Sums shrinks = weights_of(peaks[0] - raised), other_shrinks = weights_of(other - raised);
    peaks[0] = raised;
    coopMatLoad(other, STATE(subgroup, 1u));
    totals[0] = totals[0] * shrinks + other * other_shrinks;
    EACH(j, SLICE_WIDTH / FN) {
        coopMatLoad(other, STATE(subgroup, 2u + j));
        results[0][j] = results[0][j] * shrinks + other * other_shrinks;
    }
}

{% endif %}
{% set piece_width = 32 %}
// Stores the channels from `first` that lie in the piece.
void store_piece(uint tile, uint first, float row_totals[PIECE_ITERS]) {
    strip_barrier();
    EACH(iter, PIECE_ITERS) {
        vec4 run = normalised(uintBitsToFloat(staged[piece_place(iter)]), row_totals[iter]);
        uint channel = first + 4u * piece_chunk(iter);
        bool is_ours = SLICE_WIDTH % {{ piece_width }}u == 0u || channel < SLICE_WIDTH;
        if (is_ours) store_run(tile_top(tile) + piece_row(iter), first_channel + channel, run);
    }
    strip_barrier();
}

void store_results() {
    float total, row_totals[PIECE_ITERS];
{% for tile in range(end=TILES) %}
    total = row_sum(totals[{{ tile }}]);
    EACH(iter, PIECE_ITERS) row_totals[iter] = subgroupShuffle(total, piece_row(iter) * ROW_LANES);
{% for channel in range(end=SLICE_WIDTH, step_by=FN) %}
    {% set place = channel % piece_width %}
    coopMatStore(results[{{ tile }}][{{ channel // FN }}], staged, PIECE + {{ place // 4 }}u, PIECE_PITCH, BY_ROWS);
    {% if place + FN == piece_width or loop.last %}
    store_piece({{ tile }}u, {{ channel - place }}u, row_totals);
    {% endif %}
{% endfor %}
{% endfor %}
}

void main() {
    find_tile(GROUP_INDEX / SLICES);
    first_channel = GROUP_INDEX % SLICES * SLICE_WIDTH;
    fetch_queries();
{% if attrs.behind < 0 and not extents %}
    fetch(0u);
    Keys keys = Keys(0u, find_reaches().end);
{% else %}
    Keys keys = find_reaches();
    keys.first = keys.first / BLOCK * BLOCK;
    fetch(keys.first);
{% endif %}
    probe_layouts();
    load_queries();
    EACH(tile, TILES) {
{% if sinks %}
        Runs sinks;
        EACH(run, RUNS) sinks[run] = vec4(sink_of(head_of(tile_top(tile) + LANE_ROW)));
        peaks[tile] = to_fragment(sinks);
        totals[tile] = Sums(LAYER == 0u ? 1.0 / float(FN) : 0.0);
{% else %}
        peaks[tile] = Sums(NO_PEAK);
        totals[tile] = Sums(0.0);
{% endif %}
        EACH(j, SLICE_WIDTH / FN) results[tile][j] = Sums(0.0);
    }
    attend(keys);
    barrier();
{% if DEEP > 1 %}
    if (LAYER > 0u) leave_state();
    barrier();
    if (LAYER == 0u) {
        [[dont_unroll]] for (uint layer = 1u; layer < DEEP; layer++) take_in_state(gl_SubgroupID + layer * GROUPS);
    }
    barrier();
    if (LAYER > 0u) return;
{% endif %}
    store_results();
}
