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

fn least_normal(dtype: DType) -> f64 {
    if dtype == F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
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
    let floor = floor.max(least_normal(dtype));
    for (k, (got, want)) in got.into_iter().zip(want).enumerate() {
        let agrees = match want {
            _ if want.is_nan() => got.is_nan(),
            _ if want.is_infinite() || want == 0.0 && inputs[0][k] == 0.0 => got.to_bits() == want.to_bits(),
            _ => (got - want).abs() <= floor.max(tolerance * want.abs()),
        };
        assert!(agrees, "{name} of {dtype} {:?} is {got:e}, not {want:e}", operands(k));
    }
}

/// Laplace's continued fraction, from 1 up.
fn erfc(x: f64) -> f64 {
    let fraction = (1..400).rev().fold(x, |rest, n| x + f64::from(n) / 2.0 / rest);
    (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI / 2.0 / fraction
}

fn erf(x: f64) -> f64 {
    let terms = (1..200).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1))));
    match x.abs() {
        0.0 => x,
        6.0.. => x.signum(),
        1.0.. => (1.0 - erfc(x.abs())).copysign(x),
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
                (x - 1.0 + ((x - 1.0) * (x + 1.0)).sqrt()).ln_1p()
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
        let [close, loose] = if dtype == F64 { [2e-15; 2] } else { [2e-6, 2e-5] };
        for (functions, tolerance) in [(&tight[..], close), (&exponential, loose)] {
            for &(op, exact) in functions {
                // Mish multiplies a number that a device may flush by up to 750.
                let floor = if op == "Mish" { least_normal(dtype) * 750.0 } else { 0.0 };
                check(Case::new(op), dtype, &[arguments(dtype)], |x| exact(x[0]), tolerance, floor);
            }
        }
        let gelu = |x: &[f64]| 0.5 * x[0] * (1.0 + erf(x[0] / 2f64.sqrt()));
        check(Case::new("Gelu"), dtype, &[arguments(dtype)], gelu, close, if dtype == F64 { 1e-14 } else { 1e-6 });
    }
}

#[test]
fn angles_of_any_size_are_reduced_exactly() {
    let functions: [Function; 3] = [("Sin", f64::sin), ("Cos", f64::cos), ("Tan", f64::tan)];
    for (op, exact) in functions {
        check(Case::new(op), F32, &[arguments(F32)], |x| exact(x[0]), 1e-6, 0.0);
    }
    // Multiples of a quarter turn lose the most, and the last is the double nearest to one.
    let quarters = (1..200).map(|k| f64::from(k * k * k) * std::f64::consts::FRAC_PI_2);
    let hardest = [f64::MAX, 6_381_956_970_095_103.0 * 2f64.powi(797)];
    let doubles: Vec<f64> = arguments(F64).into_iter().chain(quarters).chain(hardest).collect();
    for (op, exact) in functions {
        check(Case::new(op), F64, std::slice::from_ref(&doubles), |x| exact(x[0]), 2e-15, 0.0);
    }
}

/// The error of the argument's last place is multiplied by its square.
#[test]
fn the_tails_of_gelu_have_the_accuracy_of_doubles() {
    let tail = [Vec::from_iter((15..370).map(|k| f64::from(-k) / 10.0))];
    check(Case::new("Gelu"), F64, &tail, |x| 0.5 * x[0] * erfc(-x[0] / 2f64.sqrt()), 5e-13, 0.0);
    let curve = |x: f64| 2.0 * (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
    let middle = [Vec::from_iter((-60..60).map(|k| f64::from(k) / 7.0))];
    check(
        Case::new("Gelu").attr("approximate", "tanh"),
        F64,
        &middle,
        |x| x[0] / (1.0 + (-curve(x[0])).exp()),
        5e-14,
        0.0,
    );
}

#[test]
fn powers_of_doubles_stay_accurate_up_to_the_ends_of_their_range() {
    let bases = [1e-300, 0.3, 0.71, 1.0 - 1e-9, 1.0 + 1e-13, 1.41, 7.7, 1e200];
    let pairs = bases.into_iter().flat_map(|a: f64| [-700.3, -31.7, 0.9, 699.1].map(|log| (a, log / a.ln())));
    let inputs: [Vec<f64>; 2] = pairs.unzip::<_, _, Vec<_>, Vec<_>>().into();
    check(Case::new("Pow"), F64, &inputs, |x| x[0].powf(x[1]), 5e-15, 0.0);
}

#[test]
fn the_attributes_of_norms_on_doubles_are_not_rounded() {
    let x = tensor(F64, &[1, 3, 1], [1e-3, 2e-3, -3e-3]);
    let squares: f64 = x.to_f64().iter().map(|x| x * x).sum();
    let response = Case::new("LRN").attr("size", 7).attr("alpha", 1e5).attr("beta", 0.5).input(&x);
    let norm = Case::new("RMSNormalization").attr("axis", 1).input(&x).input(&tensor(F64, &[1], [1.0]));
    for (case, power) in [(response, 1.0 + 1e5 / 7.0 * squares), (norm, squares / 3.0 + f64::from(1e-5f32))] {
        let got = case.run(&FULL, Options::new(), 1).unwrap()[0].to_f64()[0];
        assert!((got * power.sqrt() / 1e-3 - 1.0).abs() < 2e-15, "{case:?} gives {got:e}");
    }
}

#[test]
fn powers_quotients_and_remainders_follow_c() {
    let sizes = [0.0, 0.1, 0.5, 1.0, 1.000_1, 2.0, 3.0, 7.0, 10.0, 33.0, 65.0, 1e10, 3e30, f64::INFINITY, f64::NAN];
    for dtype in [F32, F64] {
        let values = tensor(dtype, &[2 * sizes.len()], sizes.iter().flat_map(|&size| [size, -size])).to_f64();
        let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
        let inputs: [Vec<f64>; 2] = pairs.unzip::<_, _, Vec<_>, Vec<_>>().into();
        check(Case::new("Pow"), dtype, &inputs, |x| x[0].powf(x[1]), if dtype == F64 { 4e-15 } else { 2e-5 }, 0.0);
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
