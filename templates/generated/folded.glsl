{# Ends a kernel whose line of workgroups was folded into a rectangle, which may have a few to spare. #}

#undef main
void main() {
    if (GROUP_INDEX < ks_GROUPS) ks_main();
}
