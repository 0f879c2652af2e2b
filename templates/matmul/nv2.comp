// A product of f16 matrices with VK_NV_cooperative_matrix2, summed in f32. The driver spreads a tile over the
// workgroup. It also loads a plain product's factors; a convolution's pass through shared memory.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}

#define Left coopmat<float16_t, gl_ScopeWorkgroup, BM, BK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeWorkgroup, BK, BN, gl_MatrixUseB>
#define Sums(type) coopmat<type, gl_ScopeWorkgroup, BM, BN, gl_MatrixUseAccumulator>
Sums(float) sums;

{% if op == "ks.Conv" %}
{% include "matmul/halves.glsl" %}

void multiply(uint base) {
    Left lefts;
    Right rights;
    coopMatLoad(lefts, staged, base, A_ROW, BY_ROWS);
    coopMatLoad(rights, staged, base + A_SIZE, B_ROW, B_LAYOUT);
    sums = coopMatMulAdd(lefts, rights, sums);
}

{% include "matmul/steps.glsl" %}
{% else %}
{% for edge in [["inside", "Undefined"], ["clamped", "Constant"]] %}
{% set mode = "gl_CooperativeMatrixClampMode" ~ edge[1] ~ "NV" %}
// Masking the low bits tells the driver that rows are aligned.
void multiply_{{ edge[0] }}(uint k) {
    tensorLayoutNV<2, {{ mode }}> a_layout = createTensorLayoutNV(2, {{ mode }}), b_layout = a_layout;
    a_layout = setTensorLayoutStrideNV(setTensorLayoutDimensionNV(a_layout, M, K), A_PITCH & ~7u, 1u);
    b_layout = setTensorLayoutStrideNV(
        setTensorLayoutDimensionNV(b_layout, {{ "N, K" if attrs.b_transposed else "K, N" }}), B_PITCH & ~7u, 1u);
    Left lefts;
    Right rights;
    coopMatLoadTensorNV(lefts, a_data, a_start & ~7u, sliceTensorLayoutNV(a_layout, top, BM, k, BK));
{% if attrs.b_transposed %}
    coopMatLoadTensorNV(rights, b_data, b_start & ~7u, sliceTensorLayoutNV(b_layout, left, BN, k, BK),
        createTensorViewNV(2, false, 1, 0));
{% else %}
    coopMatLoadTensorNV(rights, b_data, b_start & ~7u, sliceTensorLayoutNV(b_layout, k, BK, left, BN));
{% endif %}
    sums = coopMatMulAdd(lefts, rights, sums);
}

{% endfor %}
void multiply_all_steps() {
    uint step = k_start / BK, whole_steps = k_end / BK;
    if (k_start == k_end) return;
    if ((M % BM == 0u || top + BM <= M) && (N % BN == 0u || left + BN <= N)) {
        // The driver overlaps loads with products only within straight code.
        [[dont_unroll]] for (; step + UNROLL <= whole_steps; step += UNROLL) {
            [[unroll]] for (uint turn = 0u; turn < UNROLL; turn++) multiply_inside((step + turn) * BK);
        }
        if (K % (PARTS * UNROLL * BK) == 0u) return;
        [[dont_unroll]] for (; step < whole_steps; step++) multiply_inside(step * BK);
        if (K % BK == 0u) return;
    }
    [[dont_unroll]] for (; step * BK < k_end; step++) multiply_clamped(step * BK);
}
{% endif %}

{% set stored = [memory for memory in generated.memories if memory.name == "y"] | first %}
{% if stored.type in ["f16", "f32"] and stored.windows == 1 and N.multiple_of >= 8 %}
float finish(const in uint row, const in uint col, const in float sum) {
    uint m = M % BM == 0u ? top + row : min(top + row, M - 1u), n = N % BN == 0u ? left + col : min(left + col, N - 1u);
{% if stored.is_narrowed %}
    // A sum past the edge is never stored, and as a NaN it cannot seem to overflow.
    bool is_inside = (M % BM == 0u || top + row < M) && (N % BN == 0u || left + col < N);
    return finish_y(y_start + m * N + n, is_inside ? sum : KS_NAN);
{% else %}
    return finish_y(y_start + m * N + n, sum);
{% endif %}
}

void store_sums() {
    coopMatPerElementNV(sums, sums, finish);
    {% set mode = "gl_CooperativeMatrixClampMode"
        ~ ("Undefined" if M % BM == 0 and N % BN == 0 else "Constant") ~ "NV" %}
    tensorLayoutNV<2, {{ mode }}> y_layout = setTensorLayoutDimensionNV(createTensorLayoutNV(2, {{ mode }}), M, N);
    y_layout = sliceTensorLayoutNV(setTensorLayoutStrideNV(y_layout, N & ~7u, 1u), top, BM, left, BN);
    coopMatStoreTensorNV(Sums({{ "float16_t" if stored.type == "f16" else "float" }})(sums),
        y_data, (y_OFFSET + y_start) & ~7u, y_layout);
}
{% else %}
float store(const in uint row, const in uint col, const in float sum) {
    if (top + row < M && left + col < N) store_y(y_start + (top + row) * N + left + col, sum);
    return sum;
}

void store_sums() {
    coopMatPerElementNV(sums, sums, store);
}
{% endif %}

void main() {
    find_tile();
    sums = Sums(float)(0.0);
    multiply_all_steps();
    store_sums();
}
