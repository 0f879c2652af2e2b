{# Layer and RMS norms, in the frame of rows.comp. #}
// A size would be rounded to a float.
const Real EPSILON = {{ attrs.epsilon }}{{ "lf" if x.type == "f64" else "" }};

void work_on_row() {
    Run sum = Run(0.0), squares = Run(0.0);
    Real mean = 0.0, error = 0.0;
{% if attrs.centre %}
    EACH_RUN sum += X;
    mean = row_sum(sum) / Real(COLS);
    sum = Run(0.0);
{% endif %}
    EACH_RUN {
        precise Run centred = X - mean;
        sum += centred;
        squares += centred * centred;
    }
{% if attrs.centre and x.bytes > 2 %}
    // Rounding a large mean loses much of a small spread; what is left over gives it back.
    error = row_sum(sum) / Real(COLS);
{% endif %}
    Real scale = ks_rsqrt(ks_max(row_sum(squares) / Real(COLS) - error * error, Real(0.0)) + EPSILON);
    EACH_RUN {
        precise Run centred = X - mean - error;
        STORE(centred * scale);
    }
}
