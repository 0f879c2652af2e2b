// Decodes blocks in GGUF's formats.
{% include "quantize/blocks.glsl" %}

float element(uint i) {
    block = i / y_DIM1 * BYTES;
    return decode(i % y_DIM1);
}

{% include "lib/each_element.glsl" %}
