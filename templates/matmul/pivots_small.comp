// Gaussian elimination with partial pivoting, one matrix of N by N to a thread.
layout(local_size_x = 64) in;

void main() {
    uint matrix = THREAD_INDEX;
    if (matrix >= y_DIM0) return;
    {{ y.glsl }} a[{{ N.max }}][{{ N.max }}];
    for (uint at = 0u; at < N * N; at++) a[at / N][at % N] = load_x(matrix * N * N + at);
    for (uint done = 0u; done < N; done++) {
        uint best = done;
        for (uint row = done + 1u; row < N; row++) {
            if (abs(a[row][done]) > abs(a[best][done]) || ks_isnan(a[row][done])) best = row;
        }
        {{ y.glsl }} lead[{{ N.max }}] = a[best];
        a[best] = a[done];
        store_y(matrix * N + done, best == done ? lead[done] : -lead[done]);
        for (uint row = done + 1u; row < N; row++) {
            {{ y.glsl }} factor = lead[done] == 0.0 ? 0.0 : ks_div(a[row][done], lead[done]);
            for (uint column = done + 1u; column < N; column++) a[row][column] -= factor * lead[column];
        }
    }
}
