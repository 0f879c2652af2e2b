//! Names of dimensions are hints: in a module too, axes that are named alike may differ wherever the graph allows it.

use kernsmith::{DType::Bool, ErrorKind, Module, Options, Tensor};
use serde_json::json;

use crate::{
    harness::{LEAST, assert_close, model, run, tensor},
    sizes::{assert_as_if_fixed, free, graph, inputs},
};

#[track_caller]
fn assert_refused(module: &Module, given: &[(&'static str, Tensor)], words: &[&str]) {
    let error = run(module, given).unwrap_err();
    let text = error.to_string();
    assert!(error.kind() == ErrorKind::Invalid && words.iter().all(|word| text.contains(word)), "{text}");
    assert!(!text.contains('#') && !text.contains("size0"), "{text}");
}

#[test]
fn axes_that_the_graph_never_compares_differ_freely() {
    for name in ["None", "n"] {
        let ty = format!("f32[{name},2]");
        let model = graph(json!({ "a": ty, "b": ty, "c": ty }), json!({}), "s = Mul a c; y = Concat s b axis=0");
        let module = free(&LEAST, &model, &Options::new());
        for [a, b] in [[4, 4], [3, 50], [700, 2], [1, 6], [6, 1], [0, 3], [3, 0], [0, 1]] {
            assert_as_if_fixed(&LEAST, &model, &module, &[("a", &[a, 2]), ("b", &[b, 2]), ("c", &[a, 2])]);
        }
        let given = inputs(&[("a", &[3, 2]), ("b", &[3, 2]), ("c", &[4, 2])]);
        assert_refused(&module, &given, &[r#""c": f32[4,2]"#, r#"node "s" (Mul)"#, "a.shape[0] = c.shape[0]"]);
    }
}

#[test]
fn an_axis_of_one_broadcasts_against_its_namesake() {
    let model = graph(json!({ "a": "f32[?,?]", "b": "f32[?,?]" }), json!({}), "y = Sub a b");
    let module = free(&LEAST, &model, &Options::new());
    for [a, b] in [[[5, 3], [1, 3]], [[5, 1], [5, 9]], [[1, 1], [4, 6]], [[7, 1], [1, 2]]] {
        assert_as_if_fixed(&LEAST, &model, &module, &[("a", &a), ("b", &b)]);
    }
}

#[test]
fn a_value_or_a_range_holds_for_every_axis_of_its_name() {
    let model = graph(json!({ "a": "f32[n]", "b": "f32[n]" }), json!({}), "y = Concat a b axis=0");
    let ranged = free(&LEAST, &model, &Options::new().dim_range("n", 2..=9));
    assert_as_if_fixed(&LEAST, &model, &ranged, &[("a", &[2]), ("b", &[9])]);
    assert_refused(&ranged, &inputs(&[("a", &[2]), ("b", &[10])]), &[r#"input "b""#, "2..9"]);
    let fixed = free(&LEAST, &model, &Options::new().dim("n", [3]));
    assert_refused(&fixed, &inputs(&[("a", &[3]), ("b", &[4])]), &[r#""b""#]);
}

#[test]
fn a_formula_is_a_hint_too() {
    let model = graph(json!({ "a": "f32[n]", "b": "f32[n + n]" }), json!({}), "y = Concat a b axis=0");
    let module = free(&LEAST, &model, &Options::new().dim_range("n", 1..=50));
    for [a, b] in [[3, 6], [3, 7], [20, 2]] {
        assert_as_if_fixed(&LEAST, &model, &module, &[("a", &[a]), ("b", &[b])]);
    }
}

/// A decoder's first step and its later ones, merged: `x` alone, or else after both pasts.
fn merged() -> kernsmith::Model {
    let branch = |node| json!({ "graph": { "nodes": [node], "outputs": ["r"] } });
    let later = json!({ "op": "Concat", "inputs": ["keys", "values", "x"], "outputs": ["r"], "attrs": { "axis": 0 } });
    let first = json!({ "op": "Neg", "inputs": ["x"], "outputs": ["r"] });
    let branches = json!({ "then_branch": branch(later), "else_branch": branch(first) });
    let nodes = [
        json!({ "op": "If", "inputs": ["has_past"], "outputs": ["chosen"], "attrs": branches }),
        json!({ "op": "Abs", "inputs": ["chosen"], "outputs": ["y"] }),
    ];
    let ports = json!({ "x": "f32[n]", "keys": "f32[n]", "values": "f32[n]", "has_past": "bool[]" });
    model(&json!({ "inputs": ports, "nodes": nodes, "outputs": ["y"] }))
}

/// Checks `y` for each of `lengths`. `has_past` is left out where the module has it as a constant.
fn assert_merged(module: &Module, has_past: Option<bool>, lengths: &[[usize; 3]]) {
    for &[keys, values, x] in lengths {
        let mut given = inputs(&[("keys", &[keys]), ("values", &[values]), ("x", &[x])]);
        let read = &given[if has_past == Some(true) { 0 } else { 2 }..];
        let want = Vec::from_iter(read.iter().flat_map(|(_, part)| part.to_f64()).map(f64::abs));
        given.extend(has_past.map(|flag| ("has_past", tensor(Bool, &[], [f64::from(flag)]))));
        assert_close(&run(module, &given).unwrap()["y"], &tensor(kernsmith::DType::F32, &[want.len()], want));
    }
}

#[test]
fn a_past_that_nothing_reads_may_be_empty_or_of_any_length() {
    let options = Options::new().constant("has_past", tensor(Bool, &[], [0.0]));
    assert_merged(&free(&LEAST, &merged(), &options), None, &[[0, 0, 5], [1, 9, 5], [4, 0, 1], [2, 2, 0]]);
}

#[test]
fn namesakes_differ_through_stages() {
    let module = free(&LEAST, &merged(), &Options::new());
    assert_merged(&module, Some(false), &[[0, 0, 5]]);
    assert_merged(&module, Some(true), &[[3, 3, 3], [7, 20, 1], [0, 2, 5]]);
}

#[test]
fn a_stage_that_refuses_its_sizes_names_the_inputs_the_node_and_the_tensors_of_the_model() {
    let text = "mask = Greater x zero; kept = Compress x mask; y = Reshape kept pairs";
    let model = graph(json!({ "x": "f32[n]" }), json!({ "zero": 0.0, "pairs": [-1, 2] }), text);
    let odd = [("x", Tensor::new([4], &[1.0f32, -1.0, 2.0, 3.0]).unwrap())];
    let words = [r#"the inputs "x": f32[4]"#, r#"node "y" (Reshape)"#, "count(kept)=3"];
    assert_refused(&free(&LEAST, &model, &Options::new()), &odd, &words);
}
