{# staging.glsl for the matrix units: eight f16 move at once, as they are. #}
#define Chunk uvec4
#define READ_A read_bits_a
#define READ_B read_bits_b
#define HALVES(four) packFloat2x16(f16vec2((four).xy)), packFloat2x16(f16vec2((four).zw))
#define DECODE(elements, run, k) uvec4(HALVES(elements(run, (k) & ~7u)), HALVES(elements(run, (k) | 4u)))
#define B_STAGED_ROW(row) (row)
#define B_LAYOUT gl_CooperativeMatrixLayout{{ "ColumnMajor" if hooks.b_transposed else "RowMajor" }}
const uint CHUNK = 8u;

{% include "matmul/keep_halves.glsl" %}
