{# Which chunks of a step each thread moves to shared memory. Its loads sweep down rows of `width` chunks. #}
shared Chunk staged[SHARED_BYTES / 16u];

// Eight threads store together. In rows of four chunks, they miss one another's banks only if four rows apart.
uint load_row(uint load, uint width) {
    uint row = gl_LocalInvocationIndex / width;
    if (width == 4u && THREADS % 32u == 0u) row = row & ~7u | (row & 1u) << 2 | (row & 7u) >> 1;
    return load * (THREADS / width) + row;
}

#define LOAD_COLUMN(width) (gl_LocalInvocationIndex % (width))

// Whether this thread's part of the last sweep lies past the rows.
bool is_spare(uint load, uint width, uint rows) {
    return (load + 1u) * THREADS > rows * width && load_row(load, width) >= rows;
}
