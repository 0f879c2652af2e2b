// A matmul of 8-bit matrices less their zero points. Each thread keeps TM rows by TN columns of sums in registers.
//
// Bytes stay packed, four to a word, and unsigned ones are staged less 128. The zero points p and q come in at the end:
//     sum (a - p)(b - q) = sum ab - q sum a - p sum b + K p q
{% if target.has.integer_dot_product %}
#extension GL_EXT_spirv_intrinsics : require
{% endif %}
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}

{% if target.has.integer_dot_product %}
// OpSDot, with the capabilities DotProductInput4x8BitPacked and DotProduct.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(int a, int b, spirv_literal int format);
#define dot_bytes(a, b) signed_dot(a, b, 0)
{% else %}
int dot_bytes(int a, int b) {
    const ivec4 TO_TOP = ivec4(24, 16, 8, 0);
    ivec4 products = (ivec4(a) << TO_TOP >> 24) * (ivec4(b) << TO_TOP >> 24);
    return products.x + products.y + products.z + products.w;
}
{% endif %}

// A row's step is WORDS words, and rows are staged one word further apart, to spread them over the banks.
const uint WORDS = BK / 4u, STAGED_ROW = WORDS + 1u;
// The rows that the workgroup loads at once, and so how many each thread loads of either factor.
const uint SWEEP = THREADS / WORDS, A_LOADS = BM / SWEEP, B_LOADS = BN / SWEEP;
const uint DOWN = BM / TM, ACROSS = BN / TN;
const int A_SHIFT = {{ 128 if a.type == "u8" else 0 }}, B_SHIFT = {{ 128 if b.type == "u8" else 0 }};

// The rows of `a`, then those of `b`.
shared int staged[(BM + BN) * STAGED_ROW];
uint product;

// Four bytes from `k` as they are staged, with zeros from the end of the stretch on.
int as_staged(uint word, int shift, uint k) {
    return int((word ^ uint(shift) * 0x01010101u) & ~0u >> 8u * (4u - min(k_end - k, 4u)));
}

int word_of_a(Row row, uint m, uint k) {
    if (m >= M || k >= k_end) return 0;
    // What no memory holds is the zero point.
    uint at, word = (uint(load_a_zero(product * M + m)) & 0xffu) * 0x01010101u;
{% if not hooks.has_whole_words %}
    [[dont_unroll]] for (int lane = 0; lane < 4; lane++) {
        if (k + lane >= k_end || !find_element(row, k + lane, at)) continue;
        word = bitfieldInsert(word, uint(read_a(at)), 8 * lane, 8);
    }
{% else %}
    if (find_element(row, k, at)) word = ks_a_get_word(at / 4u);
{% endif %}
    return as_staged(word, A_SHIFT, k);
}

int word_of_b(uint n, uint k) {
    return n >= N || k >= k_end ? 0 : as_staged(ks_b_get_word((b_start + n * B_PITCH + k) / 4u), B_SHIFT, k);
}

int sum_of_staged_row(uint row) {
    int sum = 0;
    [[unroll]] for (uint word = 0u; word < WORDS; word++) sum += staged[row * STAGED_ROW + word];
    return sum;
}

void main() {
    find_tile();
    product = y_start / (M * N) % BATCH;
    uint thread = gl_LocalInvocationIndex, own_row = thread / WORDS, own_word = thread % WORDS;
    uint first_row = thread / ACROSS, first_column = thread % ACROSS;

    // `totals` sums the bytes that this thread stages.
    Row rows[A_LOADS];
    int sums[TM][TN], totals[A_LOADS + B_LOADS], words[A_LOADS + B_LOADS];
    [[unroll]] for (uint i = 0u; i < A_LOADS; i++) rows[i] = find_row(a_start, top + own_row + i * SWEEP);
    [[unroll]] for (uint i = 0u; i < A_LOADS + B_LOADS; i++) totals[i] = 0;
    [[unroll]] for (uint i = 0u; i < TM * TN; i++) sums[i / TN][i % TN] = 0;

    for (uint step = k_start; step < k_end; step += BK) {
        uint k = step + 4u * own_word;
        [[unroll]] for (uint i = 0u; i < A_LOADS; i++) words[i] = word_of_a(rows[i], top + own_row + i * SWEEP, k);
        [[unroll]] for (uint i = 0u; i < B_LOADS; i++) words[A_LOADS + i] = word_of_b(left + own_row + i * SWEEP, k);
        [[unroll]] for (uint i = 0u; i < A_LOADS + B_LOADS; i++) {
            staged[(own_row + i * SWEEP) * STAGED_ROW + own_word] = words[i];
            totals[i] += dot_bytes(words[i], 0x01010101);
        }
        barrier();
        STEP_LOOP for (uint word = 0u; word < WORDS; word++) {
            int rights[TN];
            [[unroll]] for (uint j = 0u; j < TN; j++) {
                rights[j] = staged[(BM + first_column + j * ACROSS) * STAGED_ROW + word];
            }
            [[unroll]] for (uint i = 0u; i < TM; i++) {
                int lefts = staged[(first_row + i * DOWN) * STAGED_ROW + word];
                [[unroll]] for (uint j = 0u; j < TN; j++) sums[i][j] += dot_bytes(lefts, rights[j]);
            }
        }
        barrier();
    }

    // Each row's total goes into its spare word.
    [[unroll]] for (uint i = 0u; i < A_LOADS + B_LOADS; i++) {
        staged[(own_row + i * SWEEP) * STAGED_ROW + own_word] = totals[i];
    }
    barrier();
    for (uint row = thread; row < BM + BN; row += THREADS) staged[row * STAGED_ROW + WORDS] = sum_of_staged_row(row);
    barrier();

    [[unroll]] for (uint i = 0u; i < TM * TN; i++) {
        uint row = first_row + i / TN * DOWN, column = first_column + i % TN * ACROSS, m = top + row, n = left + column;
        if (m >= M || n >= N) continue;
        int p = int(load_a_zero(product * M + m)) - A_SHIFT;
        int q = int(load_b_zero(product * N + n)) - B_SHIFT;
        int a_total = staged[row * STAGED_ROW + WORDS], b_total = staged[(BM + column) * STAGED_ROW + WORDS];
        store_y(y_start + m * N + n, sums[i / TN][i % TN] - q * a_total - p * (b_total - int(k_end - k_start) * q));
    }
}
