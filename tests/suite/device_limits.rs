//! Tensors past a target's limits, with the limits shrunk so that the tensors can be small. Each result must be the
//! one that the roomy device gives, which the tests of each op hold against references.

use std::sync::LazyLock;

use kernsmith::{Compiled, Compiler, ErrorKind, Options, Target, TensorType};
use serde_json::{Map, Value, json};

use crate::harness::{FULL, assert_close, model, random, run};

/// Four bindings of 4 KiB, and three workgroups in a row.
static CRAMPED: LazyLock<Compiler> = LazyLock::new(|| {
    let mut target = Target::minimum();
    (target.limits.storage_buffer_bytes, target.limits.workgroup_count[0]) = (4096, 3);
    target.limits.allocation_bytes = 64 << 10;
    Compiler::new(target).unwrap()
});

/// One node on inputs of these types. A type after `=` is a weight's, and any other text is a constant's JSON.
fn graph(op: &str, attrs: Value, operands: &[&str]) -> Value {
    let (mut inputs, mut constants) = (Map::new(), Map::new());
    let names: Vec<String> = (0..operands.len()).map(|k| format!("x{k}")).collect();
    for (name, operand) in names.iter().cloned().zip(operands) {
        match (operand.strip_prefix('='), serde_json::from_str(operand)) {
            (Some(ty), _) => constants.insert(name, json!({ "type": ty, "random": constants.len() })),
            (None, Ok(value)) => constants.insert(name, value),
            (None, Err(_)) => inputs.insert(name, json!(operand)),
        };
    }
    let node = json!({ "op": op, "inputs": names, "outputs": ["y"], "attrs": attrs });
    json!({ "inputs": inputs, "constants": constants, "nodes": [node], "outputs": ["y"] })
}

#[track_caller]
fn assert_agrees(graph: &Value) -> Compiled {
    let input = |(seed, (name, ty)): (u64, (&String, &Value))| {
        let ty: TensorType = ty.as_str().unwrap().parse().unwrap();
        (name.clone(), random(ty.dtype(), ty.shape(), seed))
    };
    let inputs: Vec<_> = (0..).zip(graph["inputs"].as_object().unwrap()).map(input).collect();
    let options = Options::new().pushed_sizes().keep_sources();
    let [roomy, cramped] = [&FULL, &CRAMPED].map(|compiler| {
        compiler.compile(&model(graph), &options).unwrap_or_else(|error| panic!("{}: {error}", graph["nodes"]))
    });
    assert_close(&run(cramped.module(), &inputs).unwrap()["y"], &run(roomy.module(), &inputs).unwrap()["y"]);
    cramped
}

#[track_caller]
fn assert_cut(op: &str, attrs: Value, operands: &[&str]) {
    assert!(assert_agrees(&graph(op, attrs, operands)).kernels().count() > 1, "{op} was not cut");
}

#[test]
fn a_tensor_past_the_binding_limit_takes_several_bindings() {
    for (op, operands) in [("Transpose", &["f32[37,41]"][..]), ("Gather", &["=f32[61,33]", "i64[9]"])] {
        assert_eq!(assert_agrees(&graph(op, json!({}), operands)).kernels().count(), 1);
    }
}

#[test]
fn elementwise_ops_copies_and_joins_are_cut_into_boxes() {
    assert_cut("Add", json!({}), &["f32[5003]", "=f32[5003]"]);
    assert_cut("Where", json!({}), &["bool[67,1]", "f16[67,131]", "f16[131]"]);
    assert_cut("Less", json!({}), &["i8[211,1]", "i8[1,101]"]);
    assert_cut("Transpose", json!({ "perm": [2, 0, 1] }), &["i64[7,11,23]"]);
    assert_cut("Slice", json!({}), &["f32[61,67]", "[-1,65]", "[-99,0]", "[0,1]", "[-1,-2]"]);
    assert_cut("Concat", json!({ "axis": 1 }), &["u8[71,99]", "=u8[71,3]", "u8[71,101]"]);
}

#[test]
fn other_ops_are_cut_along_their_separable_axes() {
    assert_cut("Softmax", json!({ "axis": 0 }), &["f32[61,67]"]);
    assert_cut("LayerNormalization", json!({}), &["f32[61,67]", "=f32[67]"]);
    assert_cut("ReduceSum", json!({}), &["f32[61,67]", "[0]"]);
    assert_cut("ArgMax", json!({ "axis": 1 }), &["f32[61,67]"]);
    assert_cut("CumSum", json!({}), &["i32[61,67]", "1"]);
    assert_cut("Gather", json!({}), &["=f32[101,67]", "i64[9]"]);
    assert_cut("Pad", json!({ "mode": "reflect" }), &["f32[61,67]", "[0,3,0,1]"]);
    assert_cut("MatMul", json!({}), &["f32[3,37,29]", "=f32[29,131]"]);
    assert_cut("MaxPool", json!({ "kernel_shape": [2, 2] }), &["f32[1,20,13,13]"]);
    assert_cut("Conv", json!({}), &["f32[4,8,9,9]", "=f32[20,8,3,3]"]);
    assert_cut("Conv", json!({ "group": 16 }), &["f32[1,16,11,11]", "=f32[32,1,3,3]"]);
    assert_cut("MatMulInteger", json!({}), &["u8[3,37,29]", "=i8[29,131]", "u8[37]", "=i8[131]"]);
    assert_cut("ConvInteger", json!({}), &["u8[4,6,9,9]", "=i8[20,6,3,3]", "u8[]", "=i8[20]"]);
    assert_cut("Attention", json!({ "is_causal": 1 }), &["f32[1,1,151,24]", "f32[1,1,9,24]", "f32[1,1,9,16]"]);
    for [batch, heads, queries] in [[12, 1, 9], [1, 12, 9], [1, 1, 301]] {
        let operands = [(queries, 24), (7, 24), (7, 16), (queries, 7)];
        let operands = operands.map(|(rows, width)| format!("f16[{batch},{heads},{rows},{width}]"));
        assert_cut("ks.Attention", json!({}), &operands.each_ref().map(String::as_str));
    }
}

#[test]
fn turns_of_a_pass_share_a_shader_however_their_grids_are_folded() {
    let compiled = assert_agrees(&graph("Det", json!({}), &["f32[2,11,11]"]));
    let turns = compiled.kernels().filter(|(_, shader)| shader.glsl().contains("ks_GROUPS"));
    let turns: Vec<_> = turns.filter_map(|(_, shader)| shader.context().get("STEP")).collect();
    // All but the last of the eleven are folded, and were rendered as the first.
    assert_eq!(turns, [&json!(0); 10]);
}

#[test]
fn fusion_stops_where_bindings_run_out() {
    let mut graph = graph("MatMul", json!({}), &["f32[40,4]", "=f32[4,40]"]);
    graph["inputs"]["z"] = "f32[40,40]".into();
    graph["nodes"][0]["outputs"][0] = "product".into();
    graph["nodes"].as_array_mut().unwrap().push(json!({ "op": "Add", "inputs": ["product", "z"], "outputs": ["y"] }));
    assert!(!assert_agrees(&graph).plan().contains("(MatMul), \"y\" (Add)"));
}

#[test]
fn operands_that_share_a_binding_but_lie_far_apart_are_copied_together() {
    let compiled = assert_agrees(&graph("Sum", json!({}), &["f32[120]"; 15]));
    assert_eq!(compiled.kernels().count(), 1);
    // Each large input lies between the small ones and the output.
    let operands = ["f32[500]", "f32[500]", "f32[500]", "f32[1]", "=f32[500]", "f32[500]", "f32[1]", "f32[1]"];
    let plans = compiled.plan().to_owned() + assert_agrees(&graph("Sum", json!({}), &operands)).plan();
    assert!(plans.contains("to scratch1["), "{plans}");
}

#[test]
fn what_cannot_be_cut_or_indexed_is_refused() {
    let roomy = |op, operands| FULL.compile(&model(&graph(op, json!({}), operands)), &Options::new());
    let cramped = |op, operands| CRAMPED.compile(&model(&graph(op, json!({}), operands)), &Options::new());
    let cases = [
        (cramped("Gather", &["f32[9000]", "i64[9]"]), "bindings of 4096 bytes, and the target vulkan1.1 has 4"),
        (cramped("Neg", &["f32[20000]"]), "past the target's largest allocation"),
        (roomy("Neg", &["i8[65536,65536]"]), "past the limit of 2^31 elements"),
        (cramped("MatMul", &["f16[37,41]", "f16[2,41,2147483648]"]), "2^31 elements"),
    ];
    for (result, words) in cases {
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(words), "{error}");
    }
}
