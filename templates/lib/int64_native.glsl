{# 64-bit integers where the target has them. int64_emulated.glsl defines the same names. #}
#define ks_i64 int64_t
#define ks_u64 uint64_t
#define ks_i64x4 i64vec4
#define ks_u64x4 u64vec4

{% for type in wides %}
{% set wide = "ks_" ~ type %}
{{ wide }} ks_decode_{{ type }}(uvec2 bits) { return {{ wide }}(packUint2x32(bits)); }
uvec2 ks_encode_{{ type }}({{ wide }} x) { return unpackUint2x32(uint64_t(x)); }
{{ wide }} ks_add({{ wide }} a, {{ wide }} b) { return a + b; }
{{ wide }} ks_sub({{ wide }} a, {{ wide }} b) { return a - b; }
{{ wide }} ks_mul({{ wide }} a, {{ wide }} b) { return a * b; }
{{ wide }} ks_neg({{ wide }} x) { return -x; }
bool ks_less({{ wide }} a, {{ wide }} b) { return a < b; }
{% endfor %}

ks_u64 ks_div(ks_u64 a, ks_u64 b) { return b == 0ul ? 0ul : a / max(b, 1ul); }
