// A few rows times packed weights, which does little but read those. A workgroup takes ROWS rows and COLUMNS rows of
// weights. Each thread holds a chunk of the former in registers, and multiplies it by that chunk of all the latter.
layout(local_size_x = THREADS) in;

{% include "quantize/codes.glsl" %}
{% set is_gated = attrs.gate != "none" %}

const uint CHUNK = WORDS * 32u / BITS, EIGHTS = CHUNK / 8u;
#define HAS_WHOLE_TURNS (K % (THREADS * CHUNK) == 0u)
// A gated result takes two neighbouring columns, the gate first. A row's last sum is that of its squares.
const uint RESULTS = COLUMNS / {{ 2 if is_gated else 1 }}u, SUMS = COLUMNS + {{ 1 if gain else 0 }}u;
// Zero, though the driver's compiler cannot know it.
#define OPAQUE_ZERO (codes_OFFSET >> 31)

uint top, left;

struct Weights {
    uvec4 words;
    float scale, zero;
};

Weights fetch_weights(uint column, uint k) {
    uint n = left + column / (COLUMNS / RESULTS);
    if (WIDTH % RESULTS != 0u) n = min(n, WIDTH - 1u);
{% if is_gated %}
    n += (column + {{ attrs.gates }}u) % 2u * WIDTH;
{% endif %}
    if (!HAS_WHOLE_TURNS) k = min(k, K - 1u);
    uint place = codes_OFFSET / WORDS + n * (codes_STRIDE0 / WORDS) + k / CHUNK, block = block_at(n, k);
    uvec4 words = {{ "ks_codes_get_quad(place)" if WORDS == 4
        else "ks_codes_get_pair(place).xyxy" if WORDS == 2 else "uvec4(ks_codes_get_word(place))" }};
    return Weights(words, load_scales(block), float(load_zeros(block)));
}

{% for x in [["a", a.type]] | concat(with=[["gain", gain.type]] if gain else []) %}
// Eight elements of the row at `start`, from `k`. They are zeros past K.
void read_eight_{{ x[0] }}(uint start, uint k, out vec4 low, out vec4 high) {
    uint at = {{ x[0] }}_OFFSET + start + (HAS_WHOLE_TURNS ? k : min(k, (K - 1u) & ~7u));
{% if x[1] == "f32" %}
    low = read4_{{ x[0] }}(at);
    high = read4_{{ x[0] }}(K % 8u == 0u || k + 4u < K ? at + 4u : at);
{% else %}
    uvec4 bits = read_bits_{{ x[0] }}(at);
    low = ks_decode4_{{ x[1] }}(bits.xy);
    high = ks_decode4_{{ x[1] }}(bits.zw);
{% endif %}
    if (HAS_WHOLE_TURNS) return;
    low = mix(vec4(0.0), low, lessThan(k + uvec4(0u, 1u, 2u, 3u), uvec4(K)));
    high = mix(vec4(0.0), high, lessThan(k + uvec4(4u, 5u, 6u, 7u), uvec4(K)));
}

{% endfor %}
{# Either defines a `Chunk`, how to `hold` one, and how to `multiply` it by weights. #}
{% if PAIRS %}
{% include "quantize/matvec_halves.glsl" %}
{% else %}
{% include "quantize/matvec_floats.glsl" %}
{% endif %}

// Each thread's share of each sum. TEAM threads add up a line, and the gap puts their lines in different banks.
const uint TEAM = 8u;
shared float shares[ROWS * SUMS][THREADS + TEAM];

void add_share(uint i, uint column, float value, bool is_first) {
    uint thread = gl_LocalInvocationIndex;
    shares[i * SUMS + column][thread] = is_first ? value : shares[i * SUMS + column][thread] + value;
}

Chunk fetch_chunk(uint i, uint k, bool is_first) {
    vec4 fours[2u * EIGHTS], gains[2], squares = vec4(0.0);
{% for low in range(end=WORDS * 8 // BITS, step_by=2) %}
    read_eight_a(min(top + i, M - 1u) * a_STRIDE0, k + {{ 4 * low }}u, fours[{{ low }}], fours[{{ low + 1 }}]);
{% if gain %}
    read_eight_gain(0u, k + {{ 4 * low }}u, gains[0], gains[1]);
{% for four in [low, low + 1] %}
    squares += fours[{{ four }}] * fours[{{ four }}];
    fours[{{ four }}] *= gains[{{ loop.index0 }}];
{% endfor %}
{% endif %}
{% endfor %}
{% if gain %}
    add_share(i, COLUMNS, dot(squares, vec4(1.0)), is_first);
{% endif %}
    return hold(fours);
}

// Weights are fetched AT_ONCE columns ahead. In straight code, a compiler would load each just as it is needed, and
// wait for it; so it must not see that this loop may run only once.
void multiply_columns(uint k, bool is_first) {
{% for c in range(end=AT_ONCE) %}
    Weights next{{ c }} = fetch_weights({{ c }}u, k);
{% endfor %}
{% for i in range(end=ROWS) %}
    Chunk chunk{{ i }} = fetch_chunk({{ i }}u, k, is_first);
{% endfor %}
    uint first = 0u;
    [[dont_unroll]] do {
{% for c in range(end=AT_ONCE) %}
        Weights weights{{ c }} = next{{ c }};
{% endfor %}
        if (first + AT_ONCE < COLUMNS + OPAQUE_ZERO) {
{% for c in range(end=AT_ONCE) %}
            next{{ c }} = fetch_weights(first + AT_ONCE + {{ c }}u, k);
{% endfor %}
        }
{% for c in range(end=AT_ONCE) %}
{% for i in range(end=ROWS) %}
        add_share({{ i }}u, first + {{ c }}u, multiply(chunk{{ i }}, weights{{ c }}), is_first);
{% endfor %}
{% endfor %}
        first += AT_ONCE;
    } while (first < COLUMNS + OPAQUE_ZERO);
}

// Leaves the sum of each line in its first TEAM places.
void add_in_teams() {
    [[dont_unroll]] for (uint place = gl_LocalInvocationIndex; place < ROWS * SUMS * TEAM; place += THREADS) {
        uint line = place / TEAM, member = place % TEAM;
        vec4 sums = vec4(0.0);
        [[unroll]] for (uint at = 0u; at < THREADS; at += 4u * TEAM) {
            [[unroll]] for (uint j = 0u; j < 4u; j++) sums[j] += shares[line][at + j * TEAM + member];
        }
        shares[line][member] = dot(sums, vec4(1.0));
    }
}

float total(uint i, uint column) {
    float sum = 0.0;
    [[unroll]] for (uint member = 0u; member < TEAM; member++) sum += shares[i * SUMS + column][member];
    return sum;
}

float result(uint i, uint place) {
    float unit = {{ "ks_rsqrt(total(i, COLUMNS) / float(K) + " ~ attrs.epsilon ~ ")" if gain else "1.0" }};
{% if is_gated %}
    float gate = unit * total(i, 2u * place), other = unit * total(i, 2u * place + 1u);
    return {{ "gate * ks_sigmoid" if attrs.gate == "silu" else "ks_" ~ attrs.gate }}(gate) * other;
{% else %}
    return unit * total(i, place);
{% endif %}
}

void main() {
    // Workgroups that read the same weights run together.
    uint down = ks_ceil_div(M, ROWS), thread = gl_LocalInvocationIndex;
    top = GROUP_INDEX % down * ROWS;
    left = GROUP_INDEX / down * RESULTS;
    [[dont_unroll]] for (uint start = 0u; start < K; start += THREADS * CHUNK) {
        multiply_columns(start + thread * CHUNK, start == 0u);
    }
    barrier();
    add_in_teams();
    barrier();
    uint i = thread / RESULTS, place = thread % RESULTS;
    if (i < ROWS && top + i < M && left + place < WIDTH) store_y((top + i) * WIDTH + left + place, result(i, place));
}
