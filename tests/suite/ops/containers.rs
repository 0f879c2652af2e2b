//! Sequences and optionals.

use kernsmith::{
    DType::{F32, I64},
    Options, Result, Session,
};
use serde_json::{Value, json};

use crate::harness::{DEVICE, LEAST, model, run, tensor};

/// Nodes such as `y = SequenceAt parts one`, with semicolons between them. `@name` gives an attribute from `graphs`.
fn nodes(text: &str, graphs: &Value) -> Vec<Value> {
    let node = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        let mut node = json!({ "op": words[2], "inputs": [], "outputs": [words[0]], "attrs": {} });
        for &word in &words[3..] {
            match (word.strip_prefix('@'), word.split_once('=')) {
                (Some(name), _) => node["attrs"][name] = json!({ "graph": graphs[name] }),
                (_, Some((name, value))) => node["attrs"][name] = value.parse().unwrap(),
                _ => node["inputs"].as_array_mut().unwrap().push(word.into()),
            }
        }
        node
    };
    text.split(';').map(node).collect()
}

fn subgraph(inputs: &[&str], text: &str, outputs: &[&str]) -> Value {
    json!({ "inputs": inputs, "nodes": nodes(text, &Value::Null), "outputs": outputs })
}

/// The shape and the elements of `y`, where `x` is [[0, 1, 2], [3, 4, 5]] and `at` is -2.
fn result(text: &str, graphs: &Value) -> Result<(Vec<usize>, Vec<f64>)> {
    let graph = json!({
        "inputs": { "x": "f32[2,3]", "at": "i64[]" },
        "constants": { "zero": 0, "two": 2, "three": 3, "last": -1, "lengths": [1, 0, 2], "yes": true },
        "nodes": nodes(text, graphs),
        "outputs": ["y"],
    });
    let inputs = [("x", tensor(F32, &[2, 3], (0..6).map(f64::from))), ("at", tensor(I64, &[], [-2.0]))];
    let outputs = run(LEAST.compile(&model(&graph), &Options::new())?.module(), &inputs)?;
    Ok((outputs["y"].shape().to_vec(), outputs["y"].to_f64()))
}

#[track_caller]
fn check(text: &str, graphs: &Value, shape: &[usize], want: &[i32]) {
    let want = (shape.to_vec(), want.iter().copied().map(f64::from).collect());
    assert_eq!(result(text, graphs).unwrap_or_else(|error| panic!("{text}: {error}")), want, "{text}");
}

const COLUMNS: &str = "s = SplitToSequence x axis=-1 keepdims=0";

#[test]
fn a_tensor_is_split_edited_and_put_together() {
    let none = &Value::Null;
    check("s = SplitToSequence x two axis=1; y = SequenceAt s last", none, &[2, 1], &[2, 5]);
    check("s = SplitToSequence x lengths axis=1 keepdims=0; y = SequenceAt s two", none, &[2, 2], &[1, 2, 4, 5]);
    check("s = SplitToSequence x; t = Identity s; y = SequenceLength t", none, &[], &[2]);
    check("s = SequenceConstruct x x; y = ConcatFromSequence s axis=0", none, &[4, 3], &[0, 1, 2, 3, 4, 5].repeat(2));
    check(&format!("{COLUMNS}; y = SequenceAt s at"), none, &[2], &[1, 4]);

    let moved = "c = SequenceAt s zero; t = SequenceErase s zero; u = SequenceInsert t c last";
    check(
        &format!("{COLUMNS}; {moved}; y = ConcatFromSequence u axis=-1 new_axis=1"),
        none,
        &[2, 3],
        &[1, 0, 2, 4, 3, 5],
    );
    check(&format!("{COLUMNS}; t = SequenceErase s; y = ConcatFromSequence t axis=0"), none, &[4], &[0, 3, 1, 4]);
}

#[test]
fn subgraphs_carry_give_and_map_sequences() {
    let body = "c = SequenceAt s i; square = Mul c c; more = SequenceInsert list square zero";
    let graphs = json!({ "body": subgraph(&["i", "on", "list"], body, &["on", "more"]) });
    let text = format!("{COLUMNS}; e = SequenceEmpty; t = Loop three yes e @body; y = ConcatFromSequence t axis=0");
    check(&text, &graphs, &[6], &[4, 25, 1, 16, 0, 9]);

    let branch = |text: &str| subgraph(&[], text, &["s"]);
    let graphs = json!({ "then_branch": branch(COLUMNS), "else_branch": branch("s = SequenceEmpty") });
    check("t = If yes @then_branch @else_branch; y = SequenceLength t", &graphs, &[], &[3]);

    let graphs = json!({ "body": subgraph(&["a", "b"], "sum = Add a b", &["sum"]) });
    let text = format!("{COLUMNS}; c = SequenceAt s two; t = SequenceMap s c @body; y = ConcatFromSequence t axis=0");
    check(&text, &graphs, &[6], &[2, 8, 3, 9, 4, 10]);
}

#[test]
fn an_optional_is_empty_or_its_element() {
    let none = &Value::Null;
    check("o = Optional; p = Identity o; y = OptionalHasElement p", none, &[], &[0]);
    check("s = SequenceEmpty; o = Optional s; y = OptionalHasElement o", none, &[], &[1]);
    check(&format!("{COLUMNS}; o = Optional s; t = OptionalGetElement o; y = SequenceAt t two"), none, &[2], &[2, 5]);
}

#[test]
fn misuse_is_refused() {
    let cases = [
        ("y = SequenceConstruct x", "is a sequence"),
        ("s = SequenceConstruct x; y = Shape s", "is a sequence"),
        ("s = SequenceConstruct x; t = SequenceConstruct s; y = SequenceLength t", "is a sequence"),
        ("o = Optional; y = Not o", "is an empty optional"),
        ("o = Optional; y = OptionalGetElement o", "is empty"),
        ("y = SequenceLength x", "not a sequence"),
        ("s = SequenceConstruct x x; y = SequenceAt s two", "no position 2"),
        ("s = SequenceEmpty; t = SequenceInsert s at; y = SequenceLength t", "cannot hold"),
        ("s = SequenceEmpty; t = SequenceErase s; y = SequenceLength t", "is empty"),
        ("s = SplitToSequence x lengths; y = SequenceLength s", "do not add up"),
        ("s = SplitToSequence x zero; y = SequenceLength s", "length of 0"),
    ];
    for (text, cause) in cases {
        let said = result(text, &Value::Null).expect_err(text).to_string();
        assert!(said.contains(cause), "{text}: {said}");
    }
}

#[test]
fn a_sequence_serves_the_stages_on_both_sides_of_a_count() {
    let text = "s = SplitToSequence x keepdims=0; a = SequenceAt s zero; found = Unique a; \
                t = SequenceInsert s found; y = ConcatFromSequence t axis=0";
    let nodes = nodes(text, &Value::Null);
    let graph = json!({ "inputs": { "x": "f32[2,2]" }, "constants": { "zero": 0 }, "nodes": nodes, "outputs": ["y"] });
    let session = Session::options().device(DEVICE.clone()).open_bytes(graph.to_string()).unwrap();
    for (x, found) in [([2.0, 1.0, 3.0, 4.0], &[1.0, 2.0][..]), ([5.0, 5.0, 6.0, 7.0], &[5.0])] {
        let outputs = session.run([("x", tensor(F32, &[2, 2], x))]).unwrap();
        assert_eq!(outputs["y"].to_f64(), [&x[..], found].concat());
    }
}
