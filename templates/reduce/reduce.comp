// The frame of a kernel that folds the middle axis of x[outer, length, inner], cut into stretches of PART elements.
// A team of TEAM threads takes ACROSS neighbouring stretches. One load gives an element of each, or ALONG of one, and
// a thread has DEPTH loads in flight.
{% set four = "4" if ACROSS * ALONG == 4 else "" %}
{% set lanes = [".x", ".y", ".z", ".w"] if four else [""] %}
#define Value {{ x.glsl }}
#define Run {{ x.glsl4 if four else x.glsl }}
const uint TEAMS = THREADS / TEAM, RUN = ACROSS * ALONG;
// How far apart in their line one thread's runs start.
const uint STRIDE = TEAM * ALONG;
// How far apart in the workgroup a team's members are, so that neighbouring threads take neighbouring elements.
const uint PITCH = {{ "1u" if by_rows else "TEAMS" }};
layout(local_size_x = THREADS) in;

{# The hook defines State and these functions, in which `first` is the first element of the stretch:
   `no_state(first)`; `state_of(value, first, i, k)` for x's element `i`, the `k`th of its line;
   `merged(a, b)`; and `finish(stretch, state, first)`, which stores the result. #}
{{ hooks.state }}

Value firsts[ACROSS];
State states[ACROSS];

{% for size in [1, DEPTH] | unique %}
// Takes a batch of {{ size }}, from the `k`th element of the lines that begin at `origin`. Its elements are
// merged with one another first, since the compiler then knows how many each state stands for.
void take{{ size }}(uint origin, uint k) {
    Run runs[{{ size }}];
    [[unroll]] for (uint run = 0u; run < {{ size }}u; run++) {
        runs[run] = load{{ four }}_x(origin + (k + run * STRIDE) * x_DIM2);
    }
    State batch[RUN];
    [[unroll]] for (uint run = 0u; run < {{ size }}u; run++, k += STRIDE) {
        Value values[RUN] = Value[]({{ ["runs[run]" ~ lane for lane in lanes] | join(sep=", ") }});
        [[unroll]] for (uint lane = 0u; lane < RUN; lane++) {
            State next = state_of(values[lane], firsts[lane % ACROSS], origin + k * x_DIM2 + lane, k + lane % ALONG);
            if (run == 0u) batch[lane] = next;
            else batch[lane] = merged(batch[lane], next);
        }
    }
    [[unroll]] for (uint lane = ACROSS; lane < RUN; lane++) batch[0] = merged(batch[0], batch[lane]);
    [[unroll]] for (uint lane = 0u; lane < ACROSS; lane++) states[lane] = merged(states[lane], batch[lane]);
}

{% endfor %}
void fold_stretch(uint origin, uint start, uint end, uint member) {
    Value zero = ks_to_{{ x.type }}(0u);
    Run first = {{ "Run(zero, zero, zero, zero)" if four else "zero" }};
    if (x_DIM1 > 0u) first = load{{ four }}_x(origin + min(start, x_DIM1 - ALONG) * x_DIM2);
{% for own in range(end=ACROSS) %}
    firsts[{{ own }}] = first{{ lanes[own] }};
    states[{{ own }}] = no_state(firsts[{{ own }}]);
{% endfor %}
    uint k = start + member * ALONG;
{% if DEPTH > 1 %}
    [[dont_unroll]] for (; k + (DEPTH - 1u) * STRIDE < end; k += DEPTH * STRIDE) take{{ DEPTH }}(origin, k);
{% endif %}
    [[dont_unroll]] for (; k < end; k += STRIDE) take1(origin, k);
}

{% if TEAM > 1 %}
shared State partials[ACROSS][THREADS];

// Leaves the team's states with its first member.
void fold_team(uint thread, uint member) {
    [[unroll]] for (uint span = TEAM / 2u; span > 0u; span /= 2u) {
        [[unroll]] for (uint lane = 0u; lane < ACROSS; lane++) {
            if (member >= span && member < 2u * span) partials[lane][thread] = states[lane];
        }
        barrier();
        [[unroll]] for (uint lane = 0u; lane < ACROSS; lane++) {
            if (member < span) states[lane] = merged(states[lane], partials[lane][thread + span * PITCH]);
        }
    }
}

{% endif %}
void main() {
    uint thread = gl_LocalInvocationIndex, member = thread / PITCH % TEAM;
    // A stretch counts through [outer, part, inner]. Spare teams repeat the last, since all must reach the barriers.
    uint own = ACROSS * (GROUP_INDEX * TEAMS + thread {{ "/ TEAM" if by_rows else "% TEAMS" }});
    uint stretch = min(own, STRETCHES - ACROSS), start = stretch / x_DIM2 % PARTS * PART;
    uint origin = stretch / x_DIM2 / PARTS * x_DIM1 * x_DIM2 + stretch % x_DIM2;
    fold_stretch(origin, start, min(start + PART, x_DIM1), member);
{% if TEAM > 1 %}
    fold_team(thread, member);
{% endif %}
    if (member != 0u || own >= STRETCHES) return;
    [[unroll]] for (uint lane = 0u; lane < ACROSS; lane++) finish(stretch + lane, states[lane], firsts[lane]);
}
