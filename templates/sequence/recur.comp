// One step of a recurrent layer. A workgroup takes TEAMS units of one direction, for ROWS sequences of the batch. Each
// team sums one unit's recurrent products, and then one thread runs each cell.
// `memory` is an LSTM's cell state. A GRU that resets before its product takes two phases a step, and the first
// leaves the reset state there. `extra` is an LSTM's peepholes, or the bias that a GRU's reset gate scales.
{% set four = "4" if RUN == 4 else "" %}
#define Real {{ x.glsl }}
#define Sum {{ x.glsl4 }}
#define Run {{ x.glsl4 if four else x.glsl }}
#define EACH(index, count) [[unroll]] for (uint index = 0u; index < (count); index++)
layout(local_size_x = THREADS) in;

{% include "sequence/activations.glsl" %}

#define TIME_STEP (STEP / PHASES)
#define IS_LAST_PHASE (STEP % PHASES == PHASES - 1u)
#define PREVIOUS ((TIME_STEP + 1u) % 2u * h_LEN)

uint direction, first_batch, first_unit;
shared Sum shares[ROWS][TEAMS][TEAM + 1u];

// Where a sequence's state starts. Rows past the batch repeat the last.
uint state_of(uint row) {
    return (min(first_batch + row, BATCH - 1u) * DIRECTIONS + direction) * UNITS;
}

// Each run of weights is loaded once for all the rows.
void share_products(bool is_first_step) {
    uint team = gl_LocalInvocationIndex / TEAM, lane = gl_LocalInvocationIndex % TEAM;
    uint unit = min(first_unit + team, UNITS - 1u);
    Sum sums[ROWS];
    EACH(row, ROWS) sums[row] = Sum(0.0);
    [[{{ "unroll" if ITERS <= 8 else "dont_unroll" }}]] for (uint iter = 0u; iter < ITERS; iter++) {
        uint k = (iter * TEAM + lane) * RUN;
        if (UNITS % (TEAM * RUN) != 0u && k >= UNITS) break;
        Run weights[GATES];
        EACH(g, GATES) weights[g] = load{{ four }}_r(((direction * GATES + g) * UNITS + unit) * UNITS + k);
        EACH(row, ROWS) {
            uint at = state_of(row) + k;
            Run state = is_first_step ? load{{ four }}_h(at) : load{{ four }}_hidden(PREVIOUS + at);
{% if attrs.cell == "gru_reset_first" %}
            sums[row].x += dot(state, weights[0]);
            sums[row].y += dot(state, weights[1]);
            if (IS_LAST_PHASE) sums[row].z += dot(load{{ four }}_memory(at), weights[2]);
{% else %}
            EACH(g, GATES) sums[row][g] += dot(state, weights[g]);
{% endif %}
        }
    }
    EACH(row, ROWS) shares[row][team][lane] = sums[row];
}

// A large team's first lanes each add up some of its shares.
void gather_shares() {
    uint team = gl_LocalInvocationIndex / TEAM, lane = gl_LocalInvocationIndex % TEAM;
    uint row = lane / GATHERERS, first = lane % GATHERERS;
    if (row >= ROWS) return;
    Sum sum = Sum(0.0);
    EACH(part, TEAM / GATHERERS) sum += shares[row][team][first + part * GATHERERS];
    shares[row][team][first] = sum;
}

// The next state, from the gates' inputs (`fed`) and their recurrent products.
Real cell(uint at, uint unit, Sum fed, Sum recurrent, Real before, Real held) {
    Sum sums = fed + recurrent;
{% if attrs.cell == "plain" %}
    return gate(direction, 0u, sums.x);
{% elif attrs.cell in ["gru", "gru_reset_first"] %}
    Real update = gate(direction, 0u, sums.x), reset = gate(direction, 0u, sums.y);
    {% if attrs.cell == "gru" %}
    sums.z = fed.z + reset * (recurrent.z{{ " + load_extra(direction * UNITS + unit)" if extra else "" }});
    {% else %}
    if (!IS_LAST_PHASE) store_memory(at, reset * before);
    {% endif %}
    return (1.0 - update) * gate(direction, 1u, sums.z) + update * before;
{% else %}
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

void take_step(bool is_first_step) {
    uint blocks = ks_ceil_div(UNITS, TEAMS);
    first_unit = GROUP_INDEX % blocks * TEAMS;
    direction = GROUP_INDEX / blocks % DIRECTIONS;
    first_batch = GROUP_INDEX / blocks / DIRECTIONS * ROWS;

    // Every thread has a cell, in range, so that no branch keeps its loads from being in flight with the products'.
    uint team = gl_LocalInvocationIndex % TEAMS, row = gl_LocalInvocationIndex / TEAMS % ROWS;
    uint unit = min(first_unit + team, UNITS - 1u), at = state_of(row) + unit;
    bool has_cell = gl_LocalInvocationIndex < TEAMS * ROWS && first_unit + team < UNITS && first_batch + row < BATCH;
    uint stated = {{ "uint(load_lengths(min(first_batch + row, BATCH - 1u)))" if lengths else "TIMES" }};
    uint span = stated > TIMES ? 0u : stated;
    bool is_backward = {{ "true" if attrs.reverse else "direction == 1u" }};
    uint time = is_backward && TIME_STEP < span ? span - 1u - TIME_STEP : TIME_STEP;
    Sum fed = Sum(0.0);
    EACH(g, GATES) fed[g] = load_x((time * h_LEN + at - unit) * GATES + g * UNITS + unit);
    Real before = is_first_step ? load_h(at) : load_hidden(PREVIOUS + at), held = 0.0;
{% if GATES == 4 %}
    if (has_cell) held = is_first_step ? load_c(at) : load_memory(at);
{% endif %}
    share_products(is_first_step);
    barrier();
{% if TEAM > GATHERERS %}
    gather_shares();
    barrier();
{% endif %}
    if (!has_cell) return;
    if (stated > TIMES) report_fault();

    // Past its end a sequence gives zeros and keeps its state; an empty one has a state of zeros.
    Real state = Real(0.0), given = Real(0.0);
    if (TIME_STEP < span) {
        Sum recurrent = Sum(0.0);
        EACH(lane, min(TEAM, GATHERERS)) recurrent += shares[row][team][lane];
        state = given = cell(at, unit, fed, recurrent, before, held);
    } else if (span > 0u) {
        state = before;
    } else if (STEP == 0u) {
        store_memory(at, Real(0.0));
    }
    if (!IS_LAST_PHASE) return;
    store_hidden(TIME_STEP % 2u * h_LEN + at, state);
    store_y(time * h_LEN + at, given);
}

void main() {
    if (TIME_STEP == 0u) take_step(true);
    else take_step(false);
}
