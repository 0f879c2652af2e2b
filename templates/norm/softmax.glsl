{# Softmax, or its logarithm, in the frame of rows.comp. #}
Run powers(Run run) {
{% if x.type != "f64" %}
    return exp(run);
{% elif COLS.multiple_of >= 4 %}
    return Run(ks_exp(run.x), ks_exp(run.y), ks_exp(run.z), ks_exp(run.w));
{% else %}
    return ks_exp(run);
{% endif %}
}

void work_on_row() {
    Run highest = Run(-KS_MAX_{{ x.glsl | upper }}), sum = Run(0.0);
    EACH_RUN highest = max(highest, X);
    Real peak = row_max(highest);
    EACH_RUN sum += powers(X - peak);
    Real total = row_sum(sum);
{% if attrs.log %}
    Real shift = ks_log(total);
    EACH_RUN STORE(X - peak - shift);
{% else %}
    Real scale = 1.0 / total;
    EACH_RUN STORE(powers(X - peak) * scale);
{% endif %}
}
