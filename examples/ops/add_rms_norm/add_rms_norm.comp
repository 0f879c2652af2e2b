// RMSNorm of x + residual. A workgroup takes one row of COLS elements.
layout(local_size_x = THREADS) in;

void main() {
    uint row = GROUP_INDEX * COLS;
    float squares = 0.0;
    for (uint col = gl_LocalInvocationIndex; col < COLS; col += THREADS) {
        float value = load_x(row + col) + load_residual(row + col);
        store_sum(row + col, value);
        squares += value * value;
    }
    float scale = ks_rsqrt(group_sum(squares) / float(COLS) + EPS);
    for (uint col = gl_LocalInvocationIndex; col < COLS; col += THREADS) {
        store_y(row + col, (load_x(row + col) + load_residual(row + col)) * scale * load_gain(col));
    }
}
