//! Nodes whose results would be wrong: those of old opsets, and the compiler's own ops on operands that do not fit.

use kernsmith::{DType::F32, ErrorKind, Options};
use serde_json::{Value, json};

use crate::harness::{Case, LEAST, model, tensor};

/// Why a node on inputs of `types` is refused.
#[track_caller]
fn refusal(op: &str, opset: i64, types: &[&str], attrs: &Value) -> String {
    let names: Vec<String> = (0..types.len()).map(|k| format!("x{k}")).collect();
    let inputs: Value = names.iter().cloned().zip(types.iter().copied()).collect();
    let node = json!({ "op": op, "inputs": names, "outputs": ["y"], "attrs": attrs });
    let graph = json!({ "opset": opset, "inputs": inputs, "nodes": [node], "outputs": ["y"] });
    let Err(error) = LEAST.compile(&model(&graph), &Options::new()) else { panic!("{op} takes {types:?}, {attrs}") };
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    error.to_string()
}

#[test]
fn an_op_that_meant_something_else_before_opset_7_is_refused() {
    let (image, list) = ("f32[1,2,2,2]", "f32[2]");
    let cases: [(&str, i64, &[&str]); 6] = [
        // The slope went by channel.
        ("PRelu", 6, &[image, list]),
        // The defaults had five digits.
        ("Selu", 5, &[image]),
        // Both trained, unless told not to.
        ("Dropout", 6, &[image]),
        ("BatchNormalization", 6, &[image, list, list, list, list]),
        // The recurrent weights were not transposed.
        ("RNN", 6, &["f32[1,1,2]", "f32[1,2,2]", "f32[1,2,2]"]),
        ("Tile", 5, &[image, "f32[]", "f32[]"]),
    ];
    for (op, opset, types) in cases {
        assert!(refusal(op, opset, types, &json!({})).contains("another meaning"), "{op}");
    }
    assert!(refusal("Add", 6, &[image, list], &json!({ "broadcast": 1, "axis": 1 })).contains("not supported"));
    let attrs = json!({ "output_shape": [2, 2] });
    assert!(refusal("ConvTranspose", 6, &[image, "f32[2,1,2,2]"], &attrs).contains("before opset 7"));
}

#[test]
fn an_op_that_kept_its_meaning_runs_in_any_opset() {
    Case::new("Relu").opset(1).input(&tensor(F32, &[2], [-1.0, 2.0])).check(&[tensor(F32, &[2], [0.0, 2.0])]);
}

/// The attributes of a window of 3 on an image of one axis, with `changes`.
fn window(changes: Value) -> Value {
    let mut attrs = json!({ "kernel": [3], "strides": [1], "dilations": [1], "before": [1], "output": [5] });
    attrs.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    attrs
}

#[test]
fn the_compilers_own_ops_check_their_operands() {
    let (lines, places) = ("f32[2,5,8]", "u32[2,4,8]");
    let pool = |kind: &str| window(json!({ "kind": kind, "after": [1] }));
    let cell = json!({ "cell": "plain", "activations": ["tanh"], "alpha": [0.0], "beta": [0.0] });
    #[rustfmt::skip]
    let cases: &[(&str, &[&str], Value, &str)] = &[
        ("ks.Iota", &[], json!({ "count": -1 }), "negative"),
        ("ks.BitCast", &["f32[2]"], json!({ "from": 1, "to": 3 }), "width"),
        ("ks.BitCast", &["i32[2]"], json!({ "from": 1, "to": 6 }), "another type"),
        ("ks.Concat", &["f32[4,2]", "f32[1,2]"], json!({}), "height"),
        ("ks.Concat", &[lines, lines], json!({}), "matrices"),
        ("ks.Pad", &["f32[4]"], json!({ "before": [1, 1], "after": [1] }), "do not fit"),
        ("ks.Pad", &["f32[4]"], json!({ "before": [-1], "after": [1], "mode": "edge" }), "nothing to copy"),
        ("ks.Pad", &["f32[4]", "f32[0]"], json!({ "before": [1], "after": [1] }), "one element"),
        ("ks.Gather", &["f32[2,5,8,0]", "i32[3]"], json!({}), "3 axes"),
        ("ks.Places", &["i32[4,1]"], json!({ "strides": [0], "limits": [2, 2], "steps": [2, 1] }), "do not fit"),
        ("ks.Places", &["i32[4,1]"], json!({ "strides": [1 << 30], "limits": [2], "steps": [1] }), "2^31"),
        ("ks.LastUpdate", &["i32[4]"], json!({ "rows": -1 }), "negative"),
        ("ks.Reduce", &["f32[2,5]"], json!({ "combine": "add", "to": 1 }), "3 axes"),
        ("ks.Reduce", &[lines], json!({ "combine": "add", "to": 1, "parts": 0 }), "parts"),
        ("ks.Reduce", &["i32[2,5,8]"], json!({ "combine": "add", "to": 1 }), "not computed as"),
        ("ks.Reduce", &["i32[2,5,8]"], json!({ "combine": "add", "to": 6, "divisor": 5 }), "divisor"),
        ("ks.Scan", &[lines, "f32[1,1,8]"], json!({ "combine": "add" }), "carry"),
        ("ks.ArgReduce", &[lines, places], json!({}), "places"),
        ("ks.SortBlocks", &[lines], json!({ "keep": 2 }), "2 axes"),
        ("ks.MergeRuns", &[lines, places], json!({ "keep": 2 }), "places"),
        ("ks.LocalResponse", &[lines], json!({ "size": 0 }), "empty"),
        ("ks.Softmax", &[lines], json!({}), "2 axes"),
        ("ks.Normalize", &[lines], json!({}), "2 axes"),
        ("ks.Conv", &["f32[1,2,5,8]", "f32[1,4,32]"], window(json!({})), "filters"),
        ("ks.Depthwise", &[lines, "f32[2,8]"], window(json!({})), "filters"),
        ("ks.Depthwise", &[lines, "f32[3,12]"], window(json!({})), "filters"),
        ("ks.Depthwise", &[lines, "f32[3,8]"], window(json!({ "strides": [1, 1] })), "lists"),
        ("ks.Depthwise", &[lines, "f32[3,8]"], window(json!({ "strides": [1 << 30] })), "2^31"),
        ("ks.Pool", &["u8[2,5,8]"], pool("mean"), "only a maximum"),
        ("ks.Pool", &[lines], pool("norm"), "power"),
        ("ks.Pool", &[lines], pool("argmax"), "steps"),
        ("ks.Col2Im", &["f32[2,3,5]"], window(json!({ "image": [5], "strides": [0] })), "empty"),
        ("ks.MatMul", &[lines, "f32[3,8,4]"], json!({}), "batches"),
        ("ks.MatMul", &[lines, "f32[8,4]"], json!({}), "one rank"),
        ("ks.GroupedMatMul", &["f32[2,8]", "f32[3,5,7]", "i32[2,1]"], json!({}), "do not fit"),
        ("ks.Pivots", &[lines], json!({}), "square"),
        ("ks.ByteMatMul", &["u8[5,8]", "u8[4,8]", "u8[5]", "u8[1]"], json!({}), "zero points"),
        ("ks.ByteConv", &["u8[1,2,5,8]", "u8[1,4,32]", "u8[1,10]", "u8[1,4]"], window(json!({})), "filters"),
        ("ks.DecodeBlocks", &["u8[35]"], json!({ "format": "q4_0" }), "cut short"),
        ("ks.Pack", &["u8[1,9,1]"], json!({ "width": 0, "count": 1, "to": 2 }), "out of range"),
        ("ks.Unpack", &["u8[1,2,1]"], json!({ "count": 99 }), "is wrong"),
        ("ks.Attention", &["f32[1,3,5,8]", "f32[1,2,5,8]", "f32[1,2,5,8]"], json!({}), "evenly"),
        ("ks.Attention", &["f32[1,2,5,8]", "f32[1,2,5,8]", "f32[1,2,4,8]"], json!({}), "values"),
        ("ks.Attention", &["f32[1,2,5,8]"; 3], json!({ "ahead": 0 }), "positions"),
        ("ks.MaskExtents", &[lines], json!({}), "rows"),
        ("ks.LinearAttention", &["f32[1,2,1,1,4]", "f32[1,2,1,4]", "f32[1,2,1,3]", lines], json!({}), "state"),
        ("ks.Recur", &["f32[3,2,1,1,5]", lines, lines, lines], cell, "weights"),
        ("ks.Resample", &["f32[4]", "u32[6]"], json!({ "taps": [2], "shape": [3] }), "need weights"),
        ("ks.GridSample", &["f32[1,1,0,4]", "f32[1,3,1]"], json!({ "mode": "linear", "padding": "border" }), "pixels"),
        ("ks.Regions", &["f32[1,1,4,4,1]", "f32[3,2]", "i64[3]"], json!({ "kind": "avg", "output": [2, 2] }), "boxes"),
        ("ks.DeformedRows", &[lines, "f32[2,5,3]", "f32[2,5,1]"], window(json!({})), "mask"),
        ("ks.DeformedRows", &[lines, "f32[2,5,3]"], window(json!({ "groups": 3 })), "do not divide"),
        ("ks.FourierStage", &["f32[1,4,1,2]", "f32[4,1,2]"], json!({ "radix": 2, "span": 1, "kept": 5 }), "to keep"),
    ];
    for (op, types, attrs, cause) in cases {
        let said = refusal(op, 29, types, attrs);
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_margin_that_crops_as_much_as_the_other_adds_shifts_the_elements() {
    let shift = Case::new("ks.Pad").attr("before", [-1]).attr("after", [1]);
    shift.input(&tensor(F32, &[4], [1.0, 2.0, 3.0, 4.0])).check(&[tensor(F32, &[4], [2.0, 3.0, 4.0, 0.0])]);
}
