{# Ends a kernel that has work before or after its own `main`. #}

#undef main
void main() {
{% if header.wraps_grid %}
    // The line of workgroups was wrapped into a rectangle, which may have a few to spare.
    if (GROUP_INDEX >= ks_GROUPS) return;
{% endif %}
    ks_main();
{% if generated.overflow_word is not none %}
    ks_report_overflow();
{% endif %}
}
