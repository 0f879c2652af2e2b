//! Each refusal names its place, its cause and the way out, and leaves the files as they were.

use kernsmith::{Tensor, npz};
use serde_json::{Value, json};

use super::{Folder, node, stderr};
use crate::assert_fails;

#[track_caller]
fn assert_gen_refuses(model: impl AsRef<[u8]>, flags: &str, phrases: &[&str]) {
    let folder = Folder::new();
    folder.write("model", model);
    folder.write("old.ksm", "old");
    let before = folder.list("");
    let message = stderr(&folder.run(&format!("gen model -o old.ksm --dump-asm --target vulkan1.1{flags}")).code(1));
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "expected {phrases:?} in: {message}");
    assert_eq!((folder.list(""), folder.read("old.ksm")), (before, b"old".to_vec()));
}

fn graph(inputs: Value, nodes: &[Value]) -> String {
    json!({ "inputs": inputs, "nodes": nodes, "outputs": ["y"] }).to_string()
}

#[test]
fn all_unsupported_ops_are_listed_at_once() {
    let nodes = [node("Rleu", &["x"], "a"), node("Neg", &["a"], "b"), node("acme.Blur", &["b"], "y")];
    let phrases = ["\"a\" (Rleu): no such op; did you mean `Relu`?", "\"y\" (acme.Blur): no such op", "--ops DIR"];
    assert_gen_refuses(graph(json!({ "x": "f32[4]" }), &nodes), "", &phrases);
}

#[test]
fn dimensions_need_values_that_fit() {
    let model = graph(json!({ "x": "f32[batch,4]", "z": "f32[?]" }), &[node("Add", &["x", "z"], "y")]);
    assert_gen_refuses(&model, " --dim bacth=1..4", &["did you mean `batch`?"]);
    assert_gen_refuses(&model, " --dim bacth=1 --shape z=4", &["did you mean `batch`?"]);
    assert_gen_refuses(&model, " --shape x=1,5 --shape z=4", &["axis 1 of the input \"x\" is fixed at 4, not 5"]);
    assert_gen_refuses(&model, " --dim batch=2 --shape z=3", &["node \"y\" (Add)", "do not broadcast"]);
    assert_gen_refuses(&model, " --dim batch=2 --shape z=4 --output w", &["no tensor is named \"w\""]);
}

#[test]
fn a_node_that_breaks_its_op_is_named() {
    let inputs = json!({ "x": "f32[2,3]", "n": "i64[2]" });
    let with =
        |attrs: Value| json!({ "op": "Softmax", "name": "last", "inputs": ["x"], "outputs": ["y"], "attrs": attrs });
    let cases = [
        (with(json!({ "axis": 2 })), ["node \"last\" (Softmax)", "axis"]),
        (with(json!({ "axsi": 1 })), ["node \"last\" (Softmax)", "did you mean `axis`?"]),
        (node("Add", &["x", "n"], "y"), ["node \"y\" (Add)", "i64"]),
        (node("MatMul", &["x", "x"], "y"), ["node \"y\" (MatMul)", "f32[2,3]"]),
        (node("Unsqueeze", &["x", "n"], "y"), ["node \"y\" (Unsqueeze)", "--const \"n\"=FILE"]),
    ];
    for (node, phrases) in cases {
        assert_gen_refuses(graph(inputs.clone(), &[node]), "", &phrases);
    }
}

#[test]
fn a_type_that_the_target_lacks_is_named() {
    let model = graph(json!({ "x": "f64[4]" }), &[node("Neg", &["x"], "y")]);
    assert_gen_refuses(model, "", &["node \"y\"", "float64", "vulkan1.1"]);
}

#[test]
fn a_file_that_is_no_whole_model_is_named_for_what_it_is() {
    let onnx = include_bytes!("../../fixtures/files/features.onnx");
    let json = include_bytes!("../../../examples/classifier.json");
    let cases: [(&[u8], &str); 6] = [
        (&onnx[..onnx.len() / 2], "truncated"),
        (&json[..json.len() / 2], "EOF"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<html>", "HTML page"),
        (include_bytes!("../../fixtures/modules/v1.ksm"), "compiled module"),
    ];
    for (bytes, words) in cases {
        assert_gen_refuses(bytes, "", &["model: ", words]);
    }
}

#[test]
fn the_model_is_never_overwritten() {
    let folder = Folder::new();
    assert_fails(folder.run("gen demo.json -o ./demo.json --target vulkan1.1"), "this command reads that file");
}

#[test]
fn inputs_of_the_wrong_shape_or_type_say_how_to_mend_them() {
    let folder = Folder::new();
    let cases = [
        (Tensor::new([2, 3, 16, 16], &[0f64; 1536]), "is f64[2,3,16,16] where f32[2,3,16,16] is expected"),
        (Tensor::new([2, 3, 16, 16], &[0f64; 1536]), ".astype(\"float32\")"),
        (Tensor::new([1, 3, 16, 16], &[0f32; 768]), "\"image\" is f32[1,3,16,16] where f32[2,3,16,16]"),
    ];
    for (image, words) in cases {
        npz::write(folder.path("bad.npz"), [("image", &image.unwrap())]).unwrap();
        assert_fails(folder.run("run demo.json -i bad.npz -o out.npz"), words);
        assert!(!folder.path("out.npz").exists());
    }
}

#[test]
fn a_byte_order_mark_line_ends_and_letter_case_change_nothing() {
    let folder = Folder::new();
    let clean = String::from_utf8(folder.read("demo.json")).unwrap();
    folder.write("saved.json", format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("f32[", "Float32[")));
    folder.run("gen demo.json --target vulkan1.1").success();
    folder.run("gen saved.json --target vulkan1.1").success();
    assert!(folder.read("demo.ksm") == folder.read("saved.ksm"));
}
