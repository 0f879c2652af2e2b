// The first `count` of eight f16, and then zeros.
uvec4 keep(uvec4 chunk, uint count) {
    uvec4 even = uvec4(0u, 2u, 4u, 6u);
    return chunk & (uvec4(lessThan(even, uvec4(count))) * 0xffffu
        | uvec4(lessThan(even + 1u, uvec4(count))) * 0xffff0000u);
}
