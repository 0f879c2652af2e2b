// Writes the coordinates of each element that holds, in the column after those of all earlier ones.
{% include "movement/non_zero/sum_before.glsl" %}
{% include "movement/non_zero/run.glsl" %}

void main() {
    uint bits = run_bits(), column = sum_before(uint(bitCount(bits)));
    if (bits != 0u) column += load_starts(GROUP_INDEX);
    for (; bits != 0u; bits &= bits - 1u) {
        uint rest = run_start() + uint(findLSB(bits));
{% for axis in range(end=x.rank) | reverse %}
        store_y({{ axis }}u * x_LEN + column, int(rest % x_DIM{{ axis }}));
        rest /= x_DIM{{ axis }};
{% endfor %}
        column++;
    }
}
