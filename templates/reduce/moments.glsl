{# The mean and the variance of each stretch in one pass, by Chan's updates, in the frame of reduce.comp. #}
struct State {
    Value count;
    // Taken from the stretch's first element, since rounding a large mean would lose much of a small spread.
    Value mean;
    // The sum of the squared distances from the mean.
    Value squares;
};

State no_state(Value first) {
    return State(0.0, 0.0, 0.0);
}

State state_of(Value value, Value first, uint i, uint k) {
    precise Value distance = value - first;
{% if counts %}
    Value count = Value(load_counts(i));
    return State(count, distance, count * load_variances(i));
{% else %}
    return State(1.0, distance, 0.0);
{% endif %}
}

State merged(State a, State b) {
    Value count = a.count + b.count, share = b.count / max(count, 1.0), gap = b.mean - a.mean;
    return State(count, a.mean + gap * share, a.squares + b.squares + gap * (a.count * share) * gap);
}

void finish(uint stretch, State state, Value first) {
    store_mean(stretch, x_DIM1 > 0u ? first + state.mean : KS_NAN);
    store_variance(stretch, x_DIM1 > 0u ? state.squares / max(state.count, 1.0) : KS_NAN);
    store_count(stretch, uint(state.count));
}
