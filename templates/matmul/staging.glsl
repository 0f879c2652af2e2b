{# Moves a step of BK from both factors to shared memory, by way of registers, so that AHEAD steps are in flight while
   another is multiplied. The including kernel says what moves at once, a `Chunk` of CHUNK elements, how to READ_A and
   READ_B one, and how to `keep` only its first elements. Rows past M or N repeat the last; their sums are dropped. #}
const uint ROW_CHUNKS = BK / CHUNK, B_ROW_CHUNKS = {{ "BK" if attrs.b_transposed else "BN" }} / CHUNK;
const uint A_LOADS = BM * ROW_CHUNKS / THREADS, B_LOADS = BN * ROW_CHUNKS / THREADS;
// A spare chunk in each row spreads a column over the memory banks.
const uint A_ROW = ROW_CHUNKS + 1u, B_ROW = B_ROW_CHUNKS + 1u;
const uint A_SIZE = BM * A_ROW, STAGE_SIZE = A_SIZE + {{ "BN" if attrs.b_transposed else "BK" }} * B_ROW;
shared Chunk staged[SHARED_BYTES / 16u];

// Eight threads store together. In rows of four chunks, they miss one another's banks only if four rows apart.
uint load_row(uint load, uint width) {
    uint row = gl_LocalInvocationIndex / width;
    if (width == 4u && THREADS % 32u == 0u) row = row & ~7u | (row & 1u) << 2 | (row & 7u) >> 1;
    return load * (THREADS / width) + row;
}

#define LOAD_COLUMN(width) (gl_LocalInvocationIndex % (width))

Row a_rows[A_LOADS];
Chunk a_chunks[AHEAD][A_LOADS], b_chunks[AHEAD][B_LOADS];

{% set is_ragged = K.multiple_of < BK %}
void fetch_a(uint slot, uint step_start) {
    uint k = step_start + LOAD_COLUMN(ROW_CHUNKS) * CHUNK, at;
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        bool exists = find_element(a_rows[load], k, at){{ " && k < K" if is_ragged else "" }};
        a_chunks[slot][load] =
            exists ? {{ "keep(READ_A(at), K - k)" if K.multiple_of < 8 else "READ_A(at)" }} : Chunk(0);
    }
}

void fetch_b(uint slot, uint step_start) {
    uint column = LOAD_COLUMN(B_ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        uint row = load_row(load, B_ROW_CHUNKS);
{% if attrs.b_transposed %}
        uint k = step_start + column, at = b_start + min(left + row, N - 1u) * B_PITCH + k;
{% else %}
        uint k = step_start + row, at = b_start + k * B_PITCH + min(left + column, (N - 1u) / CHUNK * CHUNK);
{% endif %}
        {% set chunk = "keep(READ_B(at), K - k)" if attrs.b_transposed and K.multiple_of < 8 else "READ_B(at)" %}
        b_chunks[slot][load] = {{ "k < K ? " ~ chunk ~ " : Chunk(0)" if is_ragged else chunk }};
    }
}

void fetch(uint slot, uint step_start) {
    if (step_start >= k_end) return;
    fetch_a(slot, step_start);
    fetch_b(slot, step_start);
}

void start_fetching() {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        a_rows[load] = find_row(a_start, min(top + load_row(load, ROW_CHUNKS), M - 1u));
    }
    [[unroll]] for (uint slot = 0u; slot < AHEAD; slot++) fetch(slot, k_start + slot * BK);
}

void stage(uint slot, uint base) {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        staged[base + load_row(load, ROW_CHUNKS) * A_ROW + LOAD_COLUMN(ROW_CHUNKS)] = a_chunks[slot][load];
    }
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        uint row = B_STAGED_ROW(load_row(load, B_ROW_CHUNKS));
        staged[base + A_SIZE + row * B_ROW + LOAD_COLUMN(B_ROW_CHUNKS)] = b_chunks[slot][load];
    }
}
