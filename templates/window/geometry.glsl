{# A sliding window over `rank` axes of channels-last data. The sizes IMAGE, OUTPUT, KERNEL, STRIDE, DILATION and
   BEFORE have a number for each axis, and PITCH gives the distance between images and then along each axis.
   Places before an axis's start wrap around, and so compare as past its end. #}
{% set rank = KERNEL | length %}
const uint TAPS = 1u{% for axis in range(end=rank) %} * KERNEL{{ axis }}{% endfor %};

// A position, and its distance in memory from the origin.
struct Spot {
    uint at;
    uint place[{{ rank }}];
};

// The first corner of the window of an output pixel, counted through all images.
Spot window_corner(uint pixel) {
    Spot corner;
    corner.at = 0u;
{% for axis in range(end=rank) | reverse %}
    corner.place[{{ axis }}] = pixel % OUTPUT{{ axis }} * STRIDE{{ axis }} - BEFORE{{ axis }};
    corner.at += corner.place[{{ axis }}] * PITCH{{ axis + 1 }};
    pixel /= OUTPUT{{ axis }};
{% endfor %}
    corner.at += pixel * PITCH0;
    return corner;
}

// A tap's offset from the corner.
Spot window_tap(uint tap) {
    Spot offset;
    offset.at = 0u;
{% for axis in range(end=rank) | reverse %}
    offset.place[{{ axis }}] = tap % KERNEL{{ axis }} * DILATION{{ axis }};
    offset.at += offset.place[{{ axis }}] * PITCH{{ axis + 1 }};
    tap /= KERNEL{{ axis }};
{% endfor %}
    return offset;
}

bool is_inside(Spot corner, Spot tap) {
    return true{% for axis in range(end=rank) %}
        && corner.place[{{ axis }}] + tap.place[{{ axis }}] < IMAGE{{ axis }}{% endfor %};
}
