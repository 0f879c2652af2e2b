// y = x, as matrices of ROWS by COLS, where x's memory runs down the columns.
// A thread turns blocks of four by four in its registers, and a tile of those passes through shared memory, so that
// neighbouring threads both read and write neighbouring elements.
const uint RUNS = TILE / 4u;
layout(local_size_x = RUNS * RUNS) in;
// By row within a block, then by block down, then by block across. The spare run spreads a column over the banks.
shared {{ x.glsl4 }} tile[4][RUNS][RUNS + 1u];

uint matrix;

// A block in each of DEEP tiles down, by its columns. Past an edge its elements repeat others, and are never stored.
{{ x.glsl4 }} columns[DEEP][4];

void load_blocks(uint row, uint col) {
    uvec4 starts = matrix + min(col + uvec4(0u, 1u, 2u, 3u), COLS - 1u);
{% set terms = generated.inputs[0].terms %}
{% if is_aligned and terms | length == 1 and terms[0].read %}
    if (x_OFFSET % 4u == 0u) {
        [[unroll]] for (uint k = 0u; k < 4u * DEEP; k++) {
            columns[k / 4u][k % 4u] = read4_x(ks_x_locate(starts[k % 4u]) + min(row + k / 4u * TILE, ROWS - 4u));
        }
        return;
    }
{% endif %}
    [[unroll]] for (uint k = 0u; k < 4u * DEEP; k++) {
        uvec4 lanes = starts[k % 4u] + min(row + k / 4u * TILE + uvec4(0u, 1u, 2u, 3u), ROWS - 1u) * COLS;
        columns[k / 4u][k % 4u] = {{ x.glsl4 }}(load_x(lanes.x), load_x(lanes.y), load_x(lanes.z), load_x(lanes.w));
    }
}

void store_across(uint row, uint col, {{ x.glsl4 }} run) {
    if (row >= ROWS || col >= COLS) return;
{% if COLS.multiple_of >= 4 %}
    store4_y(matrix + row * COLS + col, run);
{% else %}
    {% for lane in ["x", "y", "z", "w"] %}
    if (col + {{ loop.index0 }}u < COLS) store_y(matrix + row * COLS + col + {{ loop.index0 }}u, run.{{ lane }});
    {% endfor %}
{% endif %}
}

void main() {
    // Tiles that run together form a block rather than a line, so that both sides use the rows of memory that are open.
    const uint BAND = 16u / DEEP;
    uvec2 tiles = ks_ceil_div(uvec2(COLS, ROWS), uvec2(TILE, DEEP * TILE));
    uint place = GROUP_INDEX % (tiles.x * tiles.y), band = place / (BAND * tiles.x) * BAND;
    uint height = min(BAND, tiles.y - band), in_band = place % (BAND * tiles.x);
    uint top = (band + in_band % height) * DEEP * TILE, left = in_band / height * TILE;
    uint near = gl_LocalInvocationIndex % RUNS, far = gl_LocalInvocationIndex / RUNS;
    matrix = GROUP_INDEX / (tiles.x * tiles.y) * ROWS * COLS;

    load_blocks(top + 4u * near, left + 4u * far);
    [[unroll]] for (uint deep = 0u; deep < DEEP; deep++) {
        if (deep > 0u) barrier();
        {% for lane in ["x", "y", "z", "w"] %}
        {% set row = ["columns[deep][" ~ k ~ "]." ~ lane for k in range(end=4)] | join(sep=", ") %}
        tile[{{ loop.index0 }}][near][far] = {{ x.glsl4 }}({{ row }});
        {% endfor %}
        barrier();
        [[unroll]] for (uint k = 0u; k < 4u; k++) {
            store_across(top + deep * TILE + 4u * far + k, left + 4u * near, tile[k][far][near]);
        }
    }
}
