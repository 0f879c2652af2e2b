//! Cutting a graph, tracing one, and the refusal of what cannot run.

use std::fs;

use assert_cmd::assert::Assert;
use kernsmith::{DType::F32, ErrorKind, Options, Tensor, npz};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    assert_fails,
    harness::{FULL, model, run, tensor},
    kernsmith,
};

fn floats<const N: usize>(values: [f64; N]) -> Tensor {
    tensor(F32, &[N], values)
}

/// `-x` is split, and its halves are multiplied.
fn product() -> Value {
    json!({
        "inputs": { "x": "f32[2]" },
        "nodes": [
            { "op": "Neg", "name": "negate", "inputs": ["x"], "outputs": ["minus"] },
            { "op": "Split", "name": "halve", "inputs": ["minus"], "outputs": ["left", "right"] },
            { "op": "Mul", "name": "multiply", "inputs": ["left", "right"], "outputs": ["y"] },
        ],
        "outputs": ["y"],
    })
}

fn detector() -> Value {
    json!({
        "inputs": { "x": "f32[2]", "size": "i64[1]" },
        "nodes": [
            { "op": "Neg", "inputs": ["x"], "outputs": ["boxes"] },
            { "op": "StringConcat", "inputs": ["boxes", "x"], "outputs": ["best"] },
            { "op": "ImageDecoder", "inputs": ["best"], "outputs": ["noise"] },
            { "op": "ai.onnx.ml.ZipMap", "inputs": ["noise"], "outputs": ["pieces"] },
            { "op": "Gelu", "inputs": ["pieces"], "outputs": ["bent"], "attrs": { "approximate": "fast" } },
            { "op": "Abs", "inputs": ["bent"], "outputs": ["y"] },
            { "op": "Cast", "inputs": ["x"], "outputs": ["words"], "attrs": { "to": 8 } },
            { "op": "Reshape", "inputs": ["x", "size"], "outputs": ["shaped"] },
        ],
        "outputs": ["y", "words", "shaped"],
    })
}

fn in_folder(graph: &Value) -> impl Fn(&str, &[(&str, Tensor)]) -> Assert + use<> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("m.json"), graph.to_string()).unwrap();
    npz::write(folder.path().join("x.npz"), [("x", &floats([2.0, 3.0]))]).unwrap();
    move |line, tensors| {
        npz::write(folder.path().join("t.npz"), tensors.iter().map(|(name, tensor)| (*name, tensor))).unwrap();
        kernsmith().current_dir(&folder).args(line.split(' ')).assert()
    }
}

#[test]
fn a_cut_tensor_is_an_input_of_the_type_that_the_model_gives_it() {
    let y = |cut: &str, inputs: &[(&str, Tensor)]| {
        let compiled = FULL.compile(&model(&product()), &Options::new().input(cut, None)).unwrap();
        run(compiled.module(), inputs).unwrap()["y"].to_f64()
    };
    assert_eq!(y("minus", &[("minus", floats([4.0, 5.0]))]), [20.0]);
    assert_eq!(y("left", &[("left", floats([7.0])), ("x", floats([2.0, 3.0]))]), [-21.0]);
}

#[test]
fn a_cut_that_makes_no_sense_is_refused() {
    for (options, words) in [
        (Options::new().input("minos", None), "minus"),
        (Options::new().output("rihgt"), "right"),
        (Options::new().input("left", None).input("left", None), "twice"),
        (Options::new().input("left", None).output("minus"), "do not depend on \"left\""),
    ] {
        let error = FULL.compile(&model(&product()), &options).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn one_message_has_every_node_that_cannot_run() {
    let error = FULL.compile(&model(&detector()), &Options::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let message = error.to_string();
    for (place, cause) in [
        ("\"best\" (StringConcat)", "strings"),
        ("\"noise\" (ImageDecoder)", "image"),
        ("\"pieces\" (ai.onnx.ml.ZipMap)", "maps"),
        ("\"bent\" (Gelu)", "\"fast\""),
        ("\"words\" (Cast)", "string"),
        ("\"shaped\" (Reshape)", "\"size\" must be known"),
        ("fix that", ".constant(\"size\", tensor)"),
        ("the part before them", ".output(\"boxes\")"),
    ] {
        assert!(message.lines().any(|line| line.contains(place) && line.contains(cause)), "{place}: {message}");
    }
    assert!(!message.contains("(Abs)"), "{message}");
}

#[test]
fn the_parts_on_either_side_of_a_refused_node_compile() {
    let kernsmith = in_folder(&detector());
    kernsmith("gen m.json --output boxes", &[]).success();
    assert_fails(kernsmith("gen m.json --input bent --output y", &[]), "state the type of \"bent\"");
    kernsmith("gen m.json --input bent=f32[1] --output y", &[]).success();
    kernsmith("run m.ksm -i t.npz", &[("bent", floats([-4.0]))]).success().stdout("y: f32[1] = [4.0]\n");
}

#[test]
fn a_trace_names_the_first_node_that_goes_wrong() {
    let kernsmith = in_folder(&product());
    let references =
        |right: f64| [("y", floats([-2.0 * right])), ("right", floats([right])), ("minus", floats([-2.0, -3.0]))];
    for line in ["verify m.json -i x.npz --trace t.npz", "verify m.json -i x.npz --expect t.npz --trace"] {
        kernsmith(line, &references(-3.0)).success();
        assert_fails(kernsmith(line, &references(-4.0)), "node \"halve\" (Split) is the first to go wrong");
        assert_fails(kernsmith(line, &[("y", floats([1.0]))]), "[\"left\", \"right\"] have no reference");
        assert_fails(kernsmith(line, &[("other", floats([1.0]))]), "nothing to trace");
    }
    kernsmith("gen m.json", &[]).success();
    assert_fails(kernsmith("verify m.ksm -i x.npz --trace t.npz", &references(-3.0)), "give its model");
}
