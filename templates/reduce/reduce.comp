// The frame of a kernel that walks the middle axis of x[outer, length, inner], cut into stretches of PART elements.
// A team of TEAM threads takes each stretch, and neighbouring threads take neighbouring elements.
{% set by_rows = x.shape[2] < 8 %}
const uint TEAMS = 128u / TEAM;
// How far apart in the workgroup a team's members are.
const uint PITCH = {{ "1u" if by_rows else "TEAMS" }};
layout(local_size_x = 128) in;

// `stretch` counts through [outer, part, inner], and holds the elements from `start` to `end`.
uint thread, member, stretch, start, end;

uint index_of(uint k) {
    return (stretch / x_DIM2 / PARTS * x_DIM1 + k) * x_DIM2 + stretch % x_DIM2;
}

{% if op == "ks.Scan" %}
{% include "reduce/scan.glsl" %}
{% elif op == "ks.ArgReduce" %}
{% include "reduce/best.glsl" %}
{% else %}
{% include "reduce/total.glsl" %}
{% endif %}

void main() {
    thread = gl_LocalInvocationIndex;
    member = thread / PITCH % TEAM;
    stretch = GROUP_INDEX * TEAMS + thread {{ "/ TEAM" if by_rows else "% TEAMS" }};
    start = stretch / x_DIM2 % PARTS * PART;
    end = stretch < STRETCHES ? min(start + PART, x_DIM1) : 0u;
    work_on_stretch();
}
