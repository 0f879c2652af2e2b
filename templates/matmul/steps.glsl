{# The plain loop over K, for a kernel whose `multiply(base)` adds to its sums the step that is staged at `base`. #}
void multiply_all_steps() {
    start_fetching();
    uint base = 0u;
    [[dont_unroll]] for (uint k = k_start; k < k_end; k += BK) {
        stage(0u, base);
        barrier();
        fetch(0u, k + BK);
        multiply(base);
{% if STAGES == 1 %}
        barrier();
{% else %}
        base = STAGE_SIZE - base;
{% endif %}
    }
}
