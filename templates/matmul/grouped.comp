// Each row of x times the matrices that its `groups` pick from w, with a team for each sum.
#define Sum {{ y.glsl }}

{% include "lib/team.glsl" %}

void main() {
    uint at = min(TEAM_INDEX, y_LEN - 1u), pick = at / N, group = ks_index(load_groups(pick), w_DIM0);
    Sum sum = Sum(0.0);
    if (group < w_DIM0) {
        uint row = pick / groups_DIM1 * K, column = (group * N + at % N) * K;
        for (uint k = TEAM_LANE; k < K; k += TEAM) sum += load_x(row + k) * load_w(column + k);
    } else {
        report_fault();
    }
    sum = team_sum(sum);
    if (TEAM_LANE == 0u && TEAM_INDEX < y_LEN) store_y(at, sum);
}
