{# What the kernels of ks.Attention share: which queries a workgroup takes, and which keys each of them sees.
   A row is one query of one head. The heads that share a key head lie in neighbouring rows, so that a workgroup's BM
   rows read its keys and values once for all of them. #}
#define ROWS (QUERIES * SHARERS)
#define EACH(index, count) [[unroll]] for (uint index = 0u; index < (count); index++)

{% include "sequence/attention_scores.glsl" %}

// The keys from `first` to before `end`.
struct Keys {
    uint first, end;
};

// A row sees no key outside `seen`. It sees all of `plain`, and adds nothing to their scores.
struct Reach {
    Keys seen, plain;
};

uint batch, key_head, top, key_count;
shared Reach reaches[REACHES];
shared Keys seen_by_any;

// Rows past the last repeat it.
uint place_of(uint row) {
    return ROWS % BM == 0u ? top + row : min(top + row, ROWS - 1u);
}

uint query_of(uint row) {
    return place_of(row) / SHARERS;
}

uint head_of(uint row) {
    return key_head * SHARERS + place_of(row) % SHARERS;
}

{% for x in ["q", "mask"] if mask else ["q"] %}
uint start_in_{{ x }}(uint row) {
    return {{ x }}_OFFSET + batch * {{ x }}_STRIDE0 + head_of(row) * {{ x }}_STRIDE1 + query_of(row) * {{ x }}_STRIDE2;
}

{% endfor %}
// Keys past the last repeat it, since the rest of a cache may hold NaN.
{% for x in ["k", "v"] %}
uint start_in_{{ x }}(uint key) {
    uint last = max(key_count, 1u) - 1u;
    return {{ x }}_OFFSET + batch * {{ x }}_STRIDE0 + key_head * {{ x }}_STRIDE1 + min(key, last) * {{ x }}_STRIDE2;
}

{% endfor %}
// Later queries see more keys, so their tiles go first and short ones fill the device at the end. That order holds
// within a band of heads, whose keys stay in the cache.
void find_tile(uint index) {
    const uint BAND = 8u;
    uint tiles = ks_ceil_div(ROWS, BM), matrices = BATCH * KEY_HEADS;
    uint band = index / (BAND * tiles) * BAND, place = index % (BAND * tiles);
    uint width = matrices % BAND == 0u ? BAND : min(BAND, matrices - band);
    uint matrix = band + place % width;
    batch = matrix / KEY_HEADS;
    key_head = matrix % KEY_HEADS;
    top = (tiles - 1u - place / width) * BM;
    key_count = {{ "uint(clamp(load_lengths(batch), 0, int(KEYS)))" if lengths else "KEYS" }};
}

Keys overlap(Keys a, Keys b) {
    return Keys(max(a.first, b.first), min(a.end, b.end));
}

Reach find_reach(uint row) {
    Keys seen = Keys(0u, key_count);
{% if has_window %}
    int position = load_positions(batch * QUERIES + query_of(row));
{% endif %}
{% if attrs.behind >= 0 %}
    seen.first = uint(max(position, int(BEHIND))) - BEHIND;
{% endif %}
{% if attrs.ahead >= 0 %}
    seen.end = min(seen.end, uint(max(position, -int(AHEAD) - 1)) + AHEAD + 1u);
{% endif %}
{% if extents %}
    uvec4 extents = uvec4(load4_extents(((batch * HEADS + head_of(row)) * QUERIES + query_of(row)) * 4u));
    seen = overlap(seen, Keys(extents.x, extents.y));
    return Reach(seen, overlap(seen, Keys(extents.z, extents.w)));
{% else %}
    return Reach(seen, {{ "Keys(0u, 0u)" if mask else "seen" }});
{% endif %}
}

// Fills `reaches`, and gives the keys that any row sees. Every thread calls it, and it ends with a barrier.
Keys find_reaches() {
    uint row = gl_LocalInvocationIndex;
    Reach reach = find_reach(row);
    if (row < REACHES) reaches[row] = reach;
{% if has_window or extents %}
    if (row == 0u) seen_by_any = Keys(key_count, 0u);
    barrier();
    if (row < BM && reach.seen.first < reach.seen.end) {
        atomicMin(seen_by_any.first, reach.seen.first);
        atomicMax(seen_by_any.end, reach.seen.end);
    }
    barrier();
    return seen_by_any;
{% else %}
    barrier();
    return reach.seen;
{% endif %}
}

// The mask's elements for a row and four keys, from a multiple of four.
#define MaskRun {{ mask.glsl4 if mask else "bool" }}

MaskRun read_mask_run(uint row, uint first_key) {
    return {{ "read4_mask(start_in_mask(row) + min(first_key, (KEYS - 1u) & ~3u))" if mask else "true" }};
}

// What a row that has `seen` adds to the scores of those keys.
vec4 biases_of(MaskRun given, Keys seen, uint first_key) {
{% if not mask %}
    vec4 biases = vec4(0.0);
{% elif mask.class == "float" %}
    vec4 biases = vec4(squeezed(given.x), squeezed(given.y), squeezed(given.z), squeezed(given.w));
{% else %}
    vec4 biases = mix(vec4(HIDDEN), vec4(0.0), given);
{% endif %}
    uvec4 keys = first_key + uvec4(0u, 1u, 2u, 3u);
    biases = mix(biases, vec4(HIDDEN), lessThan(keys, uvec4(seen.first)));
    return mix(vec4(HIDDEN), biases, lessThan(keys, uvec4(seen.end)));
}

void store_run(uint row, uint channel, vec4 run) {
    bool is_row = ROWS % BM == 0u || top + row < ROWS;
    uint at = ((batch * QUERIES + query_of(row)) * HEADS + head_of(row)) * WIDTH + channel;
{% if WIDTH % 4 == 0 %}
    if (is_row && channel < WIDTH) store4_y(at, run);
{% else %}
    EACH(lane, 4u) {
        if (is_row && channel + lane < WIDTH) store_y(at + lane, run[lane]);
    }
{% endif %}
}
