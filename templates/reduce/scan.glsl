{# Running totals of each stretch, TEAM elements at a time, in the frame of reduce.comp. #}
{% include "reduce/combine.glsl" %}

void work_on_stretch() {
    Value carried = {{ "load_carry(min(stretch, STRETCHES - 1u))" if carry else "identity()" }};
    for (uint done = 0u; done < PART; done += TEAM) {
        bool is_inside = start + done + member < end;
        uint i = index_of({{ "end - 1u - done - member" if attrs.reverse else "start + done + member" }});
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
