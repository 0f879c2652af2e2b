{# These do nothing, until the sanitiser puts a probe at each call. #}
{% for types in [["float", "vec"], ["int", "ivec"], ["uint", "uvec"], ["bool", "bvec"]] %}
void ks_print({{ types[0] }} value) {}
{% for width in [2, 3, 4] %}
void ks_print({{ types[1] }}{{ width }} value) {}
{% endfor %}
{% endfor %}
