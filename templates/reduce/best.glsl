{# Finds the first entry of each stretch by order.glsl, in the frame of reduce.comp. #}
{% include "reduce/order.glsl" %}

shared Entry partials[128];

void work_on_stretch() {
    Entry best = no_entry();
    for (uint k = start + member; k < end; k += TEAM) {
        best = first_of(Entry(load_x(index_of(k)), {{ "load_places(index_of(k))" if places else "k" }}), best);
    }
    [[unroll]] for (uint span = TEAM / 2u; span > 0u; span /= 2u) {
        if (member >= span && member < 2u * span) partials[thread] = best;
        barrier();
        if (member < span) best = first_of(partials[thread + span * PITCH], best);
    }
    if (member != 0u || stretch >= STRETCHES) return;
    store_y(stretch, best.value);
    store_place(stretch, best.place);
}
