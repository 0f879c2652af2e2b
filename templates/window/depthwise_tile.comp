// A convolution of images in which each filter sees its own channel. A thread sums four channels of a tile of ROWS by
// COLS pixels in registers, so each element that it loads serves many taps. The pixels of a tile lie one dilation
// apart, which makes their windows overlap as those of an undilated convolution do: they cover HEIGHT lines of WIDTH.
layout(local_size_x = 128) in;

uint channel;
vec4 sums[ROWS][COLS], line[WIDTH];

// The first place of a tile along an axis. Each block of `size * dilation` places holds `dilation` tiles.
uint first_place(uint tile, uint size, uint dilation) {
    return tile / dilation * size * dilation + tile % dilation;
}

// Places before an axis's start wrap around, and so compare as past its end.
void load_line(uint image, uint row, uint left) {
    uint origin = image * PITCH0 + row * PITCH1 + channel;
    [[unroll]] for (uint k = 0u; k < WIDTH; k++) {
        uint col = left + k * DILATION1;
        line[k] = vec4(0.0);
        if (col < IMAGE1) line[k] = load4_x(origin + col * FILTERS);
    }
}

// Adds the line, times one row of the kernel, to one row of the tile.
void add_line(uint row, uint kernel_row) {
    [[unroll]] for (uint tap = 0u; tap < KERNEL1; tap++) {
        vec4 weight = load4_w((kernel_row * KERNEL1 + tap) * FILTERS + channel);
        [[unroll]] for (uint col = 0u; col < COLS; col++) sums[row][col] += line[col * STRIDE1 + tap] * weight;
    }
}

void main() {
    uint tiles_down = ks_ceil_div(OUTPUT0, ROWS * DILATION0) * DILATION0;
    uint tiles_across = ks_ceil_div(OUTPUT1, COLS * DILATION1) * DILATION1;
    uint tile = THREAD_INDEX / (FILTERS / 4u), image = tile / tiles_across / tiles_down;
    if (image >= x_DIM0) return;
    channel = THREAD_INDEX % (FILTERS / 4u) * 4u;
    uint top = first_place(tile / tiles_across % tiles_down, ROWS, DILATION0);
    uint left = first_place(tile % tiles_across, COLS, DILATION1);

    [[unroll]] for (uint k = 0u; k < ROWS * COLS; k++) sums[k / COLS][k % COLS] = vec4(0.0);
    // Unrolled, the code would take longer to fetch than most layers take to run.
    [[dont_unroll]] for (uint k = 0u; k < HEIGHT; k++) {
        uint image_row = top * STRIDE0 - BEFORE0 + k * DILATION0;
        if (image_row >= IMAGE0) continue;
        load_line(image, image_row, left * STRIDE1 - BEFORE1);
        [[unroll]] for (uint row = 0u; row < ROWS; row++) {
            if (k - row * STRIDE0 < KERNEL0) add_line(row, k - row * STRIDE0);
        }
    }

    [[unroll]] for (uint k = 0u; k < ROWS * COLS; k++) {
        uint row = top + k / COLS * DILATION0, col = left + k % COLS * DILATION1;
        uint pixel = (image * OUTPUT0 + row) * OUTPUT1 + col;
        if (row < OUTPUT0 && col < OUTPUT1) store4_y(pixel * FILTERS + channel, sums[k / COLS][k % COLS]);
    }
}
