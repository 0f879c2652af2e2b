// A convolution in which each of FILTERS filters sees one channel, and PER_CHANNEL filters see each.
// A thread takes RUN filters at PIXELS neighbouring pixels, whose windows share their weights and many of their loads.
layout(local_size_x = 128) in;
{% include "window/geometry.glsl" %}

{% set four = "4" if RUN == 4 else "" %}
{% set last = (KERNEL | length) - 1 %}
#define Run {{ y.glsl4 if four else y.glsl }}
#define ZERO {{ "Run(0.0)" if four else "ks_to_" ~ y.type ~ "(0)" }}

void main() {
    uint width = OUTPUT{{ last }}, strips = ks_ceil_div(width, PIXELS);
    uint which = THREAD_INDEX % (FILTERS / RUN) * RUN, strip = THREAD_INDEX / (FILTERS / RUN);
    uint left = strip % strips * PIXELS, pixel = strip / strips * width + left;
    if (pixel >= y_LEN / FILTERS) return;

    Spot corner = window_corner(pixel);
    corner.at += which / PER_CHANNEL;
    Run sums[PIXELS];
    [[unroll]] for (uint next = 0u; next < PIXELS; next++) sums[next] = ZERO;
    {{ "[[unroll]] " if (KERNEL | product) <= 49 else "" }}for (uint number = 0u; number < TAPS; number++) {
        Run weight = load{{ four }}_w(number * FILTERS + which);
        Spot tap = window_tap(number);
        [[unroll]] for (uint next = 0u; next < PIXELS; next++) {
            // A load that no branch guards can be in flight with the others.
            bool counts = is_inside(corner, tap);
            Run value = load{{ four }}_x(counts ? corner.at + tap.at : 0u);
            if (counts) sums[next] = {{ "sums[next] + value * weight"
                if x.class == "float" else "ks_add(sums[next], ks_mul(value, weight))" }};
            tap.place[{{ last }}] += STRIDE{{ last }};
            tap.at += STRIDE{{ last }} * PITCH{{ last + 1 }};
        }
    }
    [[unroll]] for (uint next = 0u; next < PIXELS; next++) {
        if (left + next < width) store{{ four }}_y((pixel + next) * FILTERS + which, sums[next]);
    }
}
