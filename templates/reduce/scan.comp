// Running totals along the middle axis of x[outer, length, inner], cut into stretches of PART elements.
// A team of TEAM threads takes each stretch, TEAM elements at a time.
#define Value {{ x.glsl }}
const uint TEAMS = 128u / TEAM;
// How far apart in the workgroup a team's members are, so that neighbouring threads take neighbouring elements.
const uint PITCH = {{ "1u" if by_rows else "TEAMS" }};
layout(local_size_x = 128) in;

{% include "reduce/combine.glsl" %}

shared Value partials[128];

void main() {
    uint thread = gl_LocalInvocationIndex, member = thread / PITCH % TEAM;
    // A stretch counts through [outer, part, inner].
    uint stretch = GROUP_INDEX * TEAMS + thread {{ "/ TEAM" if by_rows else "% TEAMS" }};
    uint start = stretch / x_DIM2 % PARTS * PART, end = stretch < STRETCHES ? min(start + PART, x_DIM1) : 0u;
    uint origin = stretch / x_DIM2 / PARTS * x_DIM1 * x_DIM2 + stretch % x_DIM2;
    Value carried = {{ "load_carry(min(stretch, STRETCHES - 1u))" if carry else "identity()" }};
    for (uint done = 0u; done < PART; done += TEAM) {
        bool is_inside = start + done + member < end;
        uint i = origin + ({{ "end - 1u - done - member" if attrs.reverse else "start + done + member" }}) * x_DIM2;
        Value total = identity(), before = carried;
        if (is_inside) total = load_x(i);
{% if TEAM > 1 %}
        [[unroll]] for (uint span = 1u; span < TEAM; span *= 2u) {
            partials[thread] = total;
            barrier();
            if (member >= span) total = combine(partials[thread - span * PITCH], total);
            barrier();
        }
        partials[thread] = total = combine(carried, total);
        barrier();
        if (member > 0u) before = partials[thread - PITCH];
        carried = partials[thread + (TEAM - 1u - member) * PITCH];
        barrier();
{% else %}
        carried = total = combine(carried, total);
{% endif %}
        if (is_inside) store_y(i, {{ "before" if attrs.exclusive else "total" }});
    }
}
