{# Combines each stretch into one element, in the frame of reduce.comp. #}
{% include "reduce/combine.glsl" %}

void work_on_stretch() {
    Value total = identity();
{% if attrs.combine in ["min", "max"] %}
    // An element may count twice, and then no infinity takes part unless the data hold one.
    if (start < end) total = load_x(index_of(start));
{% endif %}
    for (uint k = start + member; k < end; k += TEAM) total = combine(total, load_x(index_of(k)));
    [[unroll]] for (uint span = TEAM / 2u; span > 0u; span /= 2u) {
        if (member >= span && member < 2u * span) partials[thread] = total;
        barrier();
        if (member < span) total = combine(total, partials[thread + span * PITCH]);
    }
{% if attrs.divisor == 0 %}
    // A compiler that assumes finite numbers would make 0 / 0 a zero.
    total = KS_NAN;
{% elif attrs.divisor != 1 %}
    total = ks_div(total, Value(DIVISOR));
{% endif %}
    if (member == 0u && stretch < STRETCHES) store_y(stretch, total);
}
