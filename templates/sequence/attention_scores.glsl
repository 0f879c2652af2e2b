{# How all the kernels of attention turn products into scores, and scores into weights. #}
// Without a mask, scores are scaled so that exp2 serves. With one, they must round as the model's sum does.
const float LOG2_E = 1.442695041, UNIT = {{ "1.0" if mask else "LOG2_E" }};
#define weight_of(difference) exp2((difference) * (LOG2_E / UNIT))

// Finite stand-ins for minus infinity, which a target may assume away: what is added to the score of a hidden key, and
// the peak of a row that has seen none. Every mask is squeezed to lie far above both.
const float HIDDEN = -1.5e38, NO_PEAK = -7e37;

{% if mask and mask.class == "float" %}
// Brings the largest floats near enough that no difference of scores overflows. Their order stays.
float squeezed(float bias) {
    const float LARGE = 1e37;
    float near = mix(bias, ks_copysign(LARGE, bias) + bias / 16.0, abs(bias) > LARGE);
    return mix(near, HIDDEN, floatBitsToUint(bias) == 0xff800000u);
}

{% endif %}
{% if sinks %}
// The score of a key with no value, which each row of this head sees before any other.
float sink_of(uint head) {
    return max(load_sinks(head) * UNIT, NO_PEAK);
}

{% endif %}
float score_of(float product) {
{% if attrs.softcap > 0 %}
    return ks_tanh(product * (SCALE / SOFTCAP)) * (SOFTCAP * UNIT);
{% else %}
    return product * (SCALE * UNIT);
{% endif %}
}

// Four results of a row, given their weighted sums and the total of its weights.
vec4 normalised(vec4 sums, float total) {
    bool is_undefined = total == 0.0{{ " || ks_isnan(total)" if attrs.zero_rows == "all" else "" }};
    return mix(sums * (1.0 / total), vec4({{ "KS_NAN" if attrs.zero_rows == "none" else "0.0" }}), bvec4(is_undefined));
}
