//! `--precision f16`: what must stay f32 does, what may be f16 is, and an overflow fails the run.

use std::{collections::BTreeSet, sync::LazyLock};

use kernsmith::{
    Compiler,
    DType::{Bool, F16, F32, I64},
    ErrorKind, Options, Precision, Target, Tensor,
};

use crate::{
    harness::{FULL, LEAST, random, tensor},
    sketch::{Sketch, with_ops},
};

const LOWEST: f64 = f32::MIN as f64;

fn halved() -> Options {
    Options::new().precision(Precision::F16)
}

fn filled(shape: &[usize], value: f64) -> Tensor {
    tensor(F32, shape, vec![value; shape.iter().product()])
}

fn scaled(shape: &[usize], factor: f64) -> Tensor {
    tensor(F32, shape, random(F32, shape, 7).to_f64().into_iter().map(|value| value * factor))
}

fn integers(values: &[f64]) -> Tensor {
    tensor(I64, &[values.len()], values.iter().copied())
}

/// A graph that starts with `h`, a matmul of 4 by 16 in f16.
fn after_a_layer(nodes: &str) -> Sketch {
    let sketch = Sketch::new(&format!("h = MatMul x w; {nodes}"));
    sketch.input("x", random(F32, &[4, 16], 1)).constant("w", random(F32, &[16, 16], 2))
}

#[track_caller]
fn assert_near(got: &[f64], want: &[f64]) {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let error = norm(&mut got.iter().zip(want).map(|(got, want)| got - want));
    assert!(error < 5e-3 * norm(&mut want.iter().copied()), "got {got:?}, want {want:?}");
}

/// With `acme.Stored`, a copy whose input must be in memory, where fusion cannot hide how it is stored.
static STORING: LazyLock<[Compiler; 2]> = LazyLock::new(|| {
    let entry = r#"["acme.Stored"]
        outputs.y = { shape = "x.shape", type = "x.type" }
        kernels = [{ template = "copy.comp" }]"#;
    let kernel = "layout(local_size_x = 1) in;\nvoid main() { store_y(THREAD_INDEX, load_x(THREAD_INDEX)); }";
    [&FULL, &LEAST].map(|compiler| with_ops(compiler.target(), &[("ops.def", entry), ("copy.comp", kernel)]))
});

#[track_caller]
fn assert_survives(sketch: &Sketch) {
    let want = sketch.run(&STORING[0], Options::new()).unwrap();
    for compiler in &*STORING {
        assert_near(&sketch.run(compiler, halved()).unwrap(), &want);
    }
}

#[test]
fn masks_survive() {
    // The first row is hidden whole.
    let shown = || (0..64).map(|at| f64::from(at > 20));
    let mask = |hidden: f64| tensor(F32, &[4, 16], shown().map(|shown| (1.0 - shown) * hidden));
    let softmax = "a = Add h mask; s = acme.Stored a; y = Softmax s";
    assert_survives(&after_a_layer(softmax).input("mask", mask(LOWEST)));
    assert_survives(&after_a_layer(softmax).constant("mask", mask(-10000.0)));
    let padded = after_a_layer(&format!("m = Where keep zero low; mask = Pad m pads low; {softmax}"))
        .input("keep", tensor(Bool, &[4, 12], shown().take(48)))
        .constant("pads", integers(&[0.0, 0.0, 0.0, 4.0]));
    assert_survives(&padded.number("zero", 0.0).number("low", LOWEST));
    let gathered = after_a_layer(&format!("mask = Gather table rows; {softmax}")).constant("table", mask(-1e9));
    assert_survives(&gathered.input("rows", integers(&[0.0, 3.0, 1.0, 2.0])));
}

#[test]
fn indices_survive() {
    let places = [2049.0, 4097.0, 8399.0, 70001.0];
    let sketch = after_a_layer("f = Cast i to=1; j = Concat h f axis=1; g = Gather j last axis=1; y = Neg g")
        .input("i", tensor(I64, &[4, 1], places))
        .constant("last", integers(&[16.0]));
    for compiler in [&FULL, &LEAST] {
        assert_eq!(sketch.run(compiler, halved()).unwrap(), places.map(|place| -place));
    }
}

#[test]
fn positions_survive() {
    let offset = "o = Mul h small; a = Add o base; p = acme.Stored a";
    let sampled = after_a_layer(&format!("{offset}; grid = Reshape p shape; y = GridSample image grid"))
        .input("image", random(F32, &[1, 1, 2, 1920], 3))
        .constant("shape", integers(&[1.0, 4.0, 8.0, 2.0]));
    assert_survives(&sampled.constant("base", scaled(&[4, 16], 0.9)).number("small", 1e-4));

    let moved = after_a_layer(&format!("{offset}; y = Sub p base")).number("small", 0.5);
    assert_survives(&moved.clone().input("base", scaled(&[4, 16], 2000.0)));
    assert_survives(&moved.constant("base", scaled(&[4, 16], 2000.0)));

    let turned = Sketch::new("angles = MatMul places rates; y = Sin angles").input("places", scaled(&[8, 2], 3000.0));
    assert_survives(&turned.constant("rates", random(F32, &[2, 8], 3)));
}

#[test]
fn exponentials_survive() {
    let shifted = after_a_layer("a = Add h shift; e = Exp a; s = ReduceSum e; y = Div e s");
    assert_survives(&shifted.clone().number("shift", 9.0));
    assert_survives(&after_a_layer("p = Pow ten h; q = Mul p p; r = acme.Stored q; y = Log r").number("ten", 10.0));
}

#[test]
fn weights_beyond_f16_survive() {
    for (factor, inverse) in [(1e6, 1e-6), (1e-8, 1e8)] {
        let with = |nodes: &str| after_a_layer(nodes).constant("v", scaled(&[16, 16], factor)).number("back", inverse);
        assert_survives(&with("a = MatMul h v; b = acme.Stored a; y = Mul b back"));
        assert_survives(&with("a = MatMul h v; b = Relu a; y = MatMul b w"));
        assert_survives(&with("a = Div h back; y = MatMul a w"));
        assert_survives(&with(&format!("a = Gemm h w alpha={factor:e}; y = MatMul a w")));
        // This weight is computed at load.
        assert_survives(&with("u = Softsign w; t = Mul u v; y = MatMul h t"));
    }
    let tiny = after_a_layer("a = Mul h small; b = MatMul a w; c = acme.Stored b; y = Mul c back");
    assert_survives(&tiny.number("small", 1e-8).number("back", 1e8));
    let table = Sketch::new("g = Gather table rows; y = acme.Stored g").constant("table", scaled(&[4096, 16], 1e-9));
    assert_survives(&table.input("rows", integers(&[5.0, 4000.0])));
}

/// A weight of 16 by 16 whose elements are scaled by `factor(row, column)`.
fn uneven(factor: impl Fn(usize, usize) -> f64) -> Tensor {
    let values = random(F32, &[16, 16], 7).to_f64().into_iter().enumerate();
    tensor(F32, &[16, 16], values.map(|(at, value)| value * factor(at / 16, at % 16)))
}

/// The type that each kernel stores, on a target with matrix units.
fn stored_types(sketch: &Sketch) -> Vec<String> {
    let compiled = sketch.compile(&Compiler::new(Target::preset("nvidia").unwrap()).unwrap(), halved());
    let stored = compiled.kernels().map(|(_, shader)| {
        let terms = shader.context()["generated"]["outputs"][0]["terms"].as_array().unwrap();
        terms.last().unwrap()["type"].as_str().unwrap().to_owned()
    });
    stored.collect()
}

#[test]
fn faint_rows_and_columns_survive_where_they_count() {
    let faint = |at: usize| if at < 8 { 1e-8 } else { 1.0 };
    let by_column = |scale: &dyn Fn(usize) -> f64| tensor(F32, &[16], (0..16).map(scale));
    let with = |nodes: &str| {
        after_a_layer(nodes)
            .constant("v", uneven(|_, column| faint(column)))
            .constant("u", uneven(|row, _| 1.0 / faint(row)))
            .constant("down", by_column(&faint))
            .constant("up", by_column(&|column| 1.0 / faint(column)))
            .constant("first", integers(&[0.0, 7.0]))
    };
    assert_survives(&with("a = MatMul h v; b = acme.Stored a; y = Gather b first axis=1"));
    assert_survives(&with("a = MatMul h v; b = acme.Stored a; c = Mul b up; d = Tanh c; y = MatMul d w"));
    assert_survives(&with("a = MatMul h v; b = Div a down; y = MatMul b w"));
    assert_survives(&with("a = MatMul h v; b = Relu a; y = MatMul b u"));
    assert_survives(&with("a = Mul h down; b = acme.Stored a; c = Div b down; y = MatMul c w"));

    let one_hot = tensor(F32, &[2, 16], (0..32).map(|at| f64::from(at % 17 == 0)));
    assert_survives(&Sketch::new("y = MatMul x v").input("x", one_hot).constant("v", uneven(|row, _| faint(row))));
    let table = tensor(F32, &[4096, 16], (0..1 << 16).map(|at| faint(at / 16) * (1 + at % 5) as f64));
    let gathered = Sketch::new("g = Gather table rows; y = acme.Stored g").constant("table", table);
    assert_survives(&gathered.input("rows", integers(&[5.0, 2.0])));
}

#[test]
fn dead_channels_cost_no_f16() {
    let dead = |at: usize| if at == 3 { 1e-20 } else { 1.0 };
    let layers = after_a_layer("a = MatMul h v; b = Relu a; c = MatMul b u; n = Softmax c; y = MatMul n u")
        .constant("v", uneven(|_, column| dead(column)))
        .constant("u", uneven(|row, _| dead(row)));
    assert!(stored_types(&layers).iter().rev().skip(1).all(|stored| stored == "f16"));
    let compiled = layers.compile(&FULL, halved());
    let weights = compiled.kernels().filter_map(|(_, shader)| shader.context().get("b")?["type"].as_str());
    assert_eq!(BTreeSet::from_iter(weights), BTreeSet::from(["f16"]));
}

#[test]
fn a_matmul_of_exponentials_is_f32_unless_they_are_bounded() {
    let grown = |nodes: &str| after_a_layer(&format!("a = Add h shift; e = Exp a; {nodes}")).number("shift", 20.0);
    assert_survives(&grown("y = MatMul e w"));
    assert_survives(&grown("m = Mul e h; c = Concat m e axis=0; p = MatMul c w; y = MatMul p w"));
    assert_survives(&grown("p = MatMul e w; y = LayerNormalization p gain").constant("gain", filled(&[16], 1.0)));

    for bounded in [
        "t = ReduceSum e axes=[1]; p = Div e t; y = MatMul p w",
        "m = ReduceMax a axes=[1]; d = Sub a m; p = Exp d; y = MatMul p w",
    ] {
        let stored = stored_types(&grown(bounded));
        assert_eq!(stored[stored.len() - 2], "f16", "{bounded}: {stored:?}");
    }
}

#[test]
fn a_residual_stream_is_f16_though_it_starts_from_an_input() {
    let block = |from: &str, to: &str| {
        format!(
            "n{to} = LayerNormalization {from} gain; p{to} = MatMul n{to} w; b{to} = Add p{to} gain;
            g{to} = Gelu b{to}; q{to} = MatMul g{to} w; {to} = Add {from} q{to}"
        )
    };
    let sketch = Sketch::new(&format!("{}; {}; y = LayerNormalization s gain", block("x", "r"), block("r", "s")))
        .input("x", random(F32, &[32, 64], 1))
        .constant("w", scaled(&[64, 64], 0.2))
        .constant("gain", random(F32, &[64], 3));
    assert_eq!(stored_types(&sketch), ["f16", "f16", "f16", "f16", "f16", "f16", "f32"]);
}

/// The run must fail and name `node`, and its advice must lead to the right result.
#[track_caller]
fn assert_overflows(compiler: &Compiler, sketch: &Sketch, node: &str) {
    let error = sketch.run(compiler, halved()).unwrap_err();
    let message = error.to_string();
    assert!(error.kind() == ErrorKind::Data && message.contains(&format!("node {node:?}")), "{message}");
    let [kernsmith::Hint::KeepF32(advised)] = error.hints() else { panic!("{message}") };
    let got = sketch.run(compiler, advised.iter().fold(halved(), Options::keep_f32)).unwrap();
    assert_near(&got, &sketch.run(compiler, Options::new()).unwrap());
}

#[test]
fn an_overflow_in_a_matmul_fails_the_run() {
    // One row, a ragged tile, whole tiles, and a sum long enough to be split.
    for [rows, depth, columns] in [[1, 16, 16], [19, 16, 13], [32, 16, 32], [16, 4096, 16]] {
        let sketch = Sketch::new("a = MatMul x w; y = MatMul a v")
            .input("x", filled(&[rows, depth], 3000.0))
            .constant("w", filled(&[depth, columns], 2.0))
            .constant("v", filled(&[columns, 8], 0.5));
        assert_overflows(&FULL, &sketch, "a");
    }
}

#[test]
fn an_overflow_in_any_other_store_fails_the_run() {
    let product = |nodes: &str, x: f64| {
        Sketch::new(nodes).input("x", filled(&[8, 8], x)).constant("w", filled(&[8, 8], 1.0)).number("fifty", 50.0)
    };
    for compiler in [&FULL, &LEAST] {
        assert_overflows(compiler, &product("y = MatMul x w", 1e5), "y");
        assert_overflows(compiler, &product("a = MatMul x w; b = Mul a fifty; y = MatMul b w", 1e3), "b");
    }
    let joined = "a = MatMul x w; n = Neg x; b = MatMul n w; c = Concat a b axis=0; y = ReduceL1 c";
    let error = product(joined, 1e4).run(&FULL, halved()).unwrap_err().to_string();
    assert!(error.contains(r#"node "a""#) && error.contains(r#"node "b""#), "{error}");
    let at_load = product("u = Cosh large; y = MatMul x u", 1.0).constant("large", filled(&[8, 8], 20.0));
    assert_overflows(&LEAST, &at_load, "y");
}

#[test]
fn only_a_finite_value_that_would_round_to_infinity_is_an_overflow() {
    let sketch =
        |x: f64| Sketch::new("y = MatMul x w").input("x", filled(&[3, 3], x)).constant("w", filled(&[3, 3], 1.0));
    for (x, want) in [(65519.0, 3.0 * 65504.0), (f64::NEG_INFINITY, f64::NEG_INFINITY)] {
        assert_eq!(sketch(x).run(&LEAST, halved()).unwrap(), [want; 9]);
    }
    assert!(sketch(f64::NAN).run(&LEAST, halved()).unwrap()[0].is_nan());
    sketch(-65520.0).run(&LEAST, halved()).unwrap_err();
}

#[test]
fn the_models_own_f16_overflows_to_infinity() {
    let own = Sketch::new("a = MatMul x x; y = MatMul a x").input("x", tensor(F16, &[2, 2], [300.0; 4]));
    assert_eq!(own.run(&FULL, halved()).unwrap(), [f64::INFINITY; 4]);
    let cast = Sketch::new("a = MatMul x x; y = Cast a to=10").input("x", filled(&[2, 2], 300.0));
    assert_eq!(cast.run(&FULL, halved()).unwrap(), [f64::INFINITY; 4]);
}

#[test]
fn a_users_kernel_cannot_overflow_unseen() {
    let write = |value: &str| {
        format!(
            r#"{{% set stored = generated.outputs[0].terms | last %}}
            y_data[y_OFFSET + i] = {{{{ "float16_t" if stored.type == "f16" else "float" }}}}({value});"#
        )
    };
    let large = "1e5 * load_x(i)";
    // The generated code sees the first three, and the last gets an f32 buffer.
    let ways = [
        (format!("store_y(i, {large});"), false, true),
        (format!("atomic_add_y(i, {large});"), true, true),
        (write(&format!("finish_y(i, {large})")), false, true),
        (write(large), false, false),
    ];
    for (statement, zeroed, fails) in ways {
        let entry = format!(
            r#"["acme.Grow"]
            outputs.y = {{ shape = "x.shape", type = "x.type", zeroed = {zeroed} }}
            kernels = [{{ template = "grow.comp" }}]"#
        );
        let kernel = format!("layout(local_size_x = 64) in;\nvoid main() {{ uint i = THREAD_INDEX; {statement} }}");
        let compiler = with_ops(FULL.target(), &[("ops.def", &entry), ("grow.comp", &kernel)]);
        let sketch = after_a_layer("g = acme.Grow h; y = ReduceL1 g");
        if fails {
            assert_overflows(&compiler, &sketch, "g");
        } else {
            assert_near(&sketch.run(&compiler, halved()).unwrap(), &sketch.run(&compiler, Options::new()).unwrap());
        }
    }
}
