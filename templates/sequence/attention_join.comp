// Joins the parts of attention_split.comp. Each has, for each row, its peak, its total weight and its weighted sums.
// A workgroup takes four runs of channels, and each of its threads fetches one part of one, so that all wait at once.
layout(local_size_x = 4u * PARTS) in;

#define EACH_PART [[unroll]] for (uint part = 0u; part < PARTS; part++)
{% include "sequence/attention_scores.glsl" %}

shared vec2 staged_weights[PARTS][4];
shared vec4 staged_sums[PARTS][4];

void main() {
    uint run = gl_LocalInvocationIndex % 4u, own = gl_LocalInvocationIndex / 4u;
    uint i = 16u * GROUP_INDEX + 4u * run, row = min(i, y_LEN - 1u) / WIDTH;
    vec2 weights = load4_weights(4u * (row * PARTS + own)).xy;
    vec4 sums = load4_sums((row * PARTS + own) * WIDTH + i % WIDTH);
    staged_weights[own][run] = weights;
    staged_sums[own][run] = sums;
    barrier();
    if (own > 0u || i >= y_LEN) return;

    float sink = {{ "sink_of(row % HEADS)" if sinks else "NO_PEAK" }}, peak = sink;
    EACH_PART peak = max(peak, staged_weights[part][run].x);
    float total = {{ "weight_of(sink - peak)" if sinks else "0.0" }};
    sums = vec4(0.0);
    EACH_PART {
        float shrink = weight_of(staged_weights[part][run].x - peak);
        total += shrink * staged_weights[part][run].y;
        sums += shrink * staged_sums[part][run];
    }
    store4_y(i, normalised(sums, total));
}
