{# Moves a step of BK from both factors to shared memory, by way of registers, so that AHEAD steps are in flight while
   another is multiplied. The including kernel says what moves at once, a `Chunk` of CHUNK elements, how to READ_A and
   READ_B one, and how to `keep` only its first elements. Rows past M or N repeat the last; their sums are dropped. #}
const uint ROW_CHUNKS = BK / CHUNK, B_ROW_CHUNKS = {{ "BK" if attrs.b_transposed else "BN" }} / CHUNK;
const uint A_LOADS = BM * ROW_CHUNKS / THREADS, B_LOADS = BN * ROW_CHUNKS / THREADS;
// A spare chunk in each row spreads a column over the memory banks.
const uint A_ROW = ROW_CHUNKS + 1u, B_ROW = B_ROW_CHUNKS + 1u;
const uint A_SIZE = BM * A_ROW, STAGE_SIZE = A_SIZE + {{ "BN" if attrs.b_transposed else "BK" }} * B_ROW;
shared Chunk staged[SHARED_BYTES / 16u];

#define LOAD_ROW(load, width) ((load) * (THREADS / (width)) + gl_LocalInvocationIndex / (width))
#define LOAD_COLUMN(width) (gl_LocalInvocationIndex % (width))

Row a_rows[A_LOADS];
Chunk a_chunks[AHEAD][A_LOADS], b_chunks[AHEAD][B_LOADS];

{% set is_ragged = K.multiple_of < BK %}
void fetch(uint slot, uint step_start) {
    uint k = step_start + LOAD_COLUMN(ROW_CHUNKS) * CHUNK, at;
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        bool exists = find_element(a_rows[load], k, at){{ " && k < K" if is_ragged else "" }};
        a_chunks[slot][load] = exists ? {{ "keep(READ_A(at), K - k)" if K.multiple_of < 8 else "READ_A(at)" }} : Chunk(0);
    }
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
{% if attrs.b_transposed %}
        at = b_start + min(left + LOAD_ROW(load, B_ROW_CHUNKS), N - 1u) * B_PITCH + k;
{% else %}
        k = step_start + LOAD_ROW(load, B_ROW_CHUNKS);
        at = b_start + k * B_PITCH + min(left + LOAD_COLUMN(B_ROW_CHUNKS) * CHUNK, (N - 1u) / CHUNK * CHUNK);
{% endif %}
        {% set chunk = "keep(READ_B(at), K - k)" if attrs.b_transposed and K.multiple_of < 8 else "READ_B(at)" %}
        b_chunks[slot][load] = {{ "k < K ? " ~ chunk ~ " : Chunk(0)" if is_ragged else chunk }};
    }
}

void stage(uint slot, uint base) {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        staged[base + LOAD_ROW(load, ROW_CHUNKS) * A_ROW + LOAD_COLUMN(ROW_CHUNKS)] = a_chunks[slot][load];
    }
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        uint row = B_STAGED_ROW(LOAD_ROW(load, B_ROW_CHUNKS));
        staged[base + A_SIZE + row * B_ROW + LOAD_COLUMN(B_ROW_CHUNKS)] = b_chunks[slot][load];
    }
}

// Adds to the kernel's sums the product of the step that is staged at `base`.
void multiply(uint base);

void multiply_all_steps() {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        a_rows[load] = find_row(a_start, min(top + LOAD_ROW(load, ROW_CHUNKS), M - 1u));
    }
    [[unroll]] for (uint slot = 0u; slot < AHEAD; slot++) {
        if (k_start + slot * BK < k_end) fetch(slot, k_start + slot * BK);
    }
    uint base = 0u;
    [[dont_unroll]] for (uint first = k_start; first < k_end; first += AHEAD * BK) {
        [[unroll]] for (uint slot = 0u; slot < AHEAD; slot++) {
            uint k = first + slot * BK;
            if (slot > 0u && k >= k_end) continue;
            stage(slot, base);
            barrier();
            if (k + AHEAD * BK < k_end) fetch(slot, k + AHEAD * BK);
            multiply(base);
{% if STAGES == 1 %}
            barrier();
{% else %}
            base = STAGE_SIZE - base;
{% endif %}
        }
    }
}
