{# As each_element.glsl, where `element(i)` gives the four values of `y` from `i`, a multiple of four. #}
layout(local_size_x = 128) in;

void main() {
    uint i = 4u * THREAD_INDEX;
    if (i < y_LEN) store4_y(i, element(i));
}
