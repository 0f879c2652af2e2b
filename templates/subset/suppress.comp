// Greedy suppression, a chunk of boxes at each step. A workgroup has one chunk of one row, and writes no other.
// At each step, every chunk that is not settled drops the boxes that those of the last settled chunk suppress, and the
// first of them is then settled. Between steps, `y` tells which boxes are left, and totals[row, chunk] how many were
// kept up to a settled chunk's end.
const uint CHUNK = 256u, THREADS = 128u, EACH = CHUNK / THREADS, WORDS = CHUNK / 32u;
layout(local_size_x = THREADS) in;

shared vec4 held[CHUNK];
shared uint held_count;
// A bit for each box of the chunk.
shared uint left[WORDS];
// rivals[w * CHUNK + k] is word `w` of the bits of the earlier boxes that would suppress box `k`.
shared uint rivals[WORDS * CHUNK];

float threshold;

// The least corner, and then the greatest.
vec4 corners(uint i) {
    vec4 box = load4_boxes(4u * i);
{% if attrs.centred %}
    return vec4(box.xy - 0.5 * box.zw, box.xy + 0.5 * box.zw);
{% else %}
    return vec4(min(box.xy, box.zw), max(box.xy, box.zw));
{% endif %}
}

// Two parts of 12 bits each, so that products of parts are exact.
vec2 split(float value) {
    float high = uintBitsToFloat(floatBitsToUint(value) & 0xFFFFF000u);
    precise float low = value - high;
    return vec2(high, low);
}

// Whether a / b, rounded to nearest, is over the threshold. A device's own division may round otherwise.
bool quotient_exceeds(float a, float b) {
    vec2 t = split(threshold), d = split(b);
    precise float excess = a - t.x * d.x - t.x * d.y - t.y * d.x - t.y * d.y;
    precise float spacing = uintBitsToFloat(floatBitsToUint(threshold) + 1u) - threshold;
    return excess > 0.5 * spacing * b;
}

bool suppresses(vec4 a, vec4 b) {
    precise vec2 sides = min(a.zw, b.zw) - max(a.xy, b.xy);
    if (!(sides.x > 0.0 && sides.y > 0.0)) return false;
    precise float both = sides.x * sides.y;
    precise float either = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - both;
    return quotient_exceeds(both, either);
}

bool is_left(uint k) {
    return (left[k / 32u] >> k % 32u & 1u) != 0u;
}

// Holds the boxes that the settled chunk from `start` kept, in any order.
void hold_kept(uint start) {
    for (uint k = gl_LocalInvocationIndex; k < CHUNK; k += THREADS) {
        if (load_y(start + k) != 0u) held[atomicAdd(held_count, 1u)] = corners(start + k);
    }
}

// Needs the chunk's boxes in `held`.
void find_rivals(uint k) {
    for (uint word = 0u; word <= k / 32u; word++) {
        uint earlier = word < k / 32u ? left[word] : left[word] & (1u << k % 32u) - 1u, found = 0u;
        for (; earlier != 0u; earlier &= earlier - 1u) {
            uint bit = findLSB(earlier);
            if (suppresses(held[32u * word + bit], held[k])) found |= 1u << bit;
        }
        rivals[word * CHUNK + k] = found;
    }
}

// The one serial part. Leaves in `left` the boxes that are kept, and returns the row's new total.
uint choose(uint total, uint most) {
    uint kept[WORDS];
    [[unroll]] for (uint word = 0u; word < WORDS; word++) {
        kept[word] = 0u;
        for (uint waiting = left[word]; waiting != 0u && total < most; waiting &= waiting - 1u) {
            uint bit = findLSB(waiting), beaten_by = 0u;
            [[unroll]] for (uint earlier = 0u; earlier <= word; earlier++) {
                beaten_by |= rivals[earlier * CHUNK + 32u * word + bit] & kept[earlier];
            }
            kept[word] |= uint(beaten_by == 0u) << bit;
            total += uint(beaten_by == 0u);
        }
        left[word] = kept[word];
    }
    return total;
}

void main() {
    uint row = GROUP_INDEX / CHUNKS, chunk = GROUP_INDEX % CHUNKS, thread = gl_LocalInvocationIndex;
    if (row >= y_DIM0 || chunk < STEP) return;
    uint total = STEP > 0u ? load_totals(row * CHUNKS + STEP - 1u) : 0u, most = load_most(0u);
    uint earlier_total = STEP > 1u ? load_totals(row * CHUNKS + STEP - 2u) : 0u;
    bool is_open = total < most, has_news = total > earlier_total, settles = chunk == STEP;
    if (STEP > 0u && !settles && !(is_open && has_news)) return;
    uint start = row * y_DIM1 + chunk * CHUNK, size = min(CHUNK, y_DIM1 - chunk * CHUNK);
    threshold = max(load_overlap(0u), 0.0);

    if (thread < WORDS) left[thread] = 0u;
    if (thread == 0u) held_count = 0u;
    barrier();
    if (is_open && has_news) hold_kept(row * y_DIM1 + (STEP - 1u) * CHUNK);
    barrier();

    vec4 own[EACH];
    [[unroll]] for (uint slot = 0u; slot < EACH; slot++) {
        uint k = slot * THREADS + thread;
        own[slot] = vec4(0.0);
        bool stays = k < size && is_open && (STEP > 0u ? load_y(start + k) != 0u : load_eligible(start + k));
        if (stays) own[slot] = corners(start + k);
        for (uint other = 0u; stays && other < held_count; other++) stays = !suppresses(held[other], own[slot]);
        if (stays) atomicOr(left[k / 32u], 1u << k % 32u);
    }
    barrier();

    if (settles) {
        [[unroll]] for (uint slot = 0u; slot < EACH; slot++) held[slot * THREADS + thread] = own[slot];
        barrier();
        for (uint k = thread; k < size; k += THREADS) {
            if (is_left(k)) find_rivals(k);
        }
        barrier();
        if (thread == 0u) store_totals(row * CHUNKS + chunk, choose(total, most));
        barrier();
    }
    for (uint k = thread; k < size; k += THREADS) store_y(start + k, uint(is_left(k)));
}
