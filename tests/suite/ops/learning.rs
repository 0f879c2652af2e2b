//! Features and optimizers, on values that were worked out from their definitions.

use kernsmith::{
    DType::{F32, I32, I64},
    Tensor,
};

use crate::harness::{Case, tensor};

fn floats<const N: usize>(values: [f64; N]) -> Tensor {
    tensor(F32, &[N], values)
}

#[test]
fn features_are_picked_from_the_last_axis() {
    let case = Case::new("ai.onnx.ml.ArrayFeatureExtractor").input(&floats([5.0, 6.0, 7.0]));
    case.input(&tensor(I64, &[2, 1], [2.0, 0.0])).check(&[tensor(F32, &[1, 2], [7.0, 5.0])]);
}

#[test]
fn n_grams_are_counted_across_skips_and_weighted() {
    // The pool is 1, 2, (1, 2) and (2, 2).
    let case = Case::new("TfIdfVectorizer").attr("pool_int64s", [1, 2, 1, 2, 2, 2]).attr("ngram_counts", [0, 2]);
    let case = case.attr("ngram_indexes", [0, 1, 3, 2]).attr("weights", [0.5, 0.25, 2.0, 3.0]);
    let case = case.attr("max_gram_length", 2).attr("max_skip_count", 1);
    let case = case.input(&tensor(I32, &[2, 4], [1.0, 2.0, 2.0, 2.0, 2.0, 9.0, 9.0, 1.0]));
    for (mode, shortest, want) in [
        ("TF", 1, [1.0, 3.0, 3.0, 2.0, 1.0, 1.0, 0.0, 0.0]),
        ("IDF", 1, [0.5, 0.25, 3.0, 2.0, 0.5, 0.25, 0.0, 0.0]),
        ("TFIDF", 2, [0.0, 0.0, 9.0, 4.0, 0.0, 0.0, 0.0, 0.0]),
    ] {
        case.clone().attr("mode", mode).attr("min_gram_length", shortest).check(&[tensor(F32, &[2, 4], want)]);
    }
}

/// A rate of a half, and a weight of 4 whose gradient is 3 with its penalty.
fn step(optimizer: &str, steps: f64, states: &[f64]) -> Case {
    let case = Case::new(&format!("ai.onnx.preview.training.{optimizer}")).attr("norm_coefficient", 0.25);
    let case = case.input(&tensor(F32, &[], [0.5])).input(&tensor(I64, &[], [steps]));
    [4.0, 2.0].iter().chain(states).fold(case, |case, &value| case.input(&floats([value])))
}

#[test]
fn optimizers_take_their_first_and_their_later_steps() {
    let check = |case: Case, want: &[f64]| case.check(&Vec::from_iter(want.iter().map(|&value| floats([value]))));
    check(step("Adagrad", 2.0, &[16.0]).attr("epsilon", 1.0).attr("decay_factor", 0.5), &[3.875, 25.0]);

    let momentum =
        |steps, mode| step("Momentum", steps, &[2.0]).attr("alpha", 0.5).attr("beta", 2.0).attr("mode", mode);
    check(momentum(0.0, "standard"), &[2.0, 4.0]);
    check(momentum(1.0, "nesterov"), &[0.75, 7.0]);

    let adam = |steps| step("Adam", steps, &[1.0, 9.0]).attr("alpha", 0.25).attr("beta", 0.75).attr("epsilon", 2.0);
    check(adam(0.0), &[3.75, 2.5, 9.0]);
    check(adam(1.0).attr("norm_coefficient_post", 0.5), &[(4.0 - 0.25 * 0.5 / 0.75) / 2.0, 2.5, 9.0]);
}
