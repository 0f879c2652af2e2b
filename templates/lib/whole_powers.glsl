{# Powers and roots of integers, computed with integers alone: a float has too few bits, and a target may lack doubles.
   A uvec4 here is a number of 128 bits, the lowest word first. #}
uvec4 ks_add128(uvec4 a, uvec4 b) {
    uint carry = 0u, first, second;
    [[unroll]] for (uint k = 0u; k < 4u; k++) {
        a[k] = uaddCarry(uaddCarry(a[k], b[k], first), carry, second);
        carry = first + second;
    }
    return a;
}

uvec4 ks_mul128(ks_u64 a, ks_u64 b) {
    uvec4 high, low;
    umulExtended(ks_encode_u64(a).xxyy, ks_encode_u64(b).xyxy, high, low);
    uvec4 middle = ks_add128(uvec4(0u, low.y, high.y, 0u), uvec4(0u, low.z, high.z, 0u));
    return ks_add128(uvec4(low.x, high.x, low.w, high.w), middle);
}

// The 64 bits that follow the first `skipped`, which are under 32.
ks_u64 ks_upper64(uvec4 x, uint skipped) { return ks_decode_u64(x.zw << skipped | x.yz >> 1 >> (31u - skipped)); }

// The square root, cut toward zero.
ks_u64 ks_whole_root(uvec4 x) {
    ks_u64 low = ks_decode_u64(x.xy), high = ks_decode_u64(x.zw), root = ks_to_u64(0u);
    for (int bit = 63; bit >= 0; bit--) {
        ks_u64 trial = ks_add(root, ks_shift_left(ks_to_u64(1u), ks_to_u64(bit)));
        uvec4 square = ks_mul128(trial, trial);
        bool is_tied = square.zw == x.zw;
        bool is_over = is_tied ? ks_less(low, ks_decode_u64(square.xy)) : ks_less(high, ks_decode_u64(square.zw));
        if (!is_over) root = trial;
    }
    return root;
}

ks_i64 ks_whole_pow(ks_i64 base, ks_u64 power) {
    ks_i64 product = ks_to_i64(1);
    for (uvec2 bits = ks_encode_u64(power); bits != uvec2(0u); bits = bits >> 1 | uvec2(bits.y << 31, 0u)) {
        if (bits.x % 2u == 1u) product = ks_mul(product, base);
        base = ks_mul(base, base);
    }
    return product;
}

// A negative power is cut toward zero, as a quotient is.
ks_i64 ks_whole_pow(ks_i64 base, ks_i64 power) {
    return ks_whole_pow(ks_is_negative(power) ? ks_div(ks_to_i64(1), base) : base, ks_magnitude(power));
}

// The binary logarithm of a number over zero, with 58 bits after the point. Each squaring shows one more of them.
ks_u64 ks_fixed_log2(ks_u64 x) {
    uvec2 bits = ks_encode_u64(x);
    int twos = bits.y == 0u ? findMSB(bits.x) : 32 + findMSB(bits.y);
    // The factor lies from 1 to 2, with 63 bits after the point.
    ks_u64 factor = ks_shift_left(x, ks_to_u64(63 - twos)), logarithm = ks_to_u64(twos);
    for (uint bit = 0u; bit < 58u; bit++) {
        uvec4 square = ks_mul128(factor, factor);
        uint reaches_two = square.w >> 31;
        factor = ks_upper64(square, 1u - reaches_two);
        logarithm = ks_add(ks_add(logarithm, logarithm), ks_to_u64(reaches_two));
    }
    return logarithm;
}

// 2^fraction. The fraction has 64 bits after the point, and the result 62.
ks_u64 ks_fixed_exp2(ks_u64 fraction) {
    ks_u64 one = ks_decode_u64(uvec2(0u, 1u << 30)), log_2 = ks_decode_u64(uvec2(0xd1cf79abu, 0xb17217f7u));
    ks_u64 natural = ks_upper64(ks_mul128(fraction, log_2), 0u), sum = one;
    for (uint k = 19u; k > 0u; k--) sum = ks_add(one, ks_div(ks_upper64(ks_mul128(sum, natural), 0u), ks_to_u64(k)));
    return sum;
}

// A power that has 58 bits after the point, as accurately as with doubles. Past the range of i64, it is the greatest.
ks_i64 ks_fixed_pow(ks_u64 base, ks_u64 power) {
    uvec4 logarithm = ks_mul128(ks_fixed_log2(base), power);
    uint twos = logarithm.w >> 20;
    if (twos > 62u) return ks_decode_i64(uvec2(~0u, ~0u >> 1));
    ks_u64 factor = ks_fixed_exp2(ks_upper64(logarithm, 12u));
    // Every step rounded down, and a root that is whole must not be cut to the number below it.
    factor = ks_add(factor, ks_shift_right(factor, ks_to_u64(53u)));
    return ks_to_i64(ks_shift_right(factor, ks_to_u64(62u - twos)));
}

{% for real in reals %}
// Where the true result is no number, this is zero.
ks_i64 ks_whole_pow(ks_i64 base, {{ real }} power) {
    if (ks_isnan(power) || ks_is_negative(base) && floor(power) != power) return ks_to_i64(0);
    if (floor(power) == power) return ks_whole_pow(base, ks_to_i64(clamp(power, -1e18, 1e18)));
    if (power < 0.0 || !ks_less(ks_to_i64(1), base)) return ks_to_i64(base == ks_to_i64(1));
    if (power == 0.5) return ks_to_i64(ks_whole_root(uvec4(ks_encode_i64(base), 0u, 0u)));
    return ks_fixed_pow(ks_to_u64(base), ks_to_u64(min(power, 63.5) * 288230376151711744.0));
}

{% endfor %}
