{# A statement on unit `j` of `memory`, in whichever window holds it: the unit stands between the texts `around`. #}
{% set size = generated.window_bytes // unit[2] %}
{% for window in range(end=memory.windows) %}
{% set place = "ks_" ~ m ~ "_" ~ unit[0] ~ window ~ ("[j]" if loop.first else "[j - " ~ (window * size) ~ "u]") %}
{% set condition = "" if loop.last else "if (j < " ~ ((window + 1) * size) ~ "u) " %}
    {{ "" if loop.first else "else " }}{{ condition }}{{ around[0] }}{{ place }}{{ around[1] }};
{% endfor %}
