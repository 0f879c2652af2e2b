//! Past each stated limit, the refusal comes soon and in little memory.

use std::{fs::File, process::Command};

use assert_cmd::assert::Assert;
use kernsmith::{Model, Options};
use serde_json::{Value, json};

use super::{Folder, node};
use crate::{assert_fails, harness::LEAST};

/// Runs `gen` with 256 MB, and with the processor time that a second of an optimised build stands for.
#[track_caller]
fn assert_refused_in(folder: &Folder, flags: &str, words: &str) {
    let script = format!("ulimit -d 250000; ulimit -t 10; exec \"$0\" gen model --target vulkan1.1 {flags}");
    let mut shell = Command::new("sh");
    shell.current_dir(&folder.0).env("RAYON_NUM_THREADS", "2").args(["-c", &script, env!("CARGO_BIN_EXE_kernsmith")]);
    assert_fails(Assert::new(shell.output().unwrap()), words);
}

#[track_caller]
fn assert_refused(model: impl AsRef<[u8]>, words: &str) {
    let folder = Folder::new();
    folder.write("model", model);
    assert_refused_in(&folder, "", words);
}

fn graph(input: &str, constants: Value, nodes: Vec<Value>) -> String {
    json!({ "inputs": { "x": input }, "constants": constants, "nodes": nodes, "outputs": ["y"] }).to_string()
}

/// A field of a protobuf message that holds text or another message.
fn field(tag: u32, body: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(tag, &body.as_ref().to_vec(), &mut bytes);
    bytes
}

/// An ONNX model at opset 20 whose graph has these nodes, a constant `x` and the output `y`.
fn onnx(nodes: &[u8], functions: &[u8]) -> Vec<u8> {
    let x = [vec![0x10, 1], field(8, "x"), field(9, [0; 4])].concat();
    let graph = [nodes, &field(5, x), &field(12, field(1, "y"))].concat();
    [&[0x08, 9], &field(7, graph)[..], &field(8, [0x10, 20]), functions].concat()
}

fn onnx_node(op: &str, input: &str, output: &str) -> Vec<u8> {
    [field(1, input), field(2, output), field(4, op)].concat()
}

#[test]
fn file_sizes() {
    for (start, len, words) in [("{", 17 << 20, "at most 16 MiB"), ("\u{8}", 3 << 30, "at most 2 GiB")] {
        let folder = Folder::new();
        folder.write("model", start);
        File::options().write(true).open(folder.path("model")).unwrap().set_len(len).unwrap();
        assert_refused_in(&folder, "", words);
    }
    let folder = Folder::new();
    folder.write("model", folder.read("demo.json"));
    std::fs::create_dir(folder.path("ops")).unwrap();
    for (name, limit, flags) in [("ops/large.comp", 1 << 20, "--ops ops"), ("large", 64 << 20, "--tuning large")] {
        File::create(folder.path(name)).unwrap().set_len(limit + 1).unwrap();
        assert_refused_in(&folder, flags, &format!("{name} is over {limit} bytes"));
    }
}

#[test]
fn nodes_and_records() {
    assert_refused(onnx(&field(1, []).repeat(500_001), &[]), "limit of 500000 nodes");
    assert_refused(onnx(&field(1, field(1, []).repeat(8_000_000)), &[]), "limit of 8000000 names and records");
}

#[test]
fn rank_and_elements() {
    let negated = |ty: &str| graph(ty, json!({}), vec![node("Neg", &["x"], "y")]);
    assert_refused(negated(&format!("f32[{}1]", "1,".repeat(32))), "33 axes; the limit is 32");
    assert_refused(negated("f32[4294967296,4294967296]"), "limit of 2^40 elements");
    assert_refused(negated("u8[2147483648]").replace("Neg", "Abs"), "limit of 2^31 elements");
}

#[test]
fn nesting() {
    assert_refused(format!("{{\"constants\": {{\"c\": {}", "[".repeat(100_000)), "recursion limit");
    let nested = (0..30).fold(Vec::new(), |nodes, _| field(1, field(5, field(6, nodes))));
    assert_refused(onnx(&nested, &[]), "limit of 24 levels");
}

/// A model that calls `F0`, where each of `count` functions calls `callee` of its own number twice.
fn calling(count: usize, callee: fn(usize) -> String) -> Vec<u8> {
    let function = |number: usize| {
        let calls = [("x", "t"), ("t", "y")].map(|(from, to)| field(7, onnx_node(&callee(number), from, to)));
        field(25, [field(1, format!("F{number}")), field(4, "x"), field(5, "y"), calls.concat()].concat())
    };
    onnx(&field(1, onnx_node("F0", "x", "y")), &Vec::from_iter((0..count).flat_map(function)))
}

#[test]
fn functions() {
    assert_refused(calling(1, |_| "F0".into()), "nest over 48 deep");
    let doubling = calling(40, |number| if number < 39 { format!("F{}", number + 1) } else { "Identity".into() });
    assert_refused(doubling, "expand to over 1000000 nodes");
}

#[test]
fn unrolling() {
    let around = |inner: Value, depth: usize| {
        let [go, x, y] = ["go", "x", "y"].map(|name| format!("{name}{depth}"));
        let body = json!({ "inputs": [format!("i{depth}"), go, x], "nodes": [inner], "outputs": [go, y] });
        let [x, y] = ["x", "y"].map(|name| if depth == 1 { name.to_owned() } else { format!("{name}{}", depth - 1) });
        json!({ "op": "Loop", "inputs": ["turns", "", x], "outputs": [y], "attrs": { "body": { "graph": body } } })
    };
    let loops = |count: usize, turns: u64| {
        let innermost = node("Identity", &[&format!("x{count}")], &format!("y{count}"));
        graph("f32[4]", json!({ "turns": turns }), vec![(1..=count).rev().fold(innermost, around)])
    };
    // What is too long to unroll stays a loop.
    for long in [loops(1, 1 << 40), loops(4, 4000)] {
        let module = LEAST.compile(&Model::from_json(&long).unwrap(), &Options::new()).unwrap().into_module();
        assert!(module.free_functions().map(|function| function.runs_in_stages()).eq([true]));
    }
    let steps = graph("f32[70000,1,1]", json!({ "w": [[[0.5]]] }), vec![node("RNN", &["x", "w", "w"], "y")]);
    assert_refused(steps, "a pass repeats 70000 times; the limit is 65536");
}

#[test]
fn constants() {
    let large = json!({ "type": "f32[200000000]", "values": 1 });
    assert_refused(
        graph("f32[]", json!({ "a": large, "b": large }), vec![node("Add", &["a", "b"], "y")]),
        "past 1 GiB",
    );

    let name = |k: usize| if k == 30 { "y".to_owned() } else { format!("c{k}") };
    let double =
        |k| json!({ "op": "Concat", "inputs": [name(k), name(k)], "outputs": [name(k + 1)], "attrs": { "axis": 0 } });
    assert_refused(
        graph("f32[]", json!({ "c0": [1.0, 2.0] }), (0..30).map(double).collect()),
        "limit of 2^31 elements",
    );
}

#[test]
fn functions_of_a_module() {
    let folder = Folder::new();
    folder.write("model", graph("f32[a,b]", json!({}), vec![node("Neg", &["x"], "y")]));
    let values = (1..=65).map(|value| value.to_string()).collect::<Vec<_>>().join(",");
    assert_refused_in(&folder, &format!("--dim a={values} --dim b={values}"), "4225 functions; the limit is 4096");
}

#[test]
fn files_outside_the_models_folder() {
    let (folder, other) = (Folder::new(), Folder::new());
    other.write("w.npy", include_bytes!("../../fixtures/files/counting.npy"));
    std::os::unix::fs::symlink(other.path("w.npy"), folder.path("link.npy")).unwrap();
    let upward = format!("../{}/w.npy", other.0.path().file_name().unwrap().display());
    for path in [other.path("w.npy").to_str().unwrap(), &upward, "link.npy"] {
        folder.write("model", graph("f32[]", json!({ "y": { "file": path } }), Vec::new()));
        assert_refused_in(&folder, "", "leads out of the model's folder");
    }
}
