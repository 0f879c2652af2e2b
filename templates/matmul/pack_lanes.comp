// Puts the right factor in the order of lane_order.glsl. A subgroup takes FN columns by BK, by way of shared memory.
{% include "matmul/matrices.glsl" %}
layout(local_size_x = THREADS) in;

{% include "matmul/lane_order.glsl" %}
{% include "matmul/halves.glsl" %}

const uint batch = 0u;
{% include "matmul/hooks.glsl" %}

const uint CHUNKS = BK / 8u, PITCH = CHUNKS + 1u;
shared uvec4 columns[ACROSS * FN * PITCH];

void main() {
    uint steps = ks_ceil_div(K, BK), step = GROUP_INDEX % steps;
    uint across = GROUP_INDEX / steps * ACROSS + gl_SubgroupID, own = gl_SubgroupID * FN * PITCH;
    [[unroll]] for (uint iter = 0u; iter < FN * CHUNKS / LANES; iter++) {
        uint place = iter * LANES + gl_SubgroupInvocationID;
        uint n = min(across * FN + place / CHUNKS, N - 1u), k = step * BK + place % CHUNKS * 8u;
{% if hooks.right %}
        RightRun run = fetch_right_at(n, k);
        columns[own + place + place / CHUNKS] = DECODE(right_elements, run, k);
{% else %}
        columns[own + place + place / CHUNKS] =
            k < K ? keep(read_bits_b(b_OFFSET + n * b_STRIDE{{ b.rank - 2 }} + k), K - k) : uvec4(0u);
{% endif %}
    }
    barrier();
    [[unroll]] for (uint slice = 0u; slice < BK / FK; slice++) {
        Right right;
        coopMatLoad(right, columns, own + slice * FK / 8u, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        uvec4 chunk = uvec4(0u);
        [[unroll]] for (int e = 0; e < right.length(); e += 2) {
            chunk[e / 2 % 4] = packFloat2x16(f16vec2(right[e], right[e + 1]));
            if (e % 8 == 6 || e + 2 == right.length()) {
                store4_packed(lane_chunk(across * FRAGMENTS_DOWN + step * (BK / FK) + slice, e), chunk);
            }
        }
    }
}
