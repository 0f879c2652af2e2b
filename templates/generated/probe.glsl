{# Compiles only if shaderc knows `extension`. -#}
#version 450
#extension {{ extension }} : require
void main() {}
