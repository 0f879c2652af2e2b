{# Which lane holds which element of a fragment is the driver's secret. So work that needs an element's place passes
   through the subgroup's strip: FM rows of shared memory. There ROW_LANES lanes share each row, and each takes RUNS
   runs of four floats. VK_NV_cooperative_matrix2 has shorter ways for some of it. #}
const uint ROW_LANES = LANES / FM, RUNS = FN / 4u / ROW_LANES;
shared uvec4 strips[GROUPS * DEEP * FM * STRIP_PITCH];

#define STRIP (gl_SubgroupID * FM * STRIP_PITCH)
#define LANE_ROW (LANE / ROW_LANES)
#define LANE_RUN (LANE % ROW_LANES * RUNS)
#define LANE_CHUNK (STRIP + LANE_ROW * STRIP_PITCH + LANE_RUN)

// A lane's part of one row of a fragment.
#define Runs vec4[RUNS]

Runs to_runs(Sums fragment) {
    coopMatStore(fragment, strips, STRIP, STRIP_PITCH, BY_ROWS);
    strip_barrier();
    Runs runs;
    EACH(run, RUNS) runs[run] = uintBitsToFloat(strips[LANE_CHUNK + run]);
    strip_barrier();
    return runs;
}

Sums to_fragment(Runs runs) {
    EACH(run, RUNS) strips[LANE_CHUNK + run] = floatBitsToUint(runs[run]);
    strip_barrier();
    Sums fragment;
    coopMatLoad(fragment, strips, STRIP, STRIP_PITCH, BY_ROWS);
    strip_barrier();
    return fragment;
}

{% if NV2 %}
float larger_of(const in float a, const in float b) {
    return max(a, b);
}

{% endif %}
// Each element becomes the largest of its row.
Sums row_maxima(Sums fragment) {
{% if NV2 %}
    coopMatReduceNV(fragment, fragment, gl_CooperativeMatrixReduceRowNV, larger_of);
    return fragment;
{% else %}
    Runs runs = to_runs(fragment);
    vec4 four = runs[0];
    [[unroll]] for (uint run = 1u; run < RUNS; run++) four = max(four, runs[run]);
    float largest = max(max(four.x, four.y), max(four.z, four.w));
    [[unroll]] for (uint other = 1u; other < ROW_LANES; other *= 2u) {
        largest = max(largest, subgroupShuffleXor(largest, other));
    }
    EACH(run, RUNS) runs[run] = vec4(largest);
    return to_fragment(runs);
{% endif %}
}

// The sum of the lane's row.
float row_sum(Sums fragment) {
    Runs runs = to_runs(fragment);
    float sum = 0.0;
    EACH(run, RUNS) sum += dot(runs[run], vec4(1.0));
    [[unroll]] for (uint other = 1u; other < ROW_LANES; other *= 2u) sum += subgroupShuffleXor(sum, other);
    return sum;
}

{% if NV2 %}
void probe_layouts() {}

Left to_left(Sums parts[1]) {
    return Left(parts[0]);
}
{% else %}
Left runs_to_left(Runs parts[FK / FN]) {
    uint row = STRIP + LANE_ROW * STRIP_PITCH;
    EACH(part, FK / FN) EACH(run, RUNS) {
        uint place = part * FN / 4u + LANE_RUN + run;
        uvec2 halves = ks_encode4_f16(parts[part][run]);
        EACH(word, 2u) strips[row + place / 2u][place % 2u * 2u + word] = halves[word];
    }
    strip_barrier();
    Left left;
    coopMatLoad(left, strips, STRIP, STRIP_PITCH, BY_ROWS);
    strip_barrier();
    return left;
}

// Whether each lane holds the same elements of sums as of a left factor.
bool has_like_layouts = false;

// Numbers the elements of both, and compares.
void probe_layouts() {
{% if PROBE and FK == FN %}
    Runs numbers[1];
    EACH(run, RUNS) numbers[0][run] = float(LANE_ROW * FN + 4u * (LANE_RUN + run)) + vec4(0.0, 1.0, 2.0, 3.0);
    Sums sums = to_fragment(numbers[0]);
    Left left = runs_to_left(numbers);
    if (sums.length() != left.length()) return;
    bool is_alike = true;
    EACH_ELEMENT(e, sums) is_alike = is_alike && sums[e] == float(left[e]);
    has_like_layouts = subgroupAll(is_alike);
{% endif %}
}

// The left factor whose columns are those of `parts`, rounded to f16.
Left to_left(Sums parts[FK / FN]) {
    if (has_like_layouts) {
        Sums sums = parts[0];
        Left left = Left(0.0);
        EACH_ELEMENT(e, sums) left[e] = float16_t(sums[e]);
        return left;
    }
    Runs runs[FK / FN];
    EACH(part, FK / FN) runs[part] = to_runs(parts[part]);
    return runs_to_left(runs);
}
{% endif %}
