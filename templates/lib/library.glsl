{# The shared library. A kernel gets only the items that it reaches, in this order.

   An item starts in the first column, and all its other lines are indented or close a brace.
   `with.int64` and `with.float64` say whether the kernel uses those types. #}
{% set reals = ["float", "double"] if with.float64 else ["float"] %}
{% set wides = ["i64", "u64"] if with.int64 else [] %}
{% include "lib/grid.glsl" %}
{% include "lib/storage.glsl" %}
{% include "lib/arithmetic.glsl" %}
{% if with.int64 %}
{% if target.has.int64 %}
{% include "lib/int64_native.glsl" %}
{% else %}
{% include "lib/int64_emulated.glsl" %}
{% endif %}
{% endif %}
{% include "lib/integers.glsl" %}
{% include "lib/convert.glsl" %}
{% include "lib/math.glsl" %}
{% if with.int64 %}
{% include "lib/whole_powers.glsl" %}
{% endif %}
{% include "lib/activations.glsl" %}
{% include "lib/trigonometry.glsl" %}
{% include "lib/group.glsl" %}
{% include "lib/print.glsl" %}
