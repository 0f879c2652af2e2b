{# A main function for a kernel that defines `element(i)`, the value of `y` at each index.
   Launch it with `threads = "y.len | ceil_div(by=4)"`: four neighbours make one store. #}
layout(local_size_x = 128) in;

void main() {
    uint i = 4u * THREAD_INDEX;
    if (i >= y_LEN) return;
    uvec4 lanes = min(i + uvec4(0u, 1u, 2u, 3u), y_LEN - 1u);
    store4_y(i, {{ y.glsl4 }}(element(lanes.x), element(lanes.y), element(lanes.z), element(lanes.w)));
}
