{# What integers of every width share, however they are held. #}
{% for type in ["int", "uint", ...["ks_" ~ wide for wide in wides]] %}
{{ type }} ks_min({{ type }} a, {{ type }} b) { return ks_less(b, a) ? b : a; }
{{ type }} ks_max({{ type }} a, {{ type }} b) { return ks_less(a, b) ? b : a; }
{% endfor %}

bool ks_is_negative(int x) { return x < 0; }
bool ks_is_negative(uint x) { return false; }

// An index that may count from the end, as one from the start. If it is out of range, the result is at least `size`.
uint ks_index(int index, uint size) { return index < 0 ? uint(index) + size : uint(index); }
uint ks_index(uint index, uint size) { return index; }

{% if with.int64 %}
bool ks_is_negative(ks_i64 x) { return int(ks_encode_i64(x).y) < 0; }
bool ks_is_negative(ks_u64 x) { return false; }
ks_u64 ks_magnitude(ks_i64 x) { return ks_decode_u64(ks_encode_i64(ks_is_negative(x) ? ks_neg(x) : x)); }

ks_i64 ks_div(ks_i64 a, ks_i64 b) {
    ks_i64 size = ks_decode_i64(ks_encode_u64(ks_div(ks_magnitude(a), ks_magnitude(b))));
    return ks_is_negative(a) == ks_is_negative(b) ? size : ks_neg(size);
}

uint ks_index(ks_i64 index, uint size) {
    ivec2 bits = ivec2(ks_encode_i64(index));
    return bits.y == bits.x >> 31 ? ks_index(bits.x, size) : size;
}
{% endif %}
