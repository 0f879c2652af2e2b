{# staging_left.glsl, and the same for the right factor, which lies behind the left. The including kernel also says how
   to READ_B a chunk, and in which B_STAGED_ROW each row goes. #}
{% include "matmul/staging_left.glsl" %}

const uint B_ROW_CHUNKS = {{ "BK" if hooks.b_transposed else "BN" }} / CHUNK, B_LOADS = BN * ROW_CHUNKS / THREADS;
const uint B_ROW = B_ROW_CHUNKS + 1u, STAGE_SIZE = A_SIZE + {{ "BN" if hooks.b_transposed else "BK" }} * B_ROW;
{% if hooks.right %}
RightRun b_runs[AHEAD][B_LOADS];
uint b_places[AHEAD];

void fetch_b(uint slot, uint step_start) {
    b_places[slot] = step_start + LOAD_COLUMN(ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        b_runs[slot][load] = fetch_right_at(min(left + load_row(load, ROW_CHUNKS), N - 1u), b_places[slot]);
    }
}

#define B_CHUNK(slot, load) DECODE(right_elements, b_runs[slot][load], b_places[slot])
{% else %}
Chunk b_chunks[AHEAD][B_LOADS];

void fetch_b(uint slot, uint step_start) {
    uint column = LOAD_COLUMN(B_ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        uint row = load_row(load, B_ROW_CHUNKS);
{% if hooks.b_transposed %}
        uint k = step_start + column, at = b_start + min(left + row, N - 1u) * B_PITCH + k;
{% else %}
        uint k = step_start + row, at = b_start + k * B_PITCH + min(left + column, (N - 1u) / CHUNK * CHUNK);
{% endif %}
        {% set chunk = "keep(READ_B(at), K - k)" if hooks.b_transposed and K.multiple_of < 8 else "READ_B(at)" %}
        b_chunks[slot][load] = {{ "k < K ? " ~ chunk ~ " : Chunk(0)" if K.multiple_of < BK else chunk }};
    }
}

#define B_CHUNK(slot, load) b_chunks[slot][load]
{% endif %}

void fetch(uint slot, uint step_start) {
{% if hooks.left or hooks.right %}
    // Behind a branch, any arithmetic in a hook's fetch would wait for its loads at once.
    step_start = min(step_start, (K - 1u) / BK * BK);
{% else %}
    if (step_start >= k_end) return;
{% endif %}
    fetch_a(slot, step_start);
    fetch_b(slot, step_start);
}

void start_fetching() {
    find_rows();
    [[unroll]] for (uint slot = 0u; slot < AHEAD; slot++) fetch(slot, k_start + slot * BK);
}

void stage(uint slot, uint base) {
    stage_a(slot, base);
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        uint row = B_STAGED_ROW(load_row(load, B_ROW_CHUNKS));
        staged[base + A_SIZE + row * B_ROW + LOAD_COLUMN(B_ROW_CHUNKS)] = B_CHUNK(slot, load);
    }
}
