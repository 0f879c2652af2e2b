// y = x, as matrices of ROWS by COLS, where x's memory runs down the columns.
// Tiles pass through shared memory, so that neighbouring threads both read and write neighbouring elements.
const uint TILE = 32u;
layout(local_size_x = 128) in;
shared {{ x.glsl }} tile[TILE][TILE + 1u];

void main() {
    uvec2 tiles = ks_ceil_div(uvec2(COLS, ROWS), TILE);
    uint matrix = GROUP_INDEX / (tiles.x * tiles.y) * ROWS * COLS;
    uint top = GROUP_INDEX / tiles.x % tiles.y * TILE, left = GROUP_INDEX % tiles.x * TILE;
    [[unroll]] for (uint turn = 0u; turn < TILE * TILE / 128u; turn++) {
        uint place = turn * 128u + gl_LocalInvocationIndex, row = place % TILE, col = place / TILE;
        tile[row][col] = load_x(matrix + min(top + row, ROWS - 1u) * COLS + min(left + col, COLS - 1u));
    }
    barrier();
    {% set run = 4 if COLS.multiple_of >= 4 else 1 %}
    [[unroll]] for (uint turn = 0u; turn < TILE * TILE / {{ 128 * run }}u; turn++) {
        uint place = (turn * 128u + gl_LocalInvocationIndex) * {{ run }}u, row = place / TILE, col = place % TILE;
        if (top + row >= ROWS || left + col >= COLS) continue;
        uint i = matrix + (top + row) * COLS + left + col;
        {% if run == 4 %}
        store4_y(i, {{ x.glsl4 }}(tile[row][col], tile[row][col + 1u], tile[row][col + 2u], tile[row][col + 3u]));
        {% else %}
        store_y(i, tile[row][col]);
        {% endif %}
    }
}
