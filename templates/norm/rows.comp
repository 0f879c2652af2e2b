// The frame of a kernel that works on rows of COLS elements, with a team of TEAM threads on each.
// A thread holds HELD runs of its row in registers; with HELD of 0, it loads them again on each visit.
{% set is_cluster = TEAM > 1 and TEAM < THREADS %}
{% set four = "4" if COLS.multiple_of >= 4 else "" %}
#define Real {{ x.glsl }}
#define Run {{ x.glsl4 if four else x.glsl }}
const uint RUN = {{ four or 1 }}u;
layout(local_size_x = THREADS) in;

uint row, row_start, member;
{% if HELD > 0 %}
Run held[HELD];
#define EACH_RUN [[unroll]] \
    for (uint run = 0u, col = member * RUN; run < HELD; run++, col += TEAM * RUN) if (col < COLS)
#define X held[run]
{% else %}
#define EACH_RUN for (uint col = member * RUN; col < COLS; col += TEAM * RUN)
#define X load{{ four }}_x(row_start + col)
{% endif %}
{# Where a thread has few runs, what their epilogues read is in flight while the row is summed. #}
{% set prefetches = four and HELD > 0 and HELD <= 4 %}
{% if prefetches %}
Prefetched_y prefetched[HELD];
#define PUT(at, value) ks_y_store4(at, y_LEN, finish_prefetched_y(at, value, prefetched[run]))
{% else %}
#define PUT store{{ four }}_y
{% endif %}
#define STORE(value) if (TEAM == THREADS || row < x_DIM0) PUT(row_start + col, value)

Real row_sum(Run partial) {
    Real sum = {{ "partial.x + partial.y + partial.z + partial.w" if four else "partial" }};
    return {{ "subgroupClusteredAdd(sum, TEAM)" if is_cluster else "group_sum(sum)" if TEAM > 1 else "sum" }};
}

Real row_max(Run partial) {
    Real most = {{ "max(max(partial.x, partial.y), max(partial.z, partial.w))" if four else "partial" }};
    return {{ "subgroupClusteredMax(most, TEAM)" if is_cluster else "group_max(most)" if TEAM > 1 else "most" }};
}

{# The hook defines `work_on_row()`. #}
{{ hooks.row }}

void main() {
    uint thread = {{ "gl_SubgroupID * LANES + gl_SubgroupInvocationID" if is_cluster else "gl_LocalInvocationIndex" }};
    row = GROUP_INDEX * (THREADS / TEAM) + thread / TEAM;
    // Spare teams repeat the last row. Were they to leave, the rest of their subgroup need not run together again.
    row_start = min(row, x_DIM0 - 1u) * COLS;
    member = thread % TEAM;
{% if HELD > 0 %}
    EACH_RUN X = load{{ four }}_x(row_start + col);
{% endif %}
{% if prefetches %}
    EACH_RUN prefetched[run] = prefetch4_y(row_start + col, col);
{% endif %}
    work_on_row();
}
