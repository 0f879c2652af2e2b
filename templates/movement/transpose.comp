// y = x, as matrices of ROWS by COLS, where x's memory runs down the columns.
// Tiles pass through shared memory, so that neighbouring threads both read and write neighbouring elements.
const uint THREADS = 4u * TILE;
layout(local_size_x = THREADS) in;
shared {{ x.glsl }} tile[TILE][TILE + 1u];

uint matrix, top, left;

void load_tile() {
{% set is_memory = generated.inputs[0].terms | length == 1 and generated.inputs[0].terms[0].read %}
{% if is_memory and ROWS.multiple_of >= 4 and [stride for stride in x.strides if stride % 4 != 0] == [1] %}
    // With no arithmetic in the load, four elements down a column can come at once.
    if (x_OFFSET % 4u == 0u) {
        [[unroll]] for (uint turn = 0u; turn < TILE * TILE / (4u * THREADS); turn++) {
            uint place = 4u * (turn * THREADS + gl_LocalInvocationIndex), row = place % TILE, col = place / TILE;
            uint i = matrix + min(top + row, ROWS - 4u) * COLS + min(left + col, COLS - 1u);
            {{ x.glsl4 }} run = read4_x(ks_x_locate(i));
            {% for lane in ["x", "y", "z", "w"] %}
            tile[row + {{ loop.index0 }}u][col] = run.{{ lane }};
            {% endfor %}
        }
        return;
    }
{% endif %}
    [[unroll]] for (uint turn = 0u; turn < TILE * TILE / THREADS; turn++) {
        uint place = turn * THREADS + gl_LocalInvocationIndex, row = place % TILE, col = place / TILE;
        tile[row][col] = load_x(matrix + min(top + row, ROWS - 1u) * COLS + min(left + col, COLS - 1u));
    }
}

void store_tile() {
    {% set run = 4 if COLS.multiple_of >= 4 else 1 %}
    [[unroll]] for (uint turn = 0u; turn < TILE * TILE / ({{ run }}u * THREADS); turn++) {
        uint place = {{ run }}u * (turn * THREADS + gl_LocalInvocationIndex), row = place / TILE, col = place % TILE;
        if (top + row >= ROWS || left + col >= COLS) continue;
        uint i = matrix + (top + row) * COLS + left + col;
        {% if run == 4 %}
        store4_y(i, {{ x.glsl4 }}(tile[row][col], tile[row][col + 1u], tile[row][col + 2u], tile[row][col + 3u]));
        {% else %}
        store_y(i, tile[row][col]);
        {% endif %}
    }
}

void main() {
    uvec2 tiles = ks_ceil_div(uvec2(COLS, ROWS), TILE);
    matrix = GROUP_INDEX / (tiles.x * tiles.y) * ROWS * COLS;
    top = GROUP_INDEX / tiles.x % tiles.y * TILE;
    left = GROUP_INDEX % tiles.x * TILE;
    load_tile();
    barrier();
    store_tile();
}
