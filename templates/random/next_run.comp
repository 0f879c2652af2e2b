// Adds one to the count in x[2..4].
uvec4 element(uint i) {
    uvec4 state = load4_x(0u);
    state.z += 1u;
    state.w += uint(state.z == 0u);
    return state;
}

{% include "lib/each_run.glsl" %}
