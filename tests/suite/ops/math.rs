//! The shared library's functions on floats, against f64 over the whole range.

use half::{bf16, f16};
use kernsmith::{
    DType::{self, BF16, F16, F32, F64},
    Options, Tensor,
};
use serde_json::json;

use crate::harness::{Case, FULL, LEAST, model, run, tensor};

/// Both signs of zero, the infinities, a NaN, the neighbourhood of 1, small numbers densely and all others sparsely.
fn arguments(dtype: DType) -> Vec<f64> {
    let twos = if dtype == F64 { 1000.0 } else { 120.0 };
    let sparse = (-400..=400).map(|k| (f64::from(k) / 400.0 * twos).exp2());
    let dense = (0..1500).map(|k| f64::from(k * k) / 25_013.0);
    let near_one = (1..24).flat_map(|k| [1.0 - 0.5f64.powi(k), 1.0 + 0.5f64.powi(k)]);
    let sizes = sparse.chain(dense).chain(near_one).chain([f64::INFINITY, f64::NAN]);
    let all: Vec<f64> = sizes.flat_map(|size| [size, -size]).collect();
    tensor(dtype, &[all.len()], all).to_f64()
}

/// Each result is within `tolerance` of itself, or else within `floor`. Zeros that are exact keep their sign.
#[track_caller]
fn check(case: Case, dtype: DType, inputs: &[Vec<f64>], exact: impl Fn(&[f64]) -> f64, tolerance: f64, floor: f64) {
    let shape = [inputs[0].len()];
    let name = format!("{case:?}");
    let case = inputs.iter().fold(case, |case, values| case.input(&tensor(dtype, &shape, values.clone())));
    let got = case.run(&FULL, Options::new(), 1).unwrap_or_else(|error| panic!("{error}"))[0].to_f64();
    let operands = |k: usize| inputs.iter().map(|values| values[k]).collect::<Vec<_>>();
    let want = tensor(dtype, &shape, (0..shape[0]).map(|k| exact(&operands(k)))).to_f64();
    // A device may flush subnormal results.
    let floor = floor.max(if dtype == F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() });
    for (k, (got, want)) in got.into_iter().zip(want).enumerate() {
        let agrees = match want {
            _ if want.is_nan() => got.is_nan(),
            _ if want.is_infinite() || want == 0.0 && inputs[0][k] == 0.0 => got.to_bits() == want.to_bits(),
            _ => (got - want).abs() <= floor.max(tolerance * want.abs()),
        };
        assert!(agrees, "{name} of {dtype} {:?} is {got:e}, not {want:e}", operands(k));
    }
}

fn erf(x: f64) -> f64 {
    let terms = (1..200).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1))));
    match x.abs() {
        0.0 => x,
        6.0.. => x.signum(),
        _ => terms.sum::<f64>() * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI,
    }
}

fn softplus(x: f64) -> f64 {
    if x > 0.0 { x + (-x).exp().ln_1p() } else { x.exp().ln_1p() }
}

type Function = (&'static str, fn(f64) -> f64);

#[test]
fn functions_are_accurate_over_their_whole_range() {
    let tight: [Function; 13] = [
        ("Acos", f64::acos),
        ("Acosh", |x| {
            if x > 1e100 {
                x.ln() + 2f64.ln()
            } else if x < 1.0 {
                f64::NAN
            } else {
                x.acosh()
            }
        }),
        ("Asin", f64::asin),
        ("Asinh", f64::asinh),
        ("Atan", f64::atan),
        ("Atanh", |x| x.abs().atanh().copysign(x)),
        ("Erf", erf),
        ("Log", f64::ln),
        ("Log1p", f64::ln_1p),
        ("Reciprocal", f64::recip),
        ("Round", f64::round_ties_even),
        ("Sqrt", f64::sqrt),
        ("Tanh", f64::tanh),
    ];
    // GLSL allows exp(x) an error of 3 + 2|x| units.
    let exponential: [Function; 7] = [
        ("Cosh", f64::cosh),
        ("Exp", f64::exp),
        ("Expm1", f64::exp_m1),
        ("Mish", |x| x * softplus(x).tanh()),
        ("Sigmoid", |x| 1.0 / (1.0 + (-x).exp())),
        ("Sinh", f64::sinh),
        ("Softplus", softplus),
    ];
    for dtype in [F32, F64] {
        for (functions, tolerance) in [(&tight[..], 2e-6), (&exponential, 2e-5)] {
            for &(op, exact) in functions {
                // Mish multiplies a number that a device may flush by up to 104.
                let floor = if op == "Mish" { 2e-36 } else { 0.0 };
                check(Case::new(op), dtype, &[arguments(dtype)], |x| exact(x[0]), tolerance, floor);
            }
        }
        let gelu = |x: &[f64]| 0.5 * x[0] * (1.0 + erf(x[0] / 2f64.sqrt()));
        check(Case::new("Gelu"), dtype, &[arguments(dtype)], gelu, 2e-6, 1e-6);
    }
}

#[test]
fn angles_of_any_size_are_reduced_exactly() {
    let functions: [Function; 3] = [("Sin", f64::sin), ("Cos", f64::cos), ("Tan", f64::tan)];
    for (op, exact) in functions {
        check(Case::new(op), F32, &[arguments(F32)], |x| exact(x[0]), 1e-6, 0.0);
    }
    // Doubles are reduced as sums of floats, and so only within the range of those.
    let doubles: Vec<f64> = arguments(F32).into_iter().map(|x| x * 1.1).collect();
    for (op, exact) in &functions[..2] {
        check(Case::new(op), F64, std::slice::from_ref(&doubles), |x| exact(x[0]), 1e-6, 3e-7);
    }
}

#[test]
fn powers_quotients_and_remainders_follow_c() {
    let sizes = [0.0, 0.1, 0.5, 1.0, 1.000_1, 2.0, 3.0, 7.0, 10.0, 33.0, 65.0, 1e10, 3e30, f64::INFINITY, f64::NAN];
    for dtype in [F32, F64] {
        let values = tensor(dtype, &[2 * sizes.len()], sizes.iter().flat_map(|&size| [size, -size])).to_f64();
        let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
        let inputs: [Vec<f64>; 2] = pairs.unzip::<_, _, Vec<_>, Vec<_>>().into();
        check(Case::new("Pow"), dtype, &inputs, |x| x[0].powf(x[1]), 2e-5, 0.0);
        check(Case::new("Div"), dtype, &inputs, |x| x[0] / x[1], 0.0, 0.0);
        check(Case::new("Mod").attr("fmod", 1), dtype, &inputs, |x| x[0] % x[1], 0.0, 0.0);
        let floored = |x: &[f64]| match x[0] % x[1] {
            rest if rest != 0.0 && (rest < 0.0) != (x[1] < 0.0) => rest + x[1],
            rest => rest.copysign(x[1]),
        };
        check(Case::new("Mod"), dtype, &inputs, floored, 0.0, 0.0);
    }
}

/// Every 16-bit float, the ties between neighbours, and the floats on either side of those ties.
#[test]
fn narrow_floats_round_to_nearest_even() {
    let widen: [fn(u16) -> f32; 2] = [|bits| f16::from_bits(bits).into(), |bits| bf16::from_bits(bits).into()];
    for ((dtype, code), widen) in [(F16, 10), (BF16, 16)].into_iter().zip(widen) {
        let around = |bits: u16| {
            let (low, high) = (widen(bits), widen(bits.wrapping_add(1)));
            let tie = if high.is_infinite() { low + (low - widen(bits - 1)) / 2.0 } else { low + (high - low) / 2.0 };
            [low, tie.next_down(), tie, tie.next_up()]
        };
        let values: Vec<f32> = (0..=u16::MAX).flat_map(around).filter(|value| !value.is_subnormal()).collect();
        let narrow =
            |&value: &f32| if dtype == F16 { f16::from_f32(value).into() } else { bf16::from_f32(value).into() };
        let want: Vec<f64> = values.iter().map(narrow).collect();
        let case = Case::new("Cast").attr("to", code).input(&Tensor::new([values.len()], &values).unwrap());
        for compiler in [&FULL, &LEAST] {
            let got = case.run(compiler, Options::new(), 1).unwrap()[0].to_f64();
            for ((got, want), value) in got.iter().zip(&want).zip(&values) {
                let agrees = got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan();
                assert!(agrees, "{value:e} as {dtype} is {got:e}, not {want:e}");
            }
        }
    }
}

#[test]
fn doubles_round_to_halves_once() {
    let (tie, nudge) = (1.0 + 0.5f64.powi(11), 0.5f64.powi(40));
    let case = Case::new("Cast").attr("to", 10).input(&tensor(F64, &[3], [tie - nudge, tie, tie + nudge]));
    assert_eq!(case.run(&FULL, Options::new(), 1).unwrap()[0].to_f64(), [1.0, 1.0, 1.0 + 0.5f64.powi(10)]);
}

#[test]
fn a_cast_there_and_back_rounds() {
    for (wide, back, narrow) in [(F64, 11, 1), (F32, 1, 10), (F32, 1, 16)] {
        let cast = |x, y, code| json!({ "op": "Cast", "inputs": [x], "outputs": [y], "attrs": { "to": code } });
        let nodes = [cast("x", "narrow", narrow), cast("narrow", "y", back)];
        let graph = json!({ "inputs": { "x": format!("{wide}[1]") }, "nodes": nodes, "outputs": ["y"] });
        let x = tensor(wide, &[1], [1.0 + 0.5f64.powi(if wide == F64 { 40 } else { 20 })]);
        let compiled = FULL.compile(&model(&graph), &Options::new()).unwrap();
        assert_eq!(run(compiled.module(), &[("x", x)]).unwrap()["y"].to_f64(), [1.0], "through type {narrow}");
    }
}
