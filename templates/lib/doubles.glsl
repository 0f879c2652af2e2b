{# Exponentials and logarithms of doubles, which GLSL lacks. A dvec2 here is a number and what rounding took off it. #}
// Mesa's roundEven cuts a double toward zero, and without AVX-512 its trunc leaves one over 2^24 as it is.
double ks_round(double x) {
    double whole = floor(abs(x)), rest = abs(x) - whole;
    bool is_odd = floor(0.5 * whole) != 0.5 * whole;
    return ks_copysign(rest > 0.5 || rest == 0.5 && is_odd ? whole + 1.0 : whole, x);
}

double ks_sqrt(double x) { return x < 0.0 ? KS_NAN : x == 0.0 || !ks_isfinite(x) ? x : sqrt(x); }
double ks_rsqrt(double x) { return 1.0 / ks_sqrt(x); }

// 2^power, from -1022 to 1023.
double ks_power_of_two(int power) { return packDouble2x32(uvec2(0u, power + 1023 << 20)); }

// The first 32 bits of log(2), whose multiples by an exponent are exact, and the rest.
#define KS_LOG_2_HIGH 0.6931471803691238lf
#define KS_LOG_2_LOW 1.9082149292705877e-10lf

dvec2 ks_exact_sum(double a, double b) {
    precise double sum = a + b, from_b = sum - a;
    precise double lost = (a - (sum - from_b)) + (b - from_b);
    return dvec2(sum, lost);
}

double ks_upper_half(double x) { return packDouble2x32(unpackDouble2x32(x) & uvec2(0xf8000000u, ~0u)); }

// The factors are cut in halves because fma need not be fused.
dvec2 ks_exact_product(double a, double b) {
    precise dvec2 high = dvec2(ks_upper_half(a), ks_upper_half(b)), low = dvec2(a, b) - high;
    precise double product = a * b;
    precise double lost = high.x * high.y - product + high.x * low.y + low.x * high.y + low.x * low.y;
    return dvec2(product, lost);
}

double ks_long_exp(dvec2 x) {
    double bounded = clamp(x.x, -750.0, 750.0), twos = floor(bounded / KS_LOG_2_HIGH + 0.5);
    precise double rest = bounded - twos * KS_LOG_2_HIGH + ((bounded == x.x ? x.y : 0.0) - twos * KS_LOG_2_LOW);
    precise double near_one = 1.0 + ks_exp_series(rest);
    precise double scaled = near_one * ks_power_of_two(int(twos) / 2) * ks_power_of_two(int(twos) - int(twos) / 2);
    return ks_isnan(x.x) ? x.x : scaled;
}

// The logarithm of a finite number over zero, to about 60 bits.
dvec2 ks_long_log(double x) {
    int lift = x < ks_power_of_two(-1022) ? 64 : 0;
    uvec2 bits = unpackDouble2x32(x * ks_power_of_two(lift));
    // The exponent that leaves a factor between the root of a half and the root of two.
    int twos = int(bits.y - 0x3fe6a09eu) >> 20;
    double factor = packDouble2x32(uvec2(bits.x, bits.y - (twos << 20)));

    // The factor is (1 + s) / (1 - s).
    dvec2 divisor = ks_exact_sum(factor, 1.0lf);
    precise double dividend = factor - 1.0, s = dividend / divisor.x;
    dvec2 undone = ks_exact_product(s, divisor.x);
    precise double s_lost = (dividend - undone.x - undone.y - s * divisor.y) / divisor.x;
    double series = 0.0;
    [[unroll]] for (int k = 25; k > 1; k -= 2) series = (series + 2.0 / double(k)) * (s * s);

    dvec2 large = ks_exact_sum(double(twos - lift) * KS_LOG_2_HIGH, 2.0 * s);
    precise double small = s * series + (2.0 * s_lost / (1.0 - s * s) + double(twos - lift) * KS_LOG_2_LOW + large.y);
    return ks_exact_sum(large.x, small);
}

double ks_exp(double x) { return ks_long_exp(dvec2(x, 0.0)); }

double ks_log(double x) { return x < 0.0 ? KS_NAN : x == 0.0 ? -KS_INFINITY : ks_isfinite(x) ? ks_long_log(x).x : x; }

// The exponential multiplies the logarithm's error by up to 700, so that has more bits than a double.
double ks_unsigned_pow(double base, double power) {
    if (base == 0.0 || !ks_isfinite(base)) return ks_exp(power * ks_log(base));
    dvec2 logarithm = ks_long_log(base), product = ks_exact_product(power, logarithm.x);
    return ks_long_exp(dvec2(product.x, product.y + power * logarithm.y));
}
