// A matmul of float matrices on any device. Each thread keeps TM rows by TN columns of sums in registers.
layout(local_size_x = THREADS) in;

{% include "matmul/tile.glsl" %}
{% include "matmul/runs.glsl" %}
{% include "matmul/hooks.glsl" %}

#define Chunk vec4
#define READ_A read4_a
#define READ_B read4_b
#define DECODE(elements, run, k) elements(run, k)
{% if hooks.b_transposed %}
// A thread's four columns are staged far apart, so that neighbouring threads read neighbouring rows.
#define B_STAGED_ROW(n) ((n) % 4u * (BN / 4u) + (n) / 4u)
{% else %}
#define B_STAGED_ROW(k) (k)
{% endif %}
const uint CHUNK = 4u;

Chunk keep(Chunk chunk, uint count) {
    return mix(vec4(0.0), chunk, lessThan(uvec4(0u, 1u, 2u, 3u), uvec4(count)));
}

{% include "matmul/staging.glsl" %}

// A thread's rows are DOWN apart, and its runs of four columns ACROSS apart.
const uint DOWN = BM / TM, ACROSS = BN / TN, RUNS = TN / 4u;
vec4 sums[TM][RUNS];
uint first_row, first_run;

void multiply(uint base) {
    STEP_LOOP for (uint chunk = 0u; chunk < ROW_CHUNKS; chunk++) {
        // By k, then by column.
        mat4 rights[RUNS];
        [[unroll]] for (uint j = 0u; j < RUNS; j++) {
            uint run = first_run + j * ACROSS;
            [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
                rights[j][lane] = staged[base + A_SIZE + {{ "(lane * (BN / 4u) + run) * B_ROW + chunk"
                    if hooks.b_transposed else "(4u * chunk + lane) * B_ROW + run" }}];
            }
{% if hooks.b_transposed %}
            rights[j] = transpose(rights[j]);
{% endif %}
        }
        [[unroll]] for (uint i = 0u; i < TM; i++) {
            vec4 lefts = staged[base + (first_row + i * DOWN) * A_ROW + chunk];
            [[unroll]] for (uint k = 0u; k < 4u; k++) {
                [[unroll]] for (uint j = 0u; j < RUNS; j++) sums[i][j] = fma(vec4(lefts[k]), rights[j][k], sums[i][j]);
            }
        }
    }
}

void multiply_all_steps() {
    find_rows();
    fetch(0u, k_start);
    uint base = 0u;
    [[dont_unroll]] for (uint k = k_start; k < k_end; k += BK) {
        stage(0u, base);
        barrier();
        fetch(0u, k + BK);
        multiply(base);
{% if STAGES == 1 %}
        barrier();
{% else %}
        base = STAGE_SIZE - base;
{% endif %}
    }
}

void store_sums() {
    [[unroll]] for (uint j = 0u; j < RUNS; j++) {
        uint m = top + first_row, n = left + 4u * (first_run + j * ACROSS);
        Prefetched prefetched[TM];
        [[unroll]] for (uint i = 0u; i < TM; i++) prefetched[i] = prefetch_run(m + i * DOWN, n);
        [[unroll]] for (uint i = 0u; i < TM; i++) store_run(m + i * DOWN, n, sums[i][j], prefetched[i]);
    }
}

void main() {
    find_tile();
    // Threads go in blocks of up to eight across, so that a subgroup reads few distinct chunks of either factor; and
    // with ZIGZAG in pairs down, since NVIDIA's shared memory serves twice as many threads if neighbours read alike.
    const uint BLOCK = min(ACROSS, 8u), PAIR = ZIGZAG + 1u;
    uint thread = gl_LocalInvocationIndex;
    first_row = (thread / (BLOCK * PAIR) * PAIR + thread % PAIR) % DOWN;
    first_run = thread / (BLOCK * DOWN) * BLOCK + thread / PAIR % BLOCK;
    [[unroll]] for (uint i = 0u; i < TM; i++) {
        [[unroll]] for (uint j = 0u; j < RUNS; j++) sums[i][j] = vec4(0.0);
    }
    multiply_all_steps();
{% if M.about >= 8 * BM %}
    // A compiler moves each load behind its run's test for the edge, so inner tiles get a copy without tests.
    if (IS_ROW(top + BM - 1u) && IS_COLUMN(left + BN - 1u)) {
        is_inner_tile = true;
        store_sums();
        return;
    }
{% endif %}
    store_sums();
}
