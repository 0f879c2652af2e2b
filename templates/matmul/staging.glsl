{# staging_left.glsl, and the same for the right factor, which lies behind the left. The including kernel also says how
   to READ_B a chunk, and in which B_STAGED_ROW each row goes. #}
{% include "matmul/staging_left.glsl" %}

const uint B_ROW_CHUNKS = {{ "BK" if hooks.b_transposed else "BN" }} / CHUNK;
const uint B_LOADS = ks_ceil_div(BN * ROW_CHUNKS, THREADS);
const uint B_ROW = B_ROW_CHUNKS + 1u, STAGE_SIZE = A_SIZE + {{ "BN" if hooks.b_transposed else "BK" }} * B_ROW;
#define B_LINE(load) min(left + min(load_row(load, ROW_CHUNKS), BN - 1u), N - 1u)

{% if hooks.right %}
RightRun b_runs[AHEAD][B_LOADS];
uint b_places[AHEAD];

void fetch_b(uint slot, uint step_start) {
    b_places[slot] = step_start + LOAD_COLUMN(ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        b_runs[slot][load] = fetch_right_at(B_LINE(load), b_places[slot]);
    }
}

#define B_CHUNK(slot, load) DECODE(right_elements, b_runs[slot][load], b_places[slot])
{% else %}
Chunk b_chunks[AHEAD][B_LOADS];

void fetch_b(uint slot, uint step_start) {
    uint column = LOAD_COLUMN(B_ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
{% if hooks.b_transposed %}
        uint k = step_start + column, at = b_start + B_LINE(load) * B_PITCH + k;
{% else %}
        uint k = step_start + load_row(load, B_ROW_CHUNKS);
        uint at = b_start + k * B_PITCH + min(left + column, (N - 1u) / CHUNK * CHUNK);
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

void stage(uint slot, uint base) {
    stage_a(slot, base);
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        if (is_spare(load, B_ROW_CHUNKS, {{ "BN" if hooks.b_transposed else "BK" }})) continue;
        uint row = B_STAGED_ROW(load_row(load, B_ROW_CHUNKS));
        staged[base + A_SIZE + row * B_ROW + LOAD_COLUMN(B_ROW_CHUNKS)] = B_CHUNK(slot, load);
    }
}
