{# The `main` of a matmul whose factors both pass through shared memory. The including kernel says how to `fetch` and
   `stage` a step, and where a staged fragment lies: `left_at` a row and `right_at` a column, for a k in the step. #}
{% include "matmul/fragments.glsl" %}

// A step is SLICES slices of FK. One slice's fragments load while the one before is multiplied.
const uint SLICES = BK / FK;
Left lefts[2][ROWS];
Right rights[2][COLS];

void load_slice(uint base, uint slice) {
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        coopMatLoad(lefts[slice % 2u][i], staged, base + left_at(part_top + i * FM, slice * FK), A_ROW, BY_ROWS);
    }
    [[unroll]] for (uint j = 0u; j < COLS; j++) {
        coopMatLoad(rights[slice % 2u][j], staged, base + right_at(part_left + j * FN, slice * FK), B_ROW, B_LAYOUT);
    }
}

// The products of a slice's fragments, numbered down the columns.
void multiply_slice(uint slice, uint from, uint to) {
    [[unroll]] for (uint place = from; place < to; place++) {
        uint i = place % ROWS, j = place / ROWS;
        sums[i][j] = coopMatMulAdd(lefts[slice % 2u][i], rights[slice % 2u][j], sums[i][j]);
    }
}

// Where the step that is being multiplied lies in shared memory.
uint base = 0u;

// The products of a step's last slice wait until the next step is being staged, and so hide that. Registers are
// filled again as soon as they are staged if EARLY, and otherwise behind the next fragments' loads.
void multiply_step(uint slot, uint k) {
    const uint ALL = ROWS * COLS;
    uint next = (slot + 1u) % AHEAD;
{% for slice in range(end=BK // FK - 1) %}
    load_slice(base, {{ slice + 1 }}u);
    {% if EARLY == 0 and loop.first %}
    fetch(slot, k + AHEAD * BK);
    {% endif %}
    multiply_slice({{ slice }}u, 0u, ALL);
{% endfor %}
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

{# Tera unrolls the slots. A driver that left their loop rolled would keep the steps in flight in memory. #}
void multiply_all_steps() {
    if (k_start == k_end) return;
    stage(0u, 0u);
    if (EARLY == 1u) fetch(0u, k_start + AHEAD * BK);
    barrier();
    load_slice(0u, 0u);
    [[dont_unroll]] for (uint k = k_start; k < k_end; k += AHEAD * BK) {
        multiply_step(0u, k);
{% if AHEAD == 2 %}
        if (K % (PARTS * AHEAD * BK) == 0u || k + BK < k_end) multiply_step(1u, k + BK);
{% endif %}
    }
}

void main() {
    find_tile();
    find_rows();
    [[unroll]] for (uint slot = 0u; slot < AHEAD; slot++) fetch(slot, k_start + slot * BK);
    start_sums();
    if (PREFETCHES_FIRST == 1u) start_prefetching();
    multiply_all_steps();
    if (PREFETCHES_FIRST == 0u) start_prefetching();
    barrier();
    store_sums();
}
