{# Moves a span of keys and values to shared memory for attention_matrices.comp, by way of registers, so that one span
   is in flight while another is used. Shared memory is counted in chunks of 16 bytes, and a spare one in each row
   spreads a column over the banks. Where all rows add the same biases to their scores, those come along. #}
const uint K_CHUNKS = PADDED_DEPTH / 8u, V_CHUNKS = SLICE_WIDTH / 8u, K_PITCH = K_CHUNKS + 1u, V_PITCH = V_CHUNKS + 1u;
const uint VALUES = SPAN * K_PITCH, BIASES = VALUES + SPAN * V_PITCH;
shared uvec4 staged[STAGED_CHUNKS];

// Before the first span and after the last, each subgroup has a piece of that memory, through which it moves FM rows
// of its queries or results. Neighbouring lanes take neighbouring chunks.
const uint PIECE_CHUNKS = 8u, PIECE_PITCH = PIECE_CHUNKS + 1u, PIECE_ITERS = FM * PIECE_CHUNKS / LANES;
#define PIECE (gl_SubgroupID * FM * PIECE_PITCH)
#define piece_row(iter) (((iter) * LANES + LANE) / PIECE_CHUNKS)
#define piece_chunk(iter) (((iter) * LANES + LANE) % PIECE_CHUNKS)
#define piece_place(iter) (PIECE + piece_row(iter) * PIECE_PITCH + piece_chunk(iter))

{% include "matmul/keep_halves.glsl" %}

// Eight channels of a row that has `count`, with zeros past those.
#define READ_CHUNK(read, start, channel, count) \
    ((channel) >= count ? uvec4(0u) \
        : count % 8u == 0u ? read(start + (channel)) : keep(read(start + (channel)), count - (channel)))

const uint K_LOADS = ks_ceil_div(SPAN * K_CHUNKS, THREADS), V_LOADS = ks_ceil_div(SPAN * V_CHUNKS, THREADS);
uvec4 k_fetched[K_LOADS], v_fetched[V_LOADS];
MaskRun mask_fetched;
uint first_channel;

#define BIAS_RUN (gl_LocalInvocationIndex % (SPAN / 4u))
#define LOAD_PLACE(load) ((load) * THREADS + gl_LocalInvocationIndex % THREADS)

void fetch(uint first_key) {
    EACH(load, K_LOADS) {
        uint start = start_in_k(first_key + LOAD_PLACE(load) / K_CHUNKS);
        k_fetched[load] = READ_CHUNK(read_bits_k, start, LOAD_PLACE(load) % K_CHUNKS * 8u, DEPTH);
    }
    EACH(load, V_LOADS) {
        uint start = start_in_v(first_key + LOAD_PLACE(load) / V_CHUNKS);
        v_fetched[load] = READ_CHUNK(read_bits_v, start, first_channel + LOAD_PLACE(load) % V_CHUNKS * 8u, WIDTH);
    }
{% if stages_biases and has_edges %}
    mask_fetched = read_mask_run(0u, first_key + 4u * BIAS_RUN);
{% endif %}
}

void stage(uint first_key) {
    EACH(load, K_LOADS) {
        uint place = LOAD_PLACE(load);
        if (place < SPAN * K_CHUNKS) staged[place + place / K_CHUNKS] = k_fetched[load];
    }
    EACH(load, V_LOADS) {
        uint place = LOAD_PLACE(load);
        if (place < SPAN * V_CHUNKS) staged[VALUES + place + place / V_CHUNKS] = v_fetched[load];
    }
{% if stages_biases and has_edges %}
    Keys seen = {{ "reaches[0].seen" if extents else "Keys(0u, key_count)" }};
    vec4 biases = biases_of(mask_fetched, seen, first_key + 4u * BIAS_RUN);
    if (gl_LocalInvocationIndex < SPAN / 4u) staged[BIASES + BIAS_RUN] = floatBitsToUint(biases);
{% endif %}
}
