// One step of a recurrent layer: a team sums one unit's recurrent products, and its first lane runs the cell.
// `memory` is an LSTM's cell state. A GRU that resets before its product takes two phases a step, and the first
// leaves the reset state there. `extra` is an LSTM's peepholes, or the bias that a GRU's reset gate scales.
#define Real {{ x.glsl }}
#define Sum {{ x.glsl4 }}

{% include "lib/team.glsl" %}
{% include "sequence/activations.glsl" %}

#define TIME_STEP (STEP / PHASES)
#define IS_LAST_PHASE (STEP % PHASES == PHASES - 1u)

Real previous(uint at) {
    return TIME_STEP == 0u ? load_h(at) : load_hidden((TIME_STEP + 1u) % 2u * h_LEN + at);
}

Sum products(uint state, uint direction, uint unit) {
    Sum sums = Sum(0.0);
    for (uint k = TEAM_LANE; k < UNITS; k += TEAM) {
        Sum factors = Sum(previous(state + k));
{% if attrs.cell == "gru_reset_first" %}
        if (IS_LAST_PHASE) factors.z = load_memory(state + k);
{% endif %}
        [[unroll]] for (uint g = 0u; g < GATES; g++) {
            if (PHASES == 2u && IS_LAST_PHASE == (g == 1u)) continue;
            sums[g] += factors[g] * load_r(((direction * GATES + g) * UNITS + unit) * UNITS + k);
        }
    }
    return sums;
}

// The next state, from the gates' inputs (`fed`) and their recurrent products.
Real cell(uint at, uint direction, uint unit, Sum fed, Sum recurrent) {
    Sum sums = fed + recurrent;
{% if attrs.cell == "plain" %}
    return gate(direction, 0u, sums.x);
{% elif attrs.cell in ["gru", "gru_reset_first"] %}
    Real update = gate(direction, 0u, sums.x), reset = gate(direction, 0u, sums.y);
    {% if attrs.cell == "gru" %}
    sums.z = fed.z + reset * (recurrent.z{{ " + load_extra(direction * UNITS + unit)" if extra else "" }});
    {% else %}
    if (!IS_LAST_PHASE) store_memory(at, reset * previous(at));
    {% endif %}
    return (1.0 - update) * gate(direction, 1u, sums.z) + update * previous(at);
{% else %}
    Real held = TIME_STEP == 0u ? load_c(at) : load_memory(at);
    {% if extra %}
    uint peephole = 3u * direction * UNITS + unit;
    sums.x += load_extra(peephole) * held;
    sums.z += load_extra(peephole + 2u * UNITS) * held;
    {% endif %}
    Real admit = gate(direction, 0u, sums.x);
    Real keep = {{ "1.0 - admit" if attrs.cell == "lstm_coupled" else "gate(direction, 0u, sums.z)" }};
    held = keep * held + admit * gate(direction, 1u, sums.w);
    store_memory(at, held);
    {% if extra %}
    sums.y += load_extra(peephole + UNITS) * held;
    {% endif %}
    return gate(direction, 0u, sums.y) * activate(direction, 2u, held);
{% endif %}
}

void main() {
    uint at = min(TEAM_INDEX, h_LEN - 1u);
    uint unit = at % UNITS, direction = at / UNITS % DIRECTIONS, batch = at / UNITS / DIRECTIONS;
    Sum recurrent = team_sum(products(at - unit, direction, unit));
    if (TEAM_LANE != 0u || TEAM_INDEX >= h_LEN) return;

    uint span = {{ "uint(load_lengths(batch))" if lengths else "TIMES" }}, time = TIME_STEP;
    if (span > TIMES) {
        report_fault();
        span = 0u;
    }
    // Past its end a sequence gives zeros and keeps its state; an empty one has a state of zeros.
    Real state = Real(0.0), given = Real(0.0);
    if (TIME_STEP < span) {
        if ({{ "true" if attrs.reverse else "direction == 1u" }}) time = span - 1u - TIME_STEP;
        Sum fed = Sum(0.0);
        uint first_gate = (time * h_LEN + at - unit) * GATES + unit;
        [[unroll]] for (uint g = 0u; g < GATES; g++) fed[g] = load_x(first_gate + g * UNITS);
        state = given = cell(at, direction, unit, fed, recurrent);
    } else if (span > 0u) {
        state = previous(at);
    } else if (STEP == 0u) {
        store_memory(at, Real(0.0));
    }
    if (!IS_LAST_PHASE) return;
    store_hidden(TIME_STEP % 2u * h_LEN + at, state);
    store_y(time * h_LEN + at, given);
}
