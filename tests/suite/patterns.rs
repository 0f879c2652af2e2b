//! Ops that models spell out become one op again, and lookalikes do not.

use kernsmith::{Compiler, DType, Options, Precision, Tensor};
use serde_json::{Map, Value, json};

use crate::harness::{FULL, assert_close, model, random, run};

/// A graph from lines of `result Op operand.. attribute=JSON..`; a number is a scalar of the first input's type.
pub fn spelled(inputs: &[(&str, Tensor)], text: &str, outputs: &[&str]) -> Value {
    let (mut constants, mut nodes) = (Map::new(), Vec::new());
    for line in text.split(';') {
        let words: Vec<&str> = line.split_whitespace().collect();
        let (attrs, operands): (Vec<&str>, Vec<&str>) = words[2..].iter().partition(|word| word.contains('='));
        let attrs = attrs.iter().filter_map(|attr| attr.split_once('='));
        let attrs: Map<_, _> = attrs.map(|(name, value)| (name.into(), value.parse().unwrap())).collect();
        for (name, value) in operands.iter().filter_map(|&word| Some((word, word.parse::<f64>().ok()?))) {
            constants.insert(name.into(), json!({ "type": format!("{}[]", inputs[0].1.dtype()), "values": value }));
        }
        nodes.push(json!({ "op": words[1], "inputs": operands, "outputs": [words[0]], "attrs": attrs }));
    }
    let types: Map<_, _> =
        inputs.iter().map(|(name, tensor)| ((*name).into(), tensor.ty().to_string().into())).collect();
    json!({ "inputs": types, "constants": constants, "nodes": nodes, "outputs": outputs })
}

/// What matched, once the results have agreed with those of the graph as it is written.
#[track_caller]
pub fn matched(compiler: &Compiler, inputs: &[(&str, Tensor)], text: &str, outputs: &[&str]) -> Vec<String> {
    // Nothing matches when every result is an output.
    let all: Vec<&str> = text.split(';').filter_map(|line| line.split_whitespace().next()).collect();
    let [(got, matches), (want, none)] = [outputs, &all].map(|outputs| {
        let compiled = compiler.compile(&model(&spelled(inputs, text, outputs)), &Options::new().keep_sources());
        let compiled = compiled.unwrap_or_else(|error| panic!("{error}"));
        (run(compiled.module(), inputs).unwrap(), matches_in(compiled.plan()))
    });
    assert_eq!(none, [""; 0]);
    got.iter().for_each(|(name, got)| assert_close(got, &want[name]));
    matches
}

fn matches_in(plan: &str) -> Vec<String> {
    plan.lines().filter_map(|line| Some(line.strip_prefix("  matched ")?.split_once(" for ")?.0.to_owned())).collect()
}

fn on(dtype: DType, shape: &[usize], text: &str) -> Vec<String> {
    matched(&FULL, &[("x", random(dtype, shape, 1))], text, &["y"])
}

const GELU: &str = "a Div x 1.4142135; b Erf a; c Add b 1; d Mul x c; y Mul d 0.5";
const LAYER_NORM: &str =
    "m ReduceMean x axes=[-1]; d Sub x m; s Pow d 2; v ReduceMean s axes=[-1]; e Add v 0.25; r Sqrt e; y Div d r";

#[test]
fn gelu_matches_however_its_products_are_grouped() {
    let reordered = "p Mul x x; a Mul 0.70710678 p; b Erf a; c Add 1 b; h Mul 0.5 p; y Mul c h";
    let transposed = "a Div x 1.4142135; t Transpose a; b Erf t; c Add b 1; u Transpose c; d Mul u 0.5; y Mul x d";
    for (dtype, text) in [(DType::F32, GELU), (DType::F16, GELU), (DType::F32, reordered), (DType::F32, transposed)] {
        assert_eq!(on(dtype, &[2, 3, 5], text), [r#"Gelu approximate="none""#], "{text}");
    }
    for inner in [
        "p Pow x 3; k Mul p 0.044715; s Add x k; a Mul s 0.7978846",
        "q Mul x x; p Mul x q; k Mul 0.044715 p; s Add x k; a Mul 0.7978846 s",
        "q Mul x 0.044715; k Mul q x; s Add 1 k; p Mul x 0.7978846; a Mul p s",
    ] {
        let text = format!("h Mul x 0.5; {inner}; b Tanh a; c Add b 1; y Mul h c");
        assert_eq!(on(DType::F32, &[7], &text), [r#"Gelu approximate="tanh""#], "{text}");
    }
}

#[test]
fn norms_match_and_bind_epsilon() {
    for shape in [&[2, 3, 20][..], &[20], &[2, 9000]] {
        assert_eq!(on(DType::F32, shape, LAYER_NORM), ["ks.Normalize centre=1 epsilon=0.25"], "{shape:?}");
    }
    let two_axes = LAYER_NORM.replace("[-1]", "[1,2]");
    assert_eq!(on(DType::F32, &[2, 3, 20], &two_axes), ["ks.Normalize centre=1 epsilon=0.25"]);
    let widened =
        LAYER_NORM.replace("d Sub x m", "n Sub x m; d Cast n to=11").replace("y Div d r", "q Div d r; y Cast q to=10");
    let widened = widened.replace("e Add v 0.25", "k Cast 0.25 to=11; e Add v k");
    assert_eq!(on(DType::F16, &[3, 20], &widened), ["ks.Normalize centre=1 epsilon=0.25"]);
    for inverse in ["i Reciprocal r", "i Div 1 r", "i Pow e -0.5"] {
        let text = format!(
            "h Cast x to=10; w Cast h to=1; s Pow w 2; v ReduceMean s axes=[-1]; e Add 0.5 v; r Sqrt e; {inverse}; \
             n Mul w i; c Cast n to=10; y Mul h c"
        );
        assert_eq!(on(DType::F32, &[2, 3, 20], &text), ["ks.Normalize centre=0 epsilon=0.5"], "{inverse}");
    }
}

#[test]
fn lookalikes_stay_as_they_are() {
    for text in [
        GELU.replace("1.4142135", "1.4142"),
        GELU.replace("Add b 1", "Add b 2"),
        GELU.replace("Div x 1.4142135", "Div 1.4142135 x"),
        GELU.replace("d Mul x c", "t Transpose x; d Mul t c"),
        GELU.replace("y Mul d 0.5", "z Mul d 0.5; y Add z b"),
        LAYER_NORM.replace("s axes=[-1]", "s axes=[0]"),
        LAYER_NORM.replace("s axes=[-1]", "s axes=[-1] keepdims=0"),
        LAYER_NORM.replace("v ReduceMean", "v ReduceSum"),
        LAYER_NORM.replace("Pow d 2", "Pow d 4"),
        LAYER_NORM.replace("y Div d r", "q Mul d d; n Sqrt q; y Div n r"),
    ] {
        assert_eq!(on(DType::F32, &[6, 6], &text), [""; 0], "{text}");
    }
    let other_mean = LAYER_NORM.replace("x axes=[-1]", "x axes=[0]");
    assert_eq!(on(DType::F32, &[6, 6], &other_mean), ["ks.Normalize centre=0 epsilon=0.25"]);
}

#[test]
fn nodes_that_are_kept_in_f32_are_spared() {
    let graph = model(&spelled(&[("x", random(DType::F32, &[4, 8], 1))], GELU, &["y"]));
    let half = Options::new().keep_sources().precision(Precision::F16);
    let count = |options: &Options| matches_in(FULL.compile(&graph, options).unwrap().plan()).len();
    assert_eq!([count(&half), count(&half.keep_f32("Erf"))], [1, 0]);
}

#[test]
fn an_f64_graph_matches_only_with_f64_constants() {
    let gelu = |root_two: f64| on(DType::F64, &[3, 5], &GELU.replace("1.4142135", &root_two.to_string()));
    assert_eq!(gelu(std::f64::consts::SQRT_2).len(), 1);
    assert_eq!(gelu(std::f32::consts::SQRT_2.into()), [""; 0]);
}
