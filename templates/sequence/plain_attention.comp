// Attention with an online softmax on any device, with a thread for each query.
layout(local_size_x = 64) in;

void main() {
    uint line = THREAD_INDEX, query = line % QUERIES, matrix = line / QUERIES;
    if (matrix >= q_DIM0 * HEADS) return;
    float sums[WIDTH], peak = -KS_INFINITY, total = 0.0;
    for (uint channel = 0u; channel < WIDTH; channel++) sums[channel] = 0.0;

    for (uint key = 0u; key < KEYS; key++) {
        uint row = matrix * KEYS + key;
        float score = 0.0;
        for (uint channel = 0u; channel < DEPTH; channel++) {
            score += load_q(line * DEPTH + channel) * load_k(row * DEPTH + channel);
        }
        score = score * SCALE{{ " + float(load_mask(line * KEYS + key))" if mask else "" }};
        float highest = max(peak, score), origin = highest == -KS_INFINITY ? 0.0 : highest;
        float shrink = exp(peak - origin), weight = ks_exp(score - origin);
        peak = highest;
        total = total * shrink + weight;
        for (uint channel = 0u; channel < WIDTH; channel++) {
            sums[channel] = sums[channel] * shrink + weight * load_v(row * WIDTH + channel);
        }
    }
    uint start = ((matrix / HEADS * QUERIES + query) * HEADS + matrix % HEADS) * WIDTH;
    bool is_zero = KEYS == 0u{{ " || total == 0.0 || ks_isnan(total)" if attrs.zero_masked else "" }};
    for (uint channel = 0u; channel < WIDTH; channel++) store_y(start + channel, is_zero ? 0.0 : sums[channel] / total);
}
