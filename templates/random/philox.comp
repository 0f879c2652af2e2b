// The generator of Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
const uvec2 MULTIPLIERS = uvec2(0xD2511F53u, 0xCD9E8D57u);
const uvec2 KEY_STEPS = uvec2(0x9E3779B9u, 0xBB67AE85u);

uvec4 philox(uvec4 counter, uvec2 key) {
    [[unroll]] for (uint done = 0u; done < 10u; done++) {
        uvec2 high, low;
        umulExtended(MULTIPLIERS, counter.xz, high, low);
        counter = uvec4(high.y ^ counter.y ^ key.x, low.y, high.x ^ counter.w ^ key.y, low.x);
        key += KEY_STEPS;
    }
    return counter;
}

// From 0 to below 1.
float fraction(uint word) {
    return float(word >> 8) * (1.0 / 16777216.0);
}

// Neither 0 nor 1, so that its logarithm is finite and negative.
float open_fraction(uint word) {
    return float(word >> 8 | 1u) * (1.0 / 16777216.0);
}

{% if attrs.distribution == "normal" %}
// The Box-Muller transform.
vec2 normal_pair(uvec2 words) {
    float angle = 6.283185307 * (fraction(words.y) - 0.5);
    return ks_sqrt(-2.0 * ks_log(open_fraction(words.x))) * vec2(ks_cos(angle), ks_sin(angle));
}
{% elif attrs.distribution == "gumbel" %}
float gumbel(uint word) {
    return -ks_log(-ks_log(open_fraction(word)));
}
{% endif %}

{{ y.glsl4 }} element(uint i) {
    uvec4 counter = uvec4(load_stream(0u) + i / 4u, load_stream(1u), load_run(0u), load_run(1u));
    uvec4 words = philox(counter, uvec2(load_key(0u), load_key(1u)));
{% if attrs.distribution == "uniform" %}
    return vec4(fraction(words.x), fraction(words.y), fraction(words.z), fraction(words.w));
{% elif attrs.distribution == "normal" %}
    return vec4(normal_pair(words.xy), normal_pair(words.zw));
{% elif attrs.distribution == "gumbel" %}
    return vec4(gumbel(words.x), gumbel(words.y), gumbel(words.z), gumbel(words.w));
{% else %}
    return words;
{% endif %}
}

{% include "lib/each_run.glsl" %}
