// A convolution of f16 on KHR cooperative matrices, which stages each pixel once for all the taps along the last axis.
// The result's lines are laid end to end, each with HALO spare places after it. A tap then reads the same staged rows
// as the one before, shifted. A step is CK channels of all those taps, and the spare places' sums are dropped.
{% include "matmul/matrices.glsl" %}
layout(local_size_x = THREADS) in;

{% set last = a.rank - 4 %}
#define WIDTH OUTPUT{{ last }}
#define LINE (WIDTH + HALO)
#define TILED_ROWS (M / WIDTH * LINE)
#define IS_ROW(m) ((m) < TILED_ROWS && (m) % LINE < WIDTH)
#define RESULT_ROW(m) ((m) - (m) / LINE * HALO)

{% include "matmul/tile.glsl" %}
{% include "matmul/halves.glsl" %}

// A spare chunk in each row spreads a column over the memory banks. The filters' rows go tap by tap.
const uint SHIFTS = KERNEL{{ last }}, ROW_CHUNKS = CK / CHUNK, A_ROW = ROW_CHUNKS + 1u, B_ROW = A_ROW;
const uint A_ROWS = BM + HALO, B_ROWS = SHIFTS * BN, A_SIZE = A_ROWS * A_ROW, STAGE_SIZE = A_SIZE + B_ROWS * B_ROW;
const uint A_LOADS = ks_ceil_div(A_ROWS * ROW_CHUNKS, THREADS), B_LOADS = ks_ceil_div(B_ROWS * ROW_CHUNKS, THREADS);

{% include "matmul/loads.glsl" %}

Row a_rows[A_LOADS];
Chunk a_chunks[AHEAD][A_LOADS], b_chunks[AHEAD][B_LOADS];

void find_rows() {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        uint m = min(top + min(load_row(load, ROW_CHUNKS), A_ROWS - 1u), TILED_ROWS - 1u);
        a_rows[load] = find_row(a_start, m / LINE * WIDTH);
        a_rows[load].place[{{ last }}] += m % LINE;
        a_rows[load].at += m % LINE * PITCH{{ last + 1 }};
    }
}

void fetch(uint slot, uint step_start) {
    if (step_start >= k_end) return;
    // The first tap's k. The steps go through the channels, and then through the taps of the other axes.
    uint step = step_start / BK, at;
    uint k = step / (CHANNELS / CK) * SHIFTS * CHANNELS + step % (CHANNELS / CK) * CK + LOAD_COLUMN(ROW_CHUNKS) * CHUNK;
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        a_chunks[slot][load] = find_element(a_rows[load], k, at) ? READ_A(at) : Chunk(0);
    }
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        uint row = min(load_row(load, ROW_CHUNKS), B_ROWS - 1u);
        b_chunks[slot][load] = READ_B(b_start + min(left + row % BN, N - 1u) * B_PITCH + row / BN * CHANNELS + k);
    }
}

void stage(uint slot, uint base) {
    [[unroll]] for (uint load = 0u; load < A_LOADS; load++) {
        if (is_spare(load, ROW_CHUNKS, A_ROWS)) continue;
        staged[base + load_row(load, ROW_CHUNKS) * A_ROW + LOAD_COLUMN(ROW_CHUNKS)] = a_chunks[slot][load];
    }
    [[unroll]] for (uint load = 0u; load < B_LOADS; load++) {
        if (is_spare(load, ROW_CHUNKS, B_ROWS)) continue;
        staged[base + A_SIZE + load_row(load, ROW_CHUNKS) * B_ROW + LOAD_COLUMN(ROW_CHUNKS)] = b_chunks[slot][load];
    }
}

uint left_at(uint row, uint k) {
    return (row + k / CK * DILATION{{ last }}) * A_ROW + k % CK / CHUNK;
}

uint right_at(uint column, uint k) {
    return A_SIZE + (k / CK * BN + column) * B_ROW + k % CK / CHUNK;
}

{% include "matmul/steps.glsl" %}
