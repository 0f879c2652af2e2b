// The recurrence of linear attention, AT_ONCE tokens a pass. A thread holds one column of a head's state, which no
// other column affects; `last` carries it from pass to pass. `kept` is the share of each row that outlives a token.
layout(local_size_x = 64) in;

#define EACH_ROW for (uint row = 0u; row < ROWS; row++)

void main() {
    if (THREAD_INDEX >= last_LEN / ROWS) return;
    uint col = THREAD_INDEX % COLS, head = THREAD_INDEX / COLS % HEADS, batch = THREAD_INDEX / COLS / HEADS;
    uint top = (batch * HEADS + head) * ROWS * COLS + col;
    float state[ROWS];
    EACH_ROW state[row] = STEP == 0u ? load_first(top + row * COLS) : load_last(top + row * COLS);

    for (uint token = STEP * AT_ONCE; token < min((STEP + 1u) * AT_ONCE, TOKENS); token++) {
        uint at = (batch * TOKENS + token) * HEADS + head;
        float update = load_v(at * COLS + col), recalled = 0.0;
{% if kept or beta %}
        EACH_ROW {
    {% if kept %}
            state[row] *= load_kept(at * ROWS + row);
    {% endif %}
            recalled += state[row] * load_k(at * ROWS + row);
        }
{% endif %}
{% if beta %}
        update = load_beta(at) * (update - recalled);
{% endif %}
        EACH_ROW {
            state[row] += load_k(at * ROWS + row) * update;
{% if attrs.traces %}
            store_trace((at * ROWS + row) * COLS + col, state[row]);
{% endif %}
        }
        for (uint query = at * QUERIES; query < (at + 1u) * QUERIES; query++) {
            float sum = 0.0;
            EACH_ROW sum += load_q(query * ROWS + row) * state[row];
            store_y(query * COLS + col, SCALE * sum);
        }
    }
    EACH_ROW store_last(top + row * COLS, state[row]);
}
