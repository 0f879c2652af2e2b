{# Finds the first entry of each stretch by order.glsl, in the frame of reduce.comp. #}
{% include "reduce/order.glsl" %}
#define State Entry
#define merged first_of

State no_state(Value first) {
    return no_entry();
}

State state_of(Value value, Value first, uint i, uint k) {
    return Entry(value, {{ "load_places(i)" if places else "k" }});
}

void finish(uint stretch, State best, Value first) {
    store_y(stretch, best.value);
    store_place(stretch, best.place);
}
