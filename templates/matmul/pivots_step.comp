// Eliminates column STEP of matrices of N by N, with partial pivoting, one row to a workgroup.
// Steps write the two halves of `work` in turn, so that none reads what it writes.
layout(local_size_x = THREADS) in;

{{ y.glsl }} entry(uint matrix, uint row, uint column) {
    uint at = (matrix * N + row) * N + column;
    return STEP == 0u ? load_x(at) : load_work((STEP + 1u) % 2u * x_LEN + at);
}

// The first of the remaining rows with the greatest entry in the column.
uint pivot_row(uint matrix) {
    {{ y.glsl }} greatest = -1.0;
    uint best = N;
    for (uint row = STEP + gl_LocalInvocationIndex; row < N; row += THREADS) {
        {{ y.glsl }} size = abs(entry(matrix, row, STEP));
        if (!ks_isfinite(size)) size = KS_MAX_{{ y.glsl | upper }};
        if (size > greatest) {
            greatest = size;
            best = row;
        }
    }
    bool has_greatest = greatest == group_max(greatest);
    return min(uint(group_min(float(has_greatest ? best : N))), N - 1u);
}

void main() {
    uint matrix = GROUP_INDEX / (N - STEP), row = STEP + GROUP_INDEX % (N - STEP), best = pivot_row(matrix);
    {{ y.glsl }} pivot = entry(matrix, best, STEP);
    if (row == STEP) {
        if (gl_LocalInvocationIndex == 0u) store_y(matrix * N + STEP, best == STEP ? pivot : -pivot);
        return;
    }
    uint from = row == best ? STEP : row, to = STEP % 2u * x_LEN + (matrix * N + row) * N;
    {{ y.glsl }} factor = pivot == 0.0 ? 0.0 : ks_div(entry(matrix, from, STEP), pivot);
    for (uint column = STEP + 1u + gl_LocalInvocationIndex; column < N; column += THREADS) {
        store_work(to + column, entry(matrix, from, column) - factor * entry(matrix, best, column));
    }
}
