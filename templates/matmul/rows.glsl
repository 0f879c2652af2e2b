{# The hook `rows` of a plain matmul: where the left factor's elements lie. #}
#define Row uint
#define A_PITCH a_STRIDE{{ a.rank - 2 if a is defined else 0 }}

Row find_row(uint start, uint m) {
    return start + m * A_PITCH;
}

// Where element `k` of a row lies, or false if it is a zero that no memory holds.
bool find_element(Row row, uint k, out uint at) {
    at = row + k;
    return true;
}
