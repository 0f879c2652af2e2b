//! Fused ops round one after another, as the model has them, though a driver may regroup any other arithmetic.

use kernsmith::{
    Compiler,
    DType::{F32, F64},
    Options,
    target::Feature,
};

use crate::{
    harness::{FULL, LEAST, tensor},
    sketch::{Sketch, with_ops},
};

const EPSILON: f64 = 1e-8_f32 as f64;
/// Adding this to a small number and taking it off again rounds the number to a whole one.
const ROUNDER: f64 = 12_582_912.0;

fn with_numbers(nodes: &str, x: [f64; 4]) -> Sketch {
    let sketch = Sketch::new(nodes).input("x", tensor(F32, &[4, 1], x));
    let numbers = [("one", 1.0), ("two", 2.0), ("epsilon", EPSILON), ("lowest", f32::MIN.into()), ("big", ROUNDER)];
    numbers.into_iter().fold(sketch, |sketch, (name, value)| sketch.number(name, value))
}

#[track_caller]
fn assert_gives(compilers: [&Compiler; 2], sketch: &Sketch, want: &[f64]) {
    for compiler in compilers {
        let plan = sketch.compile(compiler, Options::new()).plan().to_owned();
        assert_eq!(plan.matches("\ndispatch ").count(), 1, "{plan}");
        assert_eq!(sketch.run(compiler, Options::new()).unwrap(), want);
    }
}

#[test]
fn in_a_load() {
    let check = |nodes, x, want: [f64; 4]| assert_gives([&FULL, &LEAST], &with_numbers(nodes, x), &want);
    check("a = Sub one x; y = Add a epsilon", [0.0, 0.5, 1.0, 1.0], [1.0, 0.5, EPSILON, EPSILON]);
    check("a = Add x big; y = Sub a big", [7.2, -3.6, 0.4, 2.5], [7.0, -4.0, 0.0, 2.0]);
    let hidden = f64::NEG_INFINITY;
    check("a = Sub one x; b = Mul a lowest; y = Mul b two", [0.0, 1.0, 1.0, 0.0], [hidden, 0.0, 0.0, hidden]);
}

#[test]
fn in_the_store_of_a_product() {
    let sketch = Sketch::new("p = MatMul x w; a = Add p big; y = Sub a big")
        .input("x", tensor(F32, &[2, 2], [7.0, 0.25, -3.0, -0.625]))
        .constant("w", tensor(F32, &[2, 1], [1.0, 1.0]))
        .number("big", ROUNDER);
    assert_gives([&FULL, &LEAST], &sketch, &[7.0, -4.0]);
}

#[test]
fn in_a_users_expression_and_beside_a_kernels_own_arithmetic() {
    let entries = r#"
        ["acme.Plain"]
        expr = "1.0 - x + 1e-8"
        ["acme.Generic"]
        expr = "ks_add(ks_sub(1.0, x), 1e-8)"
        ["acme.Nearest"]
        result = "i32"
        expr = "int(x + 12582912.0 - 12582912.0)"
        ["acme.Complement"]
        outputs.y = { shape = "x.shape", type = "x.type" }
        kernels = [{ template = "complement.comp", inline = ["x"] }]
    "#;
    let kernel = "layout(local_size_x = 4) in;\nvoid main() { store_y(THREAD_INDEX, 1.0 - load_x(THREAD_INDEX)); }";
    let files = [("ops.def", entries), ("complement.comp", kernel)];
    let [full, least] = [&FULL, &LEAST].map(|compiler| with_ops(compiler.target(), &files));
    let check = |nodes, x, want: [f64; 4]| assert_gives([&full, &least], &with_numbers(nodes, x), &want);
    for nodes in ["y = acme.Plain x", "y = acme.Generic x", "a = acme.Complement x; y = Add a epsilon"] {
        check(nodes, [0.0, 0.5, 1.0, 1.0], [1.0, 0.5, EPSILON, EPSILON]);
    }
    check("y = acme.Nearest x", [7.7, -3.6, 0.4, 2.5], [8.0, -4.0, 0.0, 2.0]);
    check("a = Add x one; y = acme.Complement a", [EPSILON, 0.5, -EPSILON, 1.0], [0.0, -0.5, 0.0, -1.0]);
}

#[test]
fn on_the_host() {
    let sketch = with_numbers("a = Add one epsilon; b = Sub a one; y = Add x b", [0.0; 4]);
    assert_gives([&FULL, &LEAST], &sketch, &[0.0; 4]);
}

#[test]
fn huge_factors_stay_apart_before_a_kernels_own_sum() {
    for nodes in ["a = Mul x lowest; b = Mul a two", "a = Mul x two; b = Mul a lowest"] {
        let sketch = with_numbers(&format!("{nodes}; y = ReduceSum b"), [0.0; 4]);
        assert_gives([&FULL, &LEAST], &sketch, &[0.0]);
    }
}

/// Software drivers get this right either way, so it also looks at how the load ends.
#[test]
fn a_load_is_not_regrouped_with_a_kernels_own_sum() {
    let mut loose = FULL.target().clone();
    loose.features.retain(|feature| !matches!(feature, Feature::PreserveSpecials32 | Feature::PreserveSpecials64));
    let loose = Compiler::new(loose).unwrap();
    for (dtype, lowest) in [(F32, f32::MIN.into()), (F64, f64::MIN)] {
        let sketch = Sketch::new("a = Add x lowest; b = Sub a lowest; y = ReduceSum b axes=[1]");
        let sketch = sketch.input("x", tensor(dtype, &[17, 16], [1.0; 17 * 16]));
        let sketch = sketch.constant("lowest", tensor(dtype, &[], [lowest]));
        assert_gives([&FULL, &loose], &sketch, &[0.0; 17]);
        assert!(sketch.compile(&loose, Options::new()).kernels().all(|(_, sum)| sum.glsl().contains("(ks_opaque")));
    }
}
