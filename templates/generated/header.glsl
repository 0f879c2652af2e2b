{# The start of every kernel: extensions, float behaviour, sizes and binding numbers. -#}
#version 450
#extension GL_EXT_control_flow_attributes : require
{% if target.has.storage8 %}
#extension GL_EXT_shader_8bit_storage : require
{% endif %}
{% if target.has.storage16 %}
#extension GL_EXT_shader_16bit_storage : require
{% endif %}
{% for type in ["float16", "int8", "int16", "int64"] %}
{% if target.has[type] %}
#extension GL_EXT_shader_explicit_arithmetic_types_{{ type }} : require
{% endif %}
{% endfor %}
{% for family in ["basic", "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative", "clustered", "quad"] %}
{% if target.has["subgroup_" ~ family] %}
#extension GL_KHR_shader_subgroup_{{ family }} : require
{% endif %}
{% endfor %}
{% set widths = [[16, header.uses_f16], [32, true], [64, header.uses_f64]] %}
{% set preserved = [width[0] for width in widths if width[1] and target.has["preserve_specials" ~ width[0]]] %}
{% set subnormal = [width[0] for width in widths if width[1] and target.has["preserve_subnormals" ~ width[0]]] %}
{% set rounds = header.uses_f16 and target.has.round_to_even16 %}
{% if preserved or subnormal or rounds %}
#extension GL_EXT_spirv_intrinsics : require

{% for width in preserved %}
// SignedZeroInfNanPreserve
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, {{ width }});
{% endfor %}
{% for width in subnormal %}
// DenormPreserve
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, {{ width }});
{% endfor %}
{% if rounds %}
// RoundingModeRTE
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4467], 4462, 16);
{% endif %}
{% endif %}

{% for scalar in header.constants %}
const {{ scalar.glsl }} {{ scalar.name }} = {{ scalar.literal }};
{% endfor %}

{% if header.pushed %}
layout(push_constant) uniform ks_Pushed {
{% for scalar in header.pushed %}
    {{ scalar.glsl }} {{ scalar.name }};
{% endfor %}
};
{% endif %}

{% if header.spilled %}
layout(binding = {{ header.slots }}, std140) uniform ks_Spilled {
{% for scalar in header.spilled %}
    {{ scalar.glsl }} {{ scalar.name }};
{% endfor %}
};
{% endif %}

{% for binding in header.bindings %}
#define ks_{{ binding.memory }}_SLOT{{ binding.window }} {{ binding.slot }}
{% endfor %}
{% if header.wraps_main %}
#define main ks_main
{% endif %}

