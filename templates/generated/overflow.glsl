{# Watches what a thread stores as f16 for a finite value that would round to infinity. It takes two integer
   instructions a value and no branch, so loads still overlap; the thread reports once, as it ends. #}
// A float's excess is how far its bits, shifted past the sign, lie above those of 65520. Smaller floats wrap around.
const uint KS_FIRST_OVERFLOW = 0x477ff000u << 1;
const uint KS_INFINITE_EXCESS = (0x7f800000u << 1) - KS_FIRST_OVERFLOW;
uint ks_least_excess = KS_INFINITE_EXCESS;

float ks_watch(float value) {
    ks_least_excess = min(ks_least_excess, floatBitsToUint(value) * 2u - KS_FIRST_OVERFLOW);
    return value;
}

vec4 ks_watch4(vec4 value) {
    return vec4(ks_watch(value.x), ks_watch(value.y), ks_watch(value.z), ks_watch(value.w));
}

