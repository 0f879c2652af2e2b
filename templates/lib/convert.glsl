{# `ks_to_TYPE(x)` converts any value. Floats are cut toward zero, integers wrap, and narrow floats round. #}
{% for type in [...reals, "int", "uint", "bool"] %}
{% if type == "double" %}
// Without the selection, Mesa cancels this against a later conversion back, and so never rounds.
float ks_to_f32(double x) { return ks_isnan(x) ? KS_NAN : float(x); }
{% else %}
float ks_to_f32({{ type }} x) { return float(x); }
{% endif %}
bool ks_to_bool({{ type }} x) { return bool(x){{ " || ks_isnan(x)" if type in reals else "" }}; }
uint ks_to_u32({{ type }} x) { return {{ "x < 0.0 ? uint(int(x)) : " if type in reals else "" }}uint(x); }
{% if with.float64 %}
double ks_to_f64({{ type }} x) { return double(x); }
{% endif %}
{% endfor %}

{% if with.int64 %}
ks_u64 ks_to_u64(int x) { return ks_decode_u64(uvec2(x, x >> 31)); }
ks_u64 ks_to_u64(uint x) { return ks_decode_u64(uvec2(x, 0u)); }
ks_u64 ks_to_u64(bool x) { return ks_decode_u64(uvec2(x, 0u)); }
{% for real in reals %}
ks_u64 ks_to_u64({{ real }} x) {
    {{ real }} high = floor(abs(x) * (1.0 / 4294967296.0));
    ks_u64 size = ks_decode_u64(uvec2(abs(x) - high * 4294967296.0, high));
    return x < 0.0 ? ks_neg(size) : size;
}
{% endfor %}

{% for wide in wides %}
ks_u64 ks_to_u64(ks_{{ wide }} x) { return ks_decode_u64(ks_encode_{{ wide }}(x)); }
uint ks_to_u32(ks_{{ wide }} x) { return ks_encode_{{ wide }}(x).x; }
bool ks_to_bool(ks_{{ wide }} x) { return ks_encode_{{ wide }}(x) != uvec2(0u); }
{% endfor %}
#define ks_to_i64(x) ks_decode_i64(ks_encode_u64(ks_to_u64(x)))

// The top 32 bits, with any lower ones noted in the last of them, round as all 64 would.
float ks_to_f32(ks_u64 x) {
    uvec2 bits = ks_encode_u64(x);
    if (bits.y == 0u) return float(bits.x);
    int spare = 31 - findMSB(bits.y);
    return ldexp(float(bits.y << spare | bits.x >> 1 >> (31 - spare) | uint(bits.x << spare != 0u)), 32 - spare);
}

float ks_to_f32(ks_i64 x) { return (ks_is_negative(x) ? -1.0 : 1.0) * ks_to_f32(ks_magnitude(x)); }
{% if with.float64 %}
double ks_to_f64(ks_u64 x) { return double(ks_encode_u64(x).y) * 4294967296.0lf + double(ks_encode_u64(x).x); }
double ks_to_f64(ks_i64 x) { return (ks_is_negative(x) ? -1.0lf : 1.0lf) * ks_to_f64(ks_magnitude(x)); }
{% endif %}
{% endif %}

{% if with.float64 %}
// Of the floats around `x`, the one whose last bit is set. It rounds to a narrower type as `x` itself would.
float ks_round_to_odd(double x) {
    uvec2 bits = unpackDouble2x32(x);
    return float(packDouble2x32(uvec2(bits.x & 0xe0000000u | uint(bits.x << 3 != 0u) << 29, bits.y)));
}
{% endif %}

#define ks_to_i32(x) int(ks_to_u32(x))
{% for type in ["i8", "u8", "i16", "u16"] %}
#define ks_to_{{ type }}(x) ks_wrap_{{ type }}(ks_to_u32(x))
{% endfor %}

// The selection keeps the two conversions from cancelling, as for doubles above.
float ks_round_to_f16(float x) {
    return ks_decode_f16(ks_isnan(x) ? floatBitsToUint(x) >> 16 | 0x200u : ks_encode_f16(x));
}

#define ks_to_f16(x) ks_round_to_f16(ks_to_f32(x))
#define ks_to_bf16(x) ks_decode_bf16(ks_encode_bf16(ks_to_f32(x)))

{% for type in ["i32", "u32", ...wides] %}
{% set whole = "ks_" ~ type if type in wides else "int" if type == "i32" else "uint" %}
{% set end = {"i32": "2147483648.0", "u32": "4294967296.0", "i64": "9223372036854775808.0",
    "u64": "18446744073709551616.0"}[type] %}
// Exact comparisons with a float. Rounding keeps the order, so only a tie needs the integer's lower bits.
bool ks_is_below({{ whole }} x, float bound) {
    if (ks_to_f32(x) != bound) return ks_to_f32(x) < bound;
    return bound == {{ end }} || ks_less(x, ks_to_{{ type }}(bound));
}

bool ks_is_above({{ whole }} x, float bound) {
    if (ks_to_f32(x) != bound) return ks_to_f32(x) > bound;
    return bound != {{ end }} && ks_less(ks_to_{{ type }}(bound), x);
}

// The exact sum, cut toward zero.
{{ whole }} ks_add_float({{ whole }} x, float term) {
    {{ whole }} rounded_down = ks_add(x, ks_to_{{ type }}(floor(term)));
    return ks_add(rounded_down, ks_to_{{ type }}(ks_is_negative(rounded_down) && floor(term) != term));
}

{% endfor %}
