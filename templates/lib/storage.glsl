{# Between the bits in memory and the types that kernels compute in, for one element and for four. #}
#define ks_decode_f32 uintBitsToFloat
#define ks_decode4_f32 uintBitsToFloat
#define ks_encode_f32 floatBitsToUint
#define ks_encode4_f32 floatBitsToUint
#define ks_decode_f64 packDouble2x32
#define ks_encode_f64 unpackDouble2x32
#define ks_decode_i32 int
#define ks_decode4_i32 ivec4
#define ks_encode_i32 uint
#define ks_encode4_i32 uvec4
#define ks_decode_u32 uint
#define ks_decode4_u32 uvec4
#define ks_encode_u32 uint
#define ks_encode4_u32 uvec4

uvec4 ks_unpack8(uint bits) { return uvec4(bits, bits >> 8, bits >> 16, bits >> 24) & 0xffu; }
uvec4 ks_unpack16(uvec2 bits) { return uvec4(bits.x, bits.x >> 16, bits.y, bits.y >> 16) & 0xffffu; }
uint ks_pack8(uvec4 lanes) { return lanes.x | lanes.y << 8 | lanes.z << 16 | lanes.w << 24; }
uvec2 ks_pack16(uvec4 lanes) { return lanes.xz | lanes.yw << 16; }

{% for narrow in [[8, "uint", "0xffu"], [16, "uvec2", "0xffffu"]] %}
{% for kind in [["i", "int", "ivec4"], ["u", "uint", "uvec4"]] %}
{% set type = kind[0] ~ narrow[0] %}
#define ks_wrap_{{ type }}(value) bitfieldExtract({{ kind[1] }}(value), 0, {{ narrow[0] }})
#define ks_decode_{{ type }} ks_wrap_{{ type }}
uint ks_encode_{{ type }}({{ kind[1] }} value) { return uint(value) & {{ narrow[2] }}; }
{{ kind[2] }} ks_decode4_{{ type }}({{ narrow[1] }} bits) {
    return bitfieldExtract({{ kind[2] }}(ks_unpack{{ narrow[0] }}(bits)), 0, {{ narrow[0] }});
}
{{ narrow[1] }} ks_encode4_{{ type }}({{ kind[2] }} value) {
    return ks_pack{{ narrow[0] }}(uvec4(value) & {{ narrow[2] }});
}
{% endfor %}
{% endfor %}

#define ks_decode_bool bool
#define ks_encode_bool uint
bvec4 ks_decode4_bool(uint bits) { return bvec4(ks_unpack8(bits)); }
uint ks_encode4_bool(bvec4 value) { return ks_pack8(uvec4(value)); }

float ks_decode_bf16(uint bits) { return uintBitsToFloat(bits << 16); }
vec4 ks_decode4_bf16(uvec2 bits) { return uintBitsToFloat(ks_unpack16(bits) << 16); }

uint ks_encode_bf16(float value) {
    uint bits = floatBitsToUint(value);
    bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    return (is_nan ? bits | uint((bits & 0x7f0000u) == 0u) << 22 : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

uvec2 ks_encode4_bf16(vec4 v) {
    return ks_pack16(uvec4(ks_encode_bf16(v.x), ks_encode_bf16(v.y), ks_encode_bf16(v.z), ks_encode_bf16(v.w)));
}

float ks_decode_f16(uint bits) { return unpackHalf2x16(bits).x; }
vec4 ks_decode4_f16(uvec2 bits) { return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y)); }

{% if target.has.float16 and target.has.round_to_even16 and target.has.preserve_specials16 %}
uint ks_encode_f16(float value) { return packFloat2x16(f16vec2(value, 0.0)); }
uvec2 ks_encode4_f16(vec4 v) { return uvec2(packFloat2x16(f16vec2(v.xy)), packFloat2x16(f16vec2(v.zw))); }
{% else %}
// Rounds to nearest even. packHalf2x16 may round any way, and some devices truncate.
uint ks_encode_f16(float value) {
    uint bits = floatBitsToUint(value), size = bits & 0x7fffffffu;
    uint normal = min((size - 0x38000000u + 0xfffu + (size >> 13 & 1u)) >> 13, 0x7c00u);
    uint subnormal = uint(roundEven(uintBitsToFloat(min(size, 0x38800000u)) * 16777216.0));
    uint nan = 0x7e00u | size >> 13 & 0x1ffu;
    return bits >> 16 & 0x8000u | (size > 0x7f800000u ? nan : size < 0x38800000u ? subnormal : normal);
}

uvec2 ks_encode4_f16(vec4 v) {
    return ks_pack16(uvec4(ks_encode_f16(v.x), ks_encode_f16(v.y), ks_encode_f16(v.z), ks_encode_f16(v.w)));
}
{% endif %}
