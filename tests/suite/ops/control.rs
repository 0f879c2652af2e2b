//! Range, shape arithmetic and control flow.

use kernsmith::{
    DType::{Bool, F32, I32, I64},
    Options, Tensor,
};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::harness::{Case, FULL, assert_close, indices, model, random, run, seeded, tensor};

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

/// Its state is a running sum, which it also collects.
fn summing() -> Value {
    let nodes = [node("Add", &["sum", "item"], "next"), node("Identity", &["next"], "kept")];
    json!({ "graph": { "inputs": ["sum", "item"], "nodes": nodes, "outputs": ["next", "kept"] } })
}

/// Doubles its state for at most `trips` turns, and stops after the turn `last`.
fn doubling(trips: i64, last: i64) -> Case {
    let nodes = [node("Less", &["turn", "last"], "more"), node("Add", &["x", "x"], "twice")];
    let (inputs, outputs) = (["turn", "on", "x"], ["more", "twice", "x"]);
    let body = json!({ "inputs": inputs, "constants": { "last": last }, "nodes": nodes, "outputs": outputs });
    let case = Case::new("Loop").constant(&Tensor::new([], &[trips]).unwrap()).skip();
    case.input(&tensor(F32, &[1], [1.0])).attr("body", json!({ "graph": body }))
}

proptest! {
    #![proptest_config(seeded(5))]

    /// The longest range is a kernel's.
    #[test]
    fn range(
        dtype in select(vec![F32, I32, I64]),
        (start, step) in (-9..9, select(vec![-3, -1, 1, 2])),
        span in select(vec![-7, 0, 1, 8, 200_001]),
    ) {
        let limit = start + span * i32::signum(step);
        let want = Vec::from_iter((0..).map(|k| start + k * step).take_while(|value| (limit - value) * step > 0));
        let bounds = [start, limit, step].map(|bound| tensor(dtype, &[], [bound.into()]));
        let want = tensor(dtype, &[want.len()], want.into_iter().map(f64::from));
        bounds.iter().fold(Case::new("Range"), Case::constant).check(&[want]);
    }

    #[test]
    fn scan(length in 0..5usize, reads_backward: bool, writes_backward: bool) {
        let x = random(I32, &[2, length], 1);
        let (values, flip) = (x.to_f64(), |turn: usize, flips: bool| if flips { length - 1 - turn } else { turn });
        let sum = |row: usize, turns: usize| (0..turns).map(|turn| values[row * length + flip(turn, reads_backward)]).sum();
        let sums = indices(&[2, length]).map(|at| sum(at[0], flip(at[1], writes_backward) + 1));
        let case = Case::new("Scan").constant(&tensor(I32, &[2], [0.0; 2])).input(&x).attr("body", summing());
        let case = case.attr("num_scan_inputs", 1).attr("scan_input_axes", [1]).attr("scan_output_axes", [-1]);
        let case = case.attr("scan_input_directions", [i32::from(reads_backward)]);
        let case = case.attr("scan_output_directions", [i32::from(writes_backward)]);
        case.check(&[tensor(I32, &[2], [sum(0, length), sum(1, length)]), tensor(I32, &[2, length], sums)]);
    }
}

#[test]
fn opset_8_scans_each_member_for_its_own_length() {
    let case =
        Case::new("Scan").opset(8).constant(&tensor(I64, &[2], [2.0, 1.0])).input(&tensor(F32, &[2], [0.0, 10.0]));
    let case =
        case.input(&tensor(F32, &[2, 2], [1.0, 2.0, 3.0, 4.0])).attr("body", summing()).attr("num_scan_inputs", 1);
    case.attr("directions", [1]).check(&[tensor(F32, &[2], [3.0, 13.0]), tensor(F32, &[2, 2], [2.0, 3.0, 13.0, 0.0])]);
}

#[test]
fn a_loop_ends_at_its_count_or_its_condition() {
    for (trips, last, turns) in [(0, 9, 0), (3, 9, 3), (i64::MAX, 3, 4)] {
        let powers = (0..turns).map(|turn| 2f64.powi(turn));
        doubling(trips, last)
            .check(&[tensor(F32, &[1], [2f64.powi(turns)]), tensor(F32, &[turns as usize, 1], powers)]);
    }
}

#[test]
fn only_the_branch_taken_is_built() {
    let branch = |op: &str| json!({ "graph": { "nodes": [node(op, &["x"], "r")], "outputs": ["r"] } });
    let mut choice = node("If", &["flag"], "y");
    choice["attrs"] = json!({ "then_branch": branch("Neg"), "else_branch": branch("StringSplit") });
    let model = model(&json!({ "inputs": { "flag": "bool[]", "x": "f32[1]" }, "nodes": [choice], "outputs": ["y"] }));
    let with = |flag: f64| FULL.compile(&model, &Options::new().constant("flag", tensor(Bool, &[], [flag])));
    let outputs = run(with(1.0).unwrap().module(), &[("x", tensor(F32, &[1], [2.0]))]).unwrap();
    assert_close(&outputs["y"], &tensor(F32, &[1], [-2.0]));
    assert!(with(0.0).unwrap_err().to_string().contains("strings"));
}

#[test]
fn shape_arithmetic_leaves_no_dispatch() {
    let cast = |from: &str, to: &str, code: i64| json!({ "op": "Cast", "inputs": [from], "outputs": [to], "attrs": { "to": code } });
    let nodes = [
        node("Shape", &["x"], "shape"),
        cast("shape", "real", 1),
        node("Div", &["real", "step"], "steps"),
        node("Ceil", &["steps"], "whole"),
        node("Relu", &["whole"], "positive"),
        cast("positive", "count", 7),
        node("Mod", &["count", "five"], "rest"),
        node("Clip", &["rest", "", "three"], "clipped"),
        node("ConstantOfShape", &["clipped"], "zeros"),
        node("Equal", &["zeros", "zeros"], "ones"),
        node("NonZero", &["ones"], "y"),
    ];
    let constants = json!({ "step": 1.5, "five": 5, "three": 3 });
    let model =
        model(&json!({ "inputs": { "x": "f32[13]" }, "constants": constants, "nodes": nodes, "outputs": ["y"] }));
    let compiled = FULL.compile(&model, &Options::new().keep_sources()).unwrap();
    assert_eq!(compiled.kernels().count(), 0);
    let outputs = run(compiled.module(), &[("x", random(F32, &[13], 1))]).unwrap();
    assert_close(&outputs["y"], &tensor(I64, &[1, 3], [0.0, 1.0, 2.0]));
}
