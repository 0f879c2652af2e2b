// A matmul of f16 matrices whose factors go from their buffers straight to registers, with no barrier until the end.
// Subgroups form a grid of DOWN by ACROSS over the tile, in DEEP layers that take the steps of K in turn. So a small
// tile has many loads in flight, which is what counts when each unit has only one tile.
{% include "matmul/matrices.glsl" %}
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/halves.glsl" %}
{% include "matmul/layers.glsl" %}
{% include "matmul/quads.glsl" %}

Row a_rows[ROWS][SWEEPS];
uint b_rows[COLS][SWEEPS];
Chunk a_chunks[2][ROWS][SWEEPS], b_chunks[2][COLS][SWEEPS];

// Lines past an edge repeat the last; their sums are dropped.
void find_lines() {
    EACH(i, ROWS) EACH(sweep, SWEEPS) {
        a_rows[i][sweep] = find_row(a_start, min(top + part_top + i * FM + sweep * QUADS + QUAD, M - 1u));
    }
    EACH(j, COLS) EACH(sweep, SWEEPS) {
        uint n = left + part_left + j * FN + sweep * QUADS + QUAD;
        b_rows[j][sweep] = b_start + (IS_COLUMN(n) ? n : N - 1u) * B_PITCH;
    }
}

#define IS_TERM(k) {{ "(k < K)" if K.multiple_of < BK // DEEP else "true" }}
#define TERMS(chunk, k) {{ "keep(chunk, K - k)" if K.multiple_of < 8 else "chunk" }}

// In a step, a lane reads two chunks of each line. They are neighbours, so that with the first a quad asks for a whole
// cache line.
void fetch_chunk(uint slot, uint step_start, uint chunk) {
    uint k = step_start + CHUNK * (2u * QUAD_LANE + chunk);
    EACH(j, COLS) EACH(sweep, SWEEPS) {
        b_chunks[slot][j][sweep] = IS_TERM(k) ? TERMS(READ_B(b_rows[j][sweep] + k), k) : Chunk(0);
    }
    EACH(i, ROWS) EACH(sweep, SWEEPS) {
        uint at;
        bool exists = find_element(a_rows[i][sweep], k, at) && IS_TERM(k);
        a_chunks[slot][i][sweep] = exists ? TERMS(READ_A(at), k) : Chunk(0);
    }
}

void multiply_chunk(uint slot, bool in_place) {
    Right rights[COLS][SLICES];
    Left lefts[SLICES];
{% for j in range(end=BN // ACROSS // FN) %}
    rights[{{ j }}] = to_rights(b_chunks[slot][{{ j }}], in_place);
{% endfor %}
{% for i in range(end=BM // DOWN // FM) %}
    lefts = to_lefts(a_chunks[slot][{{ i }}], in_place);
    EACH(slice, SLICES) EACH(j, COLS) {
        sums[{{ i }}][j] = coopMatMulAdd(lefts[slice], rights[j][slice], sums[{{ i }}][j]);
    }
{% endfor %}
}

// While one subgroup waits for its loads, the others multiply.
#define EACH_STEP(k) [[dont_unroll]] for (uint k = layer * (BK / DEEP); k < K; k += BK)

void multiply_in_place() {
    EACH_STEP(k) {
        fetch_chunk(0u, k, 0u);
        fetch_chunk(1u, k, 1u);
        multiply_chunk(0u, true);
        multiply_chunk(1u, true);
    }
}

// This is short, since a kernel that never runs it must still compile it.
void multiply_through_strips() {
    EACH_STEP(k) [[dont_unroll]] for (uint chunk = 0u; chunk < 2u; chunk++) {
        fetch_chunk(0u, k, chunk);
        multiply_chunk(0u, false);
    }
}

void main() {
    find_tile();
    start_sums();
    find_lines();
    if (PREFETCHES_FIRST == 1u) start_prefetching();
{% if may_hold_lines %}
    if (quads_hold_lines()) multiply_in_place();
    else multiply_through_strips();
{% else %}
    multiply_through_strips();
{% endif %}
    if (PREFETCHES_FIRST == 0u) start_prefetching();
    store_sums();
}
