//! What can never run is refused when a session opens, in a message that fits a screen.

use kernsmith::{Error, ErrorKind, Hint, Session, Tensor};
use serde_json::{Value, json};

use crate::harness::DEVICE;

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

fn open(inputs: Value, nodes: &[Value]) -> kernsmith::Result<Session> {
    let graph = json!({ "inputs": inputs, "nodes": nodes, "outputs": ["y"] });
    Session::options().device(DEVICE.clone()).open_bytes(graph.to_string())
}

#[track_caller]
fn refusal(inputs: Value, nodes: &[Value]) -> Error {
    let error = open(inputs, nodes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    error
}

#[test]
fn nodes_are_counted_by_op_within_a_screen() {
    let name = |layer: usize| format!("/{}layers.{layer}/output", "model/".repeat(30));
    let mut nodes = vec![node("Neg", &["x"], &name(0))];
    for layer in 1..=600 {
        nodes.push(node(&format!("acme.Op{}", (layer - 1) % 30), &[&name(layer - 1)], &name(layer)));
    }
    nodes.push(node("Abs", &[&name(600)], "y"));
    let error = refusal(json!({ "x": "f32[n]" }), &nodes);
    let message = error.message();
    assert!(message.lines().count() <= 12 && message.lines().all(|line| line.len() <= 200), "{message}");
    assert!(
        message.contains("\n  20 nodes like \"/model/") && message.contains("layers.1/output\" (acme.Op0): no such op")
    );
    assert!(message.contains("and 400 more: 20 of acme.Op10, "), "{message}");
    assert_eq!(error.hints(), [Hint::CutAtOutputs(vec![name(0)]), Hint::AddOps]);
}

#[test]
fn ops_in_branches_and_behind_counts_are_found_and_count_once() {
    let branch =
        |op: &str| json!({ "graph": { "nodes": [node(op, &["x"], "a"), node(op, &["a"], "b")], "outputs": ["b"] } });
    let mut choice = node("If", &["flag"], "chosen");
    choice["attrs"] = json!({ "then_branch": branch("Neg"), "else_branch": branch("acme.Inner") });
    let nodes = [choice, node("NonZero", &["chosen"], "places"), node("acme.Behind", &["places"], "y")];
    for x in ["f32[4]", "f32[n]"] {
        let message = refusal(json!({ "x": x, "flag": "bool[]" }), &nodes).message().to_owned();
        let lines = Vec::from_iter(message.lines().skip(1));
        assert_eq!(lines, ["  2 nodes like \"a\" (acme.Inner): no such op", "  node \"y\" (acme.Behind): no such op"]);
    }
}

#[test]
fn only_advice_that_works_is_given() {
    let nodes = [node("NonZero", &["x"], "places"), node("StringConcat", &["places", "places"], "y")];
    let error = refusal(json!({ "x": "f32[n]" }), &nodes);
    assert_eq!(error.hints(), [Hint::CutAtOutputs(vec!["places".into()])], "no folder of ops brings strings");
}

#[test]
fn a_type_that_an_op_lacks_is_refused_whatever_the_sizes() {
    let error = refusal(json!({ "x": "i32[n,m]" }), &[node("Erf", &["x"], "t"), node("Softmax", &["x"], "y")]);
    assert!(error.message().contains("(Softmax): input 0 (`x`) is i32"), "{error}");
}

#[test]
fn a_model_that_only_some_sizes_suit_opens() {
    let mut pad = node("ks.Pad", &["x", "fill"], "y");
    pad["attrs"] = json!({ "before": [1], "after": [0] });
    let session = open(json!({ "x": "f32[n]", "fill": "f32[m]" }), &[pad]).unwrap();
    let inputs = [("x", Tensor::new([2], &[1f32, 2.0]).unwrap()), ("fill", Tensor::new([1], &[7f32]).unwrap())];
    assert_eq!(session.run(inputs).unwrap()["y"].to_f64(), [7.0, 1.0, 2.0]);
}
