//! Ops on free dimensions: none may need as a number what it can leave free.

use kernsmith::{DType::F32, Options};
use serde_json::{Value, json};

use crate::{
    harness::{FULL, assert_close, run, tensor},
    sizes::{assert_as_if_fixed, free, graph, weight},
};

/// `y` of one input `x`, whose type has free axes, at each of `shapes`.
#[track_caller]
fn assert_stays_free(ty: &str, constants: Value, text: &str, shapes: &[&[usize]]) {
    let model = graph(json!({ "x": ty }), constants, text);
    let module = free(&FULL, &model, &Options::new());
    shapes.iter().for_each(|shape| assert_as_if_fixed(&FULL, &model, &module, &[("x", shape)]));
}

#[test]
fn a_matmul_of_two_activations_takes_any_lengths() {
    let text = "t = Transpose x; y = MatMul x t";
    assert_stays_free("f32[rows,terms]", json!({}), text, &[&[3, 5], &[40, 67], &[33, 128]]);
}

#[test]
fn a_recurrent_layer_takes_any_length() {
    let constants = json!({ "w": weight("f32[1,15,4]", 1), "r": weight("f32[1,15,5]", 2) });
    assert_stays_free("f32[time,2,4]", constants, "y = GRU x w r", &[&[1, 2, 4], &[6, 2, 4], &[37, 2, 4]]);
}

#[test]
fn sorting_takes_any_length() {
    let text = "k = Shape x start=1; y = TopK x k";
    assert_stays_free("f32[2,n]", json!({}), text, &[&[2, 1], &[2, 7], &[2, 513], &[2, 4500]]);
}

#[test]
fn resizing_takes_any_length() {
    let ways = [
        ("[1.0, 1.0, 1.5]", r#"mode="linear""#),
        ("[1.0, 1.0, 0.33333334]", r#"mode="cubic""#),
        ("[1.0, 1.0, 2.0]", r#"mode="linear" coordinate_transformation_mode="align_corners""#),
        ("[1.0, 1.0, 0.75]", r#"mode="nearest""#),
        ("[1.0, 1.0, 2.5]", r#"mode="nearest" nearest_mode="ceil" coordinate_transformation_mode="asymmetric""#),
    ];
    for (scales, attrs) in ways {
        let constants =
            json!({ "none": { "type": "f32[0]", "values": [] }, "scales": scales.parse::<Value>().unwrap() });
        let text = format!("y = Resize x none scales {attrs}");
        assert_stays_free("f32[1,2,n]", constants, &text, &[&[1, 2, 4], &[1, 2, 9], &[1, 2, 101]]);
    }
}

#[test]
fn transforms_and_norms_leave_their_other_axes_free() {
    let constants =
        || json!({ "hop": 4, "window": weight("f32[8]", 1), "gain": weight("f32[1]", 2), "zero": 0.0, "one": 1.0 });
    let shapes: &[&[usize]] = &[&[1, 8], &[1, 43]];
    assert_stays_free("f32[1,n]", constants(), "y = STFT x hop window", shapes);
    assert_stays_free("f32[1,n]", constants(), r#"y = Einsum x x equation="bi,bj->ij""#, shapes);
    assert_stays_free("f32[1,n]", constants(), "n = Size x; end = Cast n to=1; y = Range zero end one", shapes);
    assert_stays_free(
        "f32[b,1,600]",
        constants(),
        "y = InstanceNormalization x gain gain",
        &[&[1, 1, 600], &[5, 1, 600]],
    );
}

#[test]
fn antialiasing_and_exclusion_take_any_length() {
    let constants = || json!({ "wanted": [2, 7], "third": [1.0, 0.33333334] });
    let shapes: &[&[usize]] = &[&[2, 3], &[2, 7], &[2, 10], &[2, 301]];
    for node in [
        r#"y = Resize x _ _ wanted mode="cubic" antialias=1 exclude_outside=1 cubic_coeff_a=-0.5"#,
        r#"y = Resize x _ third mode="linear" antialias=1 coordinate_transformation_mode="half_pixel_symmetric""#,
    ] {
        assert_stays_free("f32[2,n]", constants(), node, shapes);
    }
}

/// Some drivers cut a loop of that many turns.
#[test]
fn a_fixed_axis_beside_a_free_one_may_shrink_to_one_place() {
    let text = r#"y = Resize x _ _ wanted mode="linear" antialias=1 exclude_outside=1"#;
    let model = graph(json!({ "x": "f32[n,100000]" }), json!({ "wanted": [2, 1] }), text);
    let module = free(&FULL, &model, &Options::new().dim_range("n", 3..=4));
    let ramp = tensor(F32, &[3, 100_000], (0..300_000).map(|place| f64::from(place % 100_000) / 99_999.0));
    assert_close(&run(&module, &[("x", ramp)]).unwrap()["y"], &tensor(F32, &[2, 1], [0.5, 0.5]));
}

#[test]
fn an_image_of_any_width_keeps_its_aspect_ratio() {
    for policy in ["not_larger", "not_smaller"] {
        let text = format!(r#"y = Resize x _ _ wanted mode="linear" antialias=1 keep_aspect_ratio_policy="{policy}""#);
        assert_stays_free("f32[30,w]", json!({ "wanted": [8, 8] }), &text, &[&[30, 30], &[30, 47], &[30, 7]]);
    }
}

/// Its data is bound in parts, so the largest sizes that are traced outgrow nothing but the input's own buffer.
#[test]
fn a_scatter_takes_any_count_of_rows() {
    let constants = json!({ "rows": [[2], [0]], "updates": weight("f32[2,16]", 1) });
    assert_stays_free("f32[n,16]", constants, "y = ScatterND x rows updates", &[&[3, 16], &[500, 16]]);
}

#[test]
fn layers_with_a_state_take_any_batch_and_length() {
    let shapes: &[&[usize]] = &[&[1, 1, 8], &[3, 21, 8], &[2, 0, 8]];
    let text = "t = Transpose x perm=[0,2,1]; y = CausalConvWithState t w";
    assert_stays_free("f32[batch,seq,8]", json!({ "w": weight("f32[8,1,3]", 1) }), text, shapes);
    let text = r#"y = LinearAttention x x x q_num_heads=2 kv_num_heads=2 update_rule="linear""#;
    assert_stays_free("f32[batch,seq,8]", json!({}), text, shapes);
}

#[test]
fn experts_take_any_count_of_tokens() {
    let text = "best = ArgMax x axis=1; y = GroupedMatMul x w best";
    assert_stays_free("f32[n,4]", json!({ "w": weight("f32[4,4,6]", 1) }), text, &[&[1, 4], &[5, 4], &[300, 4]]);
}

#[test]
fn quantising_leaves_the_other_axes_free() {
    let constants = || json!({ "scales": [0.1, 0.2, 0.05, 0.3], "count": 4 });
    let quantised = "q = QuantizeLinear x scales axis=1";
    for rest in ["y = DequantizeLinear q scales axis=1", "words = Pack q bits=5; y = Unpack words count bits=5"] {
        assert_stays_free("f32[n,4]", constants(), &format!("{quantised}; {rest}"), &[&[1, 4], &[77, 4]]);
    }
}

#[test]
fn grids_and_windows_take_any_image() {
    let constants = || {
        json!({
            "theta": weight("f32[1,2,3]", 1), "w": weight("f32[3,2,1,1]", 2), "block": [2, 1], "one_more": [1, 0],
            "columns": [1, 2, -1],
        })
    };
    for text in [
        "size = Shape x; y = AffineGrid theta size",
        "y = DeformConv x w x",
        "size = Shape x start=2; image = Add size one_more; c = Reshape x columns; y = Col2Im c image block",
        "places = Cast x to=7; same = Cast places to=1; y = MaxUnpool same places kernel_shape=[2,2] strides=[2,2]",
    ] {
        assert_stays_free("f32[1,2,h,w]", constants(), text, &[&[1, 2, 1, 1], &[1, 2, 5, 18]]);
    }
}

#[test]
fn rows_are_free_in_losses_features_and_reductions() {
    let constants = || json!({ "nine": 9.0, "first": [0], "picked": [2, 0], "place": 1 });
    let integers = "big = Mul x nine; whole = Cast big to=7";
    let grams = "min_gram_length=1 max_gram_length=2 max_skip_count=1 ngram_counts=[0,2] ngram_indexes=[0,1,2]";
    for text in [
        "labels = ArgMin x axis=1 keepdims=0; y = SoftmaxCrossEntropyLoss x labels",
        "y = ai.onnx.ml.ArrayFeatureExtractor x picked",
        "parts = SplitToSequence x axis=1 keepdims=0; y = SequenceAt parts place",
        &format!("{integers}; y = ReduceMean whole first"),
        &format!("{integers}; sizes = Abs whole; y = ReduceLogSum sizes first"),
        &format!(r#"{integers}; y = TfIdfVectorizer whole mode="TF" {grams} pool_int64s=[0,3,1,2]"#),
    ] {
        assert_stays_free("f32[n,3]", constants(), text, &[&[1, 3], &[130, 3]]);
    }
    assert_stays_free("f32[n,3,3]", json!({}), "y = Det x", &[&[1, 3, 3], &[70, 3, 3]]);
}
