{# Combines each stretch into one element, in the frame of reduce.comp. #}
{% include "reduce/combine.glsl" %}
#define State Value
#define merged combine

State no_state(Value first) {
{% if attrs.combine in ["min", "max"] %}
    // An element may count twice, and then no infinity takes part unless the data hold one.
    if (x_DIM1 > 0u) return first;
{% endif %}
    return identity();
}

State state_of(Value value, Value first, uint i, uint k) {
    return value;
}

void finish(uint stretch, State total, Value first) {
{% if x.class == "float" %}
    // A compiler that assumes finite numbers would make 0 / 0 a zero.
    if (DIVISOR != 1u) total = DIVISOR == 0u ? Value(KS_NAN) : ks_div(total, Value(DIVISOR));
{% endif %}
    store_y(stretch, total);
}
