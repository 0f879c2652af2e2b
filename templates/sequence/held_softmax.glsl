{# The softmax of fused_attention.comp with VK_NV_cooperative_matrix2, whose reductions and conversions keep scores in
   registers. A number for each row is held as a fragment that repeats it. See shared_softmax.glsl. #}
#define ELEMENT const in uint row, const in uint col, const in float value
Sums scores[BLOCK / FN], peaks, totals;

// A finite peak keeps infinity from being taken from itself while a row has seen no key.
void start_softmax() {
    peaks = Sums(uintBitsToFloat(0xff7fffffu));
    totals = Sums(0.0);
}

float bias(ELEMENT, const in uint first_key) {
    uint key = first_key + col, line = (batch * HEADS + head) * QUERIES + min(first_query + row, QUERIES - 1u);
    float added = {{ "load_mask(line * KEYS + (KEYS % BLOCK == 0u ? key : min(key, KEYS - 1u)))" if mask else "0.0" }};
    return KEYS % BLOCK == 0u || key < KEYS ? added : -KS_INFINITY;
}

float larger(const in float a, const in float b) { return max(a, b); }
float at_least(ELEMENT, const in float other) { return max(value, other); }
float power(ELEMENT) { return exp(value); }

void fetch_biases(uint first_key) {
    [[unroll]] for (uint j = 0u; j < BLOCK / FN; j++) coopMatPerElementNV(scores[j], totals, bias, first_key + j * FN);
}

void weigh_block(uint first) {
    Sums highest = peaks;
    [[unroll]] for (uint j = 0u; j < BLOCK / FN; j++) {
        scores[j] = scores[j] + score(first + j * FN) * SCALE;
        coopMatPerElementNV(highest, highest, at_least, scores[j]);
    }
    coopMatReduceNV(highest, highest, gl_CooperativeMatrixReduceRowNV, larger);
    coopMatPerElementNV(shrinks, peaks - highest, power);
    peaks = highest;
    totals = totals * shrinks;
    [[unroll]] for (uint j = 0u; j < BLOCK / FN; j++) {
        coopMatPerElementNV(scores[j], scores[j] - peaks, power);
        totals = totals + scores[j];
        weights[j] = Left(scores[j]);
    }
}

// This thread's part of the sum of its row's weights.
float row_total() {
    coopMatStore(totals, own, own_start, OWN_ROW, BY_ROWS);
    subgroupBarrier();
    vec4 sum = vec4(0.0);
    [[unroll]] for (uint run = 0u; run < FN / 4u; run += SHARERS) sum += uintBitsToFloat(own[own_row + run + sharer]);
    return sum.x + sum.y + sum.z + sum.w;
}
