{# 64-bit integers as two words, the low one first. int64_native.glsl defines the same names. #}
{% for type in wides %}
{% set wide = "ks_" ~ type %}
struct {{ wide }} { uvec2 bits; };
struct {{ wide }}x4 { {{ wide }} x, y, z, w; };
{{ wide }} ks_decode_{{ type }}(uvec2 bits) { return {{ wide }}(bits); }
uvec2 ks_encode_{{ type }}({{ wide }} x) { return x.bits; }

{{ wide }} ks_add({{ wide }} a, {{ wide }} b) {
    uvec2 sum = a.bits + b.bits;
    return {{ wide }}(uvec2(sum.x, sum.y + uint(sum.x < a.bits.x)));
}

{{ wide }} ks_sub({{ wide }} a, {{ wide }} b) { return {{ wide }}(a.bits - b.bits - uvec2(0u, a.bits.x < b.bits.x)); }
{{ wide }} ks_neg({{ wide }} x) { return {{ wide }}(-x.bits - uvec2(0u, x.bits.x != 0u)); }

{{ wide }} ks_mul({{ wide }} a, {{ wide }} b) {
    uint high, low;
    umulExtended(a.bits.x, b.bits.x, high, low);
    return {{ wide }}(uvec2(low, high + a.bits.x * b.bits.y + a.bits.y * b.bits.x));
}

bool ks_less({{ wide }} a, {{ wide }} b) {
    {% set high = "int" if type == "i64" else "uint" %}
    return a.bits.y == b.bits.y ? a.bits.x < b.bits.x : {{ high }}(a.bits.y) < {{ high }}(b.bits.y);
}

{% endfor %}
// Long division: the quotient's bits enter `a` from below as its own leave for `rest` above.
ks_u64 ks_div(ks_u64 a, ks_u64 b) {
    if (b.bits == uvec2(0u)) return b;
    if ((a.bits.y | b.bits.y) == 0u) return ks_u64(uvec2(a.bits.x / b.bits.x, 0u));
    ks_u64 rest = ks_u64(uvec2(0u));
    for (uint iteration = 0u; iteration < 64u; iteration++) {
        bool overflows = rest.bits.y >> 31 != 0u;
        rest.bits = rest.bits << 1 | uvec2(a.bits.y, rest.bits.x) >> 31;
        bool fits = overflows || !ks_less(rest, b);
        a.bits = a.bits << 1 | uvec2(fits, a.bits.x >> 31);
        if (fits) rest = ks_sub(rest, b);
    }
    return a;
}
