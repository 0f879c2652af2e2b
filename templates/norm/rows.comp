// The frame of a kernel that works on rows of COLS elements, with a team of TEAM threads on each.
// A thread holds HELD runs of its row in registers; with HELD of 0, it loads them again on each visit.
{% set four = "4" if COLS.multiple_of >= 4 else "" %}
#define Real {{ x.glsl }}
#define Run {{ x.glsl4 if four else x.glsl }}
const uint RUN = {{ four or 1 }}u;
layout(local_size_x = THREADS) in;

uint row_start, member;
{% if HELD > 0 %}
Run held[HELD];
#define EACH_RUN [[unroll]] for (uint turn = 0u, col = member * RUN; turn < HELD; turn++, col += TEAM * RUN) if (col < COLS)
#define X held[turn]
{% else %}
#define EACH_RUN for (uint col = member * RUN; col < COLS; col += TEAM * RUN)
#define X load{{ four }}_x(row_start + col)
{% endif %}
#define STORE(value) store{{ four }}_y(row_start + col, value)

Real row_sum(Run partial) {
    return {{ "group_sum" if TEAM > 1 else "" }}({{ "partial.x + partial.y + partial.z + partial.w" if four else "partial" }});
}

Real row_max(Run partial) {
    return {{ "group_max" if TEAM > 1 else "" }}({{ "max(max(partial.x, partial.y), max(partial.z, partial.w))" if four else "partial" }});
}

{% if op == "ks.Softmax" %}
{% include "norm/softmax.glsl" %}
{% else %}
{% include "norm/normalize.glsl" %}
{% endif %}

void main() {
{% if TEAM == 1 %}
    if (THREAD_INDEX >= x_DIM0) return;
{% endif %}
    row_start = {{ "THREAD_INDEX" if TEAM == 1 else "GROUP_INDEX" }} * COLS;
    member = gl_LocalInvocationIndex % TEAM;
{% if HELD > 0 %}
    EACH_RUN X = load{{ four }}_x(row_start + col);
{% endif %}
    work_on_row();
}
