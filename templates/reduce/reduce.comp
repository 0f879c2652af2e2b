// y[outer, part, inner] combines PART elements of x[outer, :, inner]. A team of TEAM threads makes each result.
{% set by_rows = x.shape[2] < 8 %}
const uint TEAMS = 128u / TEAM;
layout(local_size_x = 128) in;
shared {{ x.glsl }} partials[128];

// The result for no elements.
{{ x.glsl }} identity() {
{% if attrs.combine in ["add", "mul"] %}
    return ks_to_{{ x.type }}({{ 0 if attrs.combine == "add" else 1 }});
{% elif x.class == "float" %}
    return {{ "-" if attrs.combine == "max" else "" }}KS_INFINITY;
{% elif x.class != "signed" %}
    return ks_to_{{ x.type }}({{ 0 if attrs.combine == "max" else -1 }});
{% elif x.bytes == 8 %}
    return ks_decode_i64({{ "~" if attrs.combine == "min" else "" }}uvec2(0u, 1u << 31));
{% else %}
    return {{ "~" if attrs.combine == "min" else "" }}(-1 << {{ 8 * x.bytes - 1 }});
{% endif %}
}

void main() {
    // Neighbouring threads take neighbouring elements.
    uint thread = gl_LocalInvocationIndex;
    uint member = thread {{ "% TEAM" if by_rows else "/ TEAMS" }}, pitch = {{ "1u" if by_rows else "TEAMS" }};
    uint i = GROUP_INDEX * TEAMS + thread {{ "/ TEAM" if by_rows else "% TEAMS" }};
    uint line = i / y_DIM2 / y_DIM1 * x_DIM1, start = i / y_DIM2 % y_DIM1 * PART;
    uint end = i < y_LEN ? min(start + PART, x_DIM1) : 0u;

    {{ x.glsl }} total = identity();
    for (uint k = start + member; k < end; k += TEAM) {
        total = ks_{{ attrs.combine }}(total, load_x((line + k) * y_DIM2 + i % y_DIM2));
    }
    [[unroll]] for (uint span = TEAM / 2u; span > 0u; span /= 2u) {
        if (member >= span && member < 2u * span) partials[thread] = total;
        barrier();
        if (member < span) total = ks_{{ attrs.combine }}(total, partials[thread + span * pitch]);
    }
{% if attrs.divisor != 1 %}
    total = ks_div(total, {{ x.glsl if x.bytes < 8 else "ks_to_" ~ x.type }}(DIVISOR));
{% endif %}
    if (member == 0u && i < y_LEN) store_y(i, total);
}
