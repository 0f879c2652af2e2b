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

{% for type in ["i32", "u32", ...wides] %}
{% set whole = "ks_" ~ type if type in wides else "int" if type == "i32" else "uint" %}
{% set zero = "ks_decode_" ~ type ~ ("(uvec2(0u))" if type in wides else "(0u)") %}
// Remainders with the sign of `a`, and of `b`. By zero, they are zero.
{{ whole }} ks_rem({{ whole }} a, {{ whole }} b) { return b == {{ zero }} ? b : ks_sub(a, ks_mul(ks_div(a, b), b)); }
{{ whole }} ks_mod({{ whole }} a, {{ whole }} b) {
    {{ whole }} rest = ks_rem(a, b);
    return rest != {{ zero }} && ks_is_negative(rest) != ks_is_negative(b) ? ks_add(rest, b) : rest;
}

{% endfor %}
// A shift that is negative, or past the width, leaves only copies of the sign.
int ks_shift_left(int x, int count) { return uint(count) < 32u ? x << (count & 31) : 0; }
int ks_shift_right(int x, int count) { return x >> min(uint(count), 31u); }
uint ks_shift_left(uint x, uint count) { return count < 32u ? x << (count & 31u) : 0u; }
uint ks_shift_right(uint x, uint count) { return count < 32u ? x >> (count & 31u) : 0u; }

{% for type in wides %}
{% set wide = "ks_" ~ type %}
{{ wide }} ks_shift_left({{ wide }} x, {{ wide }} count) {
    uvec2 bits = ks_encode_{{ type }}(x), by = ks_encode_{{ type }}(count);
    if (by.y != 0u || by.x >= 64u) bits = uvec2(0u);
    if (by.x >= 32u) bits = uvec2(0u, bits.x);
    by.x %= 32u;
    return ks_decode_{{ type }}(bits << by.x | uvec2(0u, bits.x >> 1 >> (31u - by.x)));
}

{{ wide }} ks_shift_right({{ wide }} x, {{ wide }} count) {
    uint fill = ks_is_negative(x) ? ~0u : 0u;
    uvec2 bits = ks_encode_{{ type }}(x) ^ fill, by = ks_encode_{{ type }}(count);
    if (by.y != 0u || by.x >= 64u) bits = uvec2(0u);
    if (by.x >= 32u) bits = uvec2(bits.y, 0u);
    by.x %= 32u;
    return ks_decode_{{ type }}((bits >> by.x | uvec2(bits.y << 1 << (31u - by.x), 0u)) ^ fill);
}

{% endfor %}
