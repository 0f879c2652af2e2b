// A matmul of f16 matrices with VK_KHR_cooperative_matrix, summed in f32.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/hooks.glsl" %}
{% include "matmul/halves.glsl" %}
{% include "matmul/staging.glsl" %}
{% include "matmul/fragments.glsl" %}

// A step is SLICES slices of FK. One slice's fragments load while the one before is multiplied.
const uint SLICES = BK / FK;
Fragment(float16_t, FM, FK, A) lefts[2][ROWS];
Fragment(float16_t, FK, FN, B) rights[2][COLS];

void load_slice(uint base, uint slice) {
    uint k = slice * FK;
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        coopMatLoad(lefts[slice % 2u][i], staged, base + (part_top + i * FM) * A_ROW + k / CHUNK, A_ROW, BY_ROWS);
    }
    [[unroll]] for (uint j = 0u; j < COLS; j++) {
        uint n = part_left + j * FN,
            at = {{ "n * B_ROW + k / CHUNK" if hooks.b_transposed else "k * B_ROW + n / CHUNK" }};
        coopMatLoad(rights[slice % 2u][j], staged, base + A_SIZE + at, B_ROW, B_LAYOUT);
    }
}

// The products of a slice's fragments, numbered down the columns.
void multiply_slice(uint slice, uint from, uint to) {
    [[unroll]] for (uint place = from; place < to; place++) {
        uint i = place % ROWS, j = place / ROWS;
        sums[i][j] = coopMatMulAdd(lefts[slice % 2u][i], rights[slice % 2u][j], sums[i][j]);
    }
}

// The products of a step's last slice wait until the next step is being staged, and so hide that. Registers are
// filled again as soon as they are staged if EARLY, and otherwise behind the next fragments' loads.
void multiply_all_steps() {
    const uint ALL = ROWS * COLS;
    start_fetching();
    if (k_start == k_end) return;
    stage(0u, 0u);
    if (EARLY == 1u) fetch(0u, k_start + AHEAD * BK);
    barrier();
    load_slice(0u, 0u);
    uint base = 0u;
    [[dont_unroll]] for (uint first = k_start; first < k_end; first += AHEAD * BK) {
        [[unroll]] for (uint slot = 0u; slot < AHEAD; slot++) {
            uint k = first + slot * BK, next = (slot + 1u) % AHEAD;
            if (slot > 0u && K % (PARTS * AHEAD * BK) != 0u && k >= k_end) continue;
            [[unroll]] for (uint slice = 0u; slice + 1u < SLICES; slice++) {
                load_slice(base, slice + 1u);
                if (EARLY == 0u && slice == 0u) fetch(slot, k + AHEAD * BK);
                multiply_slice(slice, 0u, ALL);
            }
{% if STAGES == 1 %}
            barrier();
{% else %}
            base = STAGE_SIZE - base;
{% endif %}
            stage(next, base);
            multiply_slice(SLICES - 1u, 0u, ALL / 2u);
            if (EARLY == 1u) fetch(next, k + (AHEAD + 1u) * BK);
            barrier();
            load_slice(base, 0u);
            multiply_slice(SLICES - 1u, ALL / 2u, ALL);
        }
    }
}

void main() {
    find_tile();
    start_sums();
    multiply_all_steps();
    barrier();
    STORE_BY(store_sums);
}
