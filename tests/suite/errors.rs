//! An error's parts, and its hints as Rust and the command line word them. Python's are tested in Python.

use std::{error::Error as _, fs, io};

use kernsmith::{Error, ErrorKind, Hint, Model, Module, Options, Precision, Tensor};
use serde_json::{Value, json};

use crate::{
    assert_fails,
    harness::{LEAST, model, run},
    kernsmith,
};

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_hint(error: &Error, hint: Hint, call: &str) {
    let text = error.to_string();
    assert!(error.hints().contains(&hint) && text.contains(call), "{:?}: {text}", error.hints());
    assert!(!text.contains("--") && !text.contains("`kernsmith "), "{text}");
}

#[test]
fn an_error_has_a_place_a_message_and_a_source() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.json");
    fs::write(&path, r#"{"constants": {"y": {"file": "absent.npy"}}, "nodes": [], "outputs": ["y"]}"#).unwrap();
    let error = Model::open(&path).unwrap_err();
    let place = format!("{}: constant \"y\"", path.display());
    assert_eq!((error.kind(), error.place()), (ErrorKind::Io, Some(&*place)));
    assert!(error.message().starts_with("cannot read "));
    assert_eq!(error.to_string(), format!("{place}: {}", error.message()));
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
}

#[test]
fn a_bug_says_that_it_is_one() {
    assert_hint(&Error::new(ErrorKind::Internal, "a pass broke the graph"), Hint::ReportBug, "a bug in kernsmith");
}

#[test]
fn a_refused_model_gets_a_call_in_rust_and_a_flag_on_the_command_line() {
    let graph =
        |x: &str, nodes: &[Value]| json!({ "inputs": { "x": x, "n": "i64[1]" }, "nodes": nodes, "outputs": ["y"] });
    let unknown = graph("f32[4]", &[node("Neg", &["x"], "t"), node("Absent", &["t"], "y")]);
    let mut cropped = node("Resize", &["x", "", "x"], "y");
    cropped["attrs"] = json!({ "coordinate_transformation_mode": "tf_crop_and_resize" });
    let cropped_by_data = graph("f32[1]", &[cropped]);
    let cases = [
        (
            graph("f32[batch,batch]", &[node("Det", &["x"], "y")]),
            Hint::GiveSizes { dims: names(&["batch"]), inputs: Vec::new() },
            r#".dim("batch", [N])"#,
            r#"--dim "batch"=N"#,
        ),
        (cropped_by_data.clone(), Hint::FixInputs(names(&["x"])), r#".constant("x", tensor)"#, r#"--const "x"=FILE"#),
        (cropped_by_data, Hint::RunInSession, "a `Session` runs it", "kernsmith run"),
        (unknown.clone(), Hint::CutAtOutputs(names(&["t"])), r#".output("t")"#, r#"--output "t""#),
        (unknown, Hint::AddOps, "Compiler::with_ops", "--ops DIR"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (graph, hint, call, flag) in cases {
        assert_hint(&LEAST.compile(&model(&graph), &Options::new()).unwrap_err(), hint, call);
        fs::write(folder.path().join("m.json"), graph.to_string()).unwrap();
        assert_fails(kernsmith().current_dir(&folder).args(["gen", "m.json", "--target", "vulkan1.1"]).assert(), flag);
    }
}

#[test]
fn a_stored_module_gives_rust_its_own_calls() {
    let graph = json!({
        "inputs": { "x": "f32[1,2]" },
        "constants": { "w": [[300.0, 0.0], [0.0, 1.0]] },
        "nodes": [node("MatMul", &["x", "w"], "t"), node("MatMul", &["t", "w"], "y")],
        "outputs": ["y"],
    });
    let compiled = LEAST.compile(&model(&graph), &Options::new().precision(Precision::F16)).unwrap();
    let module = Module::from_bytes(compiled.module().to_bytes()).unwrap();
    let refusal = |x: kernsmith::Result<Tensor>| run(&module, &[("x", x.unwrap())]).unwrap_err();
    assert_hint(
        &refusal(Tensor::new([1, 2], &[1, 2])),
        Hint::ConvertInput { name: "f32", numpy_name: "float32" },
        "to f32",
    );
    assert_hint(&refusal(Tensor::new([1, 1], &[1f32])), Hint::CompileForShapes, "Options::dim");
    assert_hint(&refusal(Tensor::new([1, 2], &[300f32, 1.0])), Hint::KeepF32(names(&["y"])), r#".keep_f32("y")"#);
    assert_hint(&Module::from_bytes(graph.to_string()).unwrap_err(), Hint::CompileModel, "Compiler::compile");
}

#[test]
fn missing_ops_are_listed_from_every_branch() {
    let branch = |first: &str, second: &str| json!({ "graph": { "nodes": [node(first, &["x"], "a"), node(second, &["a"], "b")], "outputs": ["b"] } });
    let mut choice = node("If", &["flag"], "y");
    choice["attrs"] = json!({ "then_branch": branch("First", "Second"), "else_branch": branch("Neg", "Third") });
    let graph = json!({ "inputs": { "x": "f32[4]", "flag": "bool[]" }, "nodes": [choice], "outputs": ["y"] });
    let error = LEAST.compile(&model(&graph), &Options::new()).unwrap_err();
    assert!(["(First)", "(Second)", "(Third)"].iter().all(|op| error.message().contains(op)), "{error}");
}
