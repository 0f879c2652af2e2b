// The extents of one row of an attention mask, with a workgroup for each. Floats hold the keys' numbers exactly.
layout(local_size_x = THREADS) in;

#define EACH_KEY(key) for (uint key = gl_LocalInvocationIndex; key < KEYS; key += THREADS)

const float LOWEST = -3.402823466e38;

{% if mask.class == "float" %}
float bias_of(uint key) {
    return load_mask(GROUP_INDEX * KEYS + key);
}

bool is_hidden(uint key) {
    return floatBitsToUint(bias_of(key)) == 0xff800000u;
}
{% else %}
bool is_hidden(uint key) {
    return !load_mask(GROUP_INDEX * KEYS + key);
}

float bias_of(uint key) {
    return is_hidden(key) ? LOWEST : 0.0;
}
{% endif %}

void main() {
    float highest = LOWEST, first_plain = float(KEYS);
    EACH_KEY(key) {
        if (!is_hidden(key) && !ks_isnan(bias_of(key))) highest = max(highest, bias_of(key));
        if (floatBitsToUint(bias_of(key)) << 1 == 0u) first_plain = min(first_plain, float(key));
    }
    highest = group_max(highest);
    first_plain = group_min(first_plain);

    float first = float(KEYS), end = 0.0, end_plain = float(KEYS);
    EACH_KEY(key) {
        float bias = bias_of(key);
        // Halves, so that the difference cannot overflow.
        bool is_negligible = MARGIN > 0.0 && !ks_isnan(bias) && 0.5 * highest - 0.5 * bias > 0.5 * MARGIN;
        if (!is_hidden(key) && !is_negligible) {
            first = min(first, float(key));
            end = max(end, float(key + 1u));
        }
        if (floatBitsToUint(bias) << 1 != 0u && float(key) > first_plain) end_plain = min(end_plain, float(key));
    }
    vec4 found = vec4(group_min(first), group_max(end), first_plain, group_min(end_plain));
    if (gl_LocalInvocationIndex == 0u) store4_extents(4u * GROUP_INDEX, ivec4(found));
}
