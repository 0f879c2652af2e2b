// A matmul of f16 matrices whose right factor streams from its buffer straight to registers, as pack_lanes.comp laid
// it out. That leaves all shared memory to the left factor, and so allows wider tiles than khr.comp has.
{% include "matmul/matrices.glsl" %}
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/hooks.glsl" %}
{% include "matmul/halves.glsl" %}
{% include "matmul/staging_left.glsl" %}
{% include "matmul/fragments.glsl" %}
{% include "matmul/lane_order.glsl" %}

// A step is SLICES slices of FK, and each slice of the right factor is fetched a whole step ahead.
const uint SLICES = BK / FK;
Right rights[SLICES][COLS];

// Past the end of K, it reads what follows, which is never used.
void fetch_rights(uint step_start, uint slice) {
    [[unroll]] for (uint j = 0u; j < COLS; j++) {
        uint fragment = ((left + part_left) / FN + j) * FRAGMENTS_DOWN + step_start / FK + slice;
        Right right = Right(0.0);
        [[unroll]] for (int e = 0; e < right.length(); e += 2) {
            f16vec2 pair = unpackFloat2x16(load4_packed(lane_chunk(fragment, e))[e / 2 % 4]);
            right[e] = pair.x;
            right[e + 1] = pair.y;
        }
        rights[slice][j] = right;
    }
}

Left load_lefts(uint base, uint slice, uint i) {
    Left lefts;
    coopMatLoad(lefts, staged, base + (part_top + i * FM) * A_ROW + slice * FK / CHUNK, A_ROW, BY_ROWS);
    return lefts;
}

void multiply_row(Left lefts, uint slice, uint i) {
    [[unroll]] for (uint j = 0u; j < COLS; j++) {
        sums[i][j] = coopMatMulAdd(lefts, rights[slice][j], sums[i][j]);
    }
}

// The products of a step's last LATE rows of fragments follow its barrier, and so hide the loads of the next step's
// first LATE rows.
Left first_lefts[LATE], last_lefts[LATE];

void multiply_slice(uint base, uint slice) {
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        bool is_late = slice == SLICES - 1u && i >= ROWS - LATE;
        if (is_late) last_lefts[(i - (ROWS - LATE)) % LATE] = load_lefts(base, slice, i);
        else if (slice == 0u && i < LATE) multiply_row(first_lefts[i % LATE], slice, i);
        else multiply_row(load_lefts(base, slice, i), slice, i);
    }
}

void main() {
    find_tile();
    start_sums();
    find_rows();
    fetch_a(0u, 0u);
    [[unroll]] for (uint slice = 0u; slice < SLICES; slice++) fetch_rights(0u, slice);
    stage_a(0u, 0u);
    barrier();
    [[unroll]] for (uint i = 0u; i < LATE; i++) first_lefts[i] = load_lefts(0u, 0u, i);

    uint base = 0u, last_step = (K - 1u) / BK * BK;
    [[dont_unroll]] for (uint k = 0u; k < K; k += BK) {
        fetch_a(0u, min(k + BK, last_step));
{% for slice in range(end=BK // FK - 1) %}
        multiply_slice(base, {{ slice }}u);
        fetch_rights(k + BK, {{ slice }}u);
{% endfor %}
        stage_a(0u, A_SIZE - base);
        multiply_slice(base, SLICES - 1u);
        base = A_SIZE - base;
        barrier();
        [[unroll]] for (uint i = 0u; i < LATE; i++) first_lefts[i] = load_lefts(base, 0u, i);
        [[unroll]] for (uint i = 0u; i < LATE; i++) multiply_row(last_lefts[i], SLICES - 1u, ROWS - LATE + i);
        fetch_rights(k + BK, SLICES - 1u);
    }
    start_prefetching();
    barrier();
    store_sums();
}
