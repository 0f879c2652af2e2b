// y[i] = i.
int element(uint i) {
    return int(i);
}

{% include "lib/each_element.glsl" %}
