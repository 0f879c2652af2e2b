{# Moves a step of BK from the left factor to shared memory, by way of registers, so that AHEAD steps are in flight
   while another is multiplied. The including kernel says what moves at once, a `Chunk` of CHUNK elements, how to READ_A
   one or DECODE it from a hook's run, and how to `keep` only its first elements. Rows past M repeat the last; their
   sums are dropped. #}
const uint ROW_CHUNKS = BK / CHUNK, A_LOADS = ks_ceil_div(BM * ROW_CHUNKS, THREADS);
// A spare chunk in each row spreads a column over the memory banks.
const uint A_ROW = ROW_CHUNKS + 1u, A_SIZE = BM * A_ROW;

{% include "matmul/loads.glsl" %}

#define A_LINE(load) min(top + min(load_row(load, ROW_CHUNKS), BM - 1u), M - 1u)

{% if hooks.left %}
// Runs stay as they were fetched until they are staged, so that nothing waits for them sooner.
LeftRun a_runs[AHEAD][A_LOADS];
uint a_places[AHEAD];

void find_rows() {}

void fetch_a(uint slot, uint step_start) {
    a_places[slot] = step_start + LOAD_COLUMN(ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        a_runs[slot][load] = fetch_left_at(A_LINE(load), a_places[slot]);
    }
}

#define A_CHUNK(slot, load) DECODE(left_elements, a_runs[slot][load], a_places[slot])
{% else %}
Row a_rows[A_LOADS];
Chunk a_chunks[AHEAD][A_LOADS];

void find_rows() {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        a_rows[load] = find_row(a_start, A_LINE(load));
    }
}

void fetch_a(uint slot, uint step_start) {
    uint k = step_start + LOAD_COLUMN(ROW_CHUNKS) * CHUNK, at;
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        bool exists = find_element(a_rows[load], k, at){{ " && k < K" if K.multiple_of < BK else "" }};
        a_chunks[slot][load] =
            exists ? {{ "keep(READ_A(at), K - k)" if K.multiple_of < 8 else "READ_A(at)" }} : Chunk(0);
    }
}

#define A_CHUNK(slot, load) a_chunks[slot][load]
{% endif %}

void stage_a(uint slot, uint base) {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        if (is_spare(load, ROW_CHUNKS, BM)) continue;
        staged[base + load_row(load, ROW_CHUNKS) * A_ROW + LOAD_COLUMN(ROW_CHUNKS)] = A_CHUNK(slot, load);
    }
}
