{# The order of the elements of `x`, by the attributes `largest`, `nan_first` and `last` (which place wins a tie). #}
struct Entry {
    {{ x.glsl }} value;
    uint place;
};

// Padding has this place, and comes after every element.
const uint NOWHERE = ~0u;

Entry no_entry() {
    return Entry(ks_to_{{ x.type }}(0), NOWHERE);
}

bool precedes(Entry a, Entry b) {
    if (a.place == NOWHERE || b.place == NOWHERE) return a.place < b.place;
    bool wins_tie = a.place {{ ">" if attrs.last else "<" }} b.place;
{% if x.class == "float" %}
    if (ks_isnan(a.value) && ks_isnan(b.value)) return wins_tie;
    if (ks_isnan(a.value) || ks_isnan(b.value)) return ks_isnan({{ "a" if attrs.nan_first else "b" }}.value);
{% endif %}
    return a.value == b.value ? wins_tie : {{ "!" if attrs.largest else "" }}ks_less(a.value, b.value);
}

Entry first_of(Entry a, Entry b) {
    if (precedes(a, b)) return a;
    return b;
}
