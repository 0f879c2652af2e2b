//! Integer arithmetic at the ends of each type, native and emulated.

use kernsmith::{
    DType::{self, Bool, I8, I16, I32, I64, U8, U32, U64},
    Options, Tensor, TensorType,
};

use crate::harness::{Case, FULL, LEAST};

fn wrapped(dtype: DType, value: i128) -> i128 {
    let spare = 128 - 8 * dtype.size();
    if dtype.to_string().starts_with('i') {
        value << spare >> spare
    } else {
        ((value as u128) << spare >> spare) as i128
    }
}

fn integers(dtype: DType, values: &[i128]) -> Tensor {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
    Tensor::from_bytes(TensorType::new(dtype, [values.len()]).unwrap(), bytes).unwrap()
}

fn edges(dtype: DType) -> Vec<i128> {
    let top = 1 << (8 * dtype.size() - 1);
    let sizes = [0, 1, 2, 7, 31, 32, 33, 63, 64, top - 1, top, 1 << 31, (1 << 32) + 5, 0x0123_4567_89ab_cdef];
    sizes.into_iter().flat_map(|size| [wrapped(dtype, size), wrapped(dtype, -size)]).collect()
}

fn power(a: i128, b: i128) -> i128 {
    let base = if b < 0 { 1i128.checked_div(a).unwrap_or(0) } else { a };
    (0..64).rev().fold(1i128, |y, bit| y.wrapping_mul(y).wrapping_mul(if b.abs() >> bit & 1 == 1 { base } else { 1 }))
}

fn check_binary(dtype: DType) {
    type Exact = fn(i128, i128) -> i128;
    let shift = |direction: &str| Case::new("BitShift").attr("direction", direction);
    let cases: [(Case, DType, Exact); 11] = [
        (Case::new("Add"), dtype, |a, b| a + b),
        (Case::new("Sub"), dtype, |a, b| a - b),
        (Case::new("Mul"), dtype, i128::wrapping_mul),
        (Case::new("Div"), dtype, |a, b| a.checked_div(b).unwrap_or(0)),
        (Case::new("Mod").attr("fmod", 1), dtype, |a, b| a.checked_rem(b).unwrap_or(0)),
        (Case::new("Mod"), dtype, |a, b| a.checked_rem(b).map_or(0, |rest| (rest + b) % b)),
        (Case::new("Max"), dtype, i128::max),
        (Case::new("LessOrEqual"), Bool, |a, b| (a <= b).into()),
        (Case::new("BitwiseXor"), dtype, |a, b| a ^ b),
        (shift("LEFT"), dtype, |a, b| if (0..64).contains(&b) { a << b } else { 0 }),
        (shift("RIGHT"), dtype, |a, b| a >> if (0..64).contains(&b) { b } else { 64 }),
    ];
    let values = edges(dtype);
    let (a, b): (Vec<_>, Vec<_>) = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).unzip();
    for (case, result, exact) in cases {
        let want: Vec<i128> = a.iter().zip(&b).map(|(&a, &b)| exact(a, b)).collect();
        case.input(&integers(dtype, &a)).input(&integers(dtype, &b)).check(&[integers(result, &want)]);
    }
}

#[test]
fn wide_arithmetic_wraps() {
    [I64, U64].into_iter().for_each(check_binary);
}

#[test]
fn narrow_arithmetic_wraps() {
    [I8, U32].into_iter().for_each(check_binary);
}

#[test]
fn whole_powers_wrap_and_whole_roots_are_exact() {
    for (dtype, exponent) in [(I32, I64), (I64, U64)] {
        let pairs = edges(dtype).into_iter().flat_map(|a| edges(exponent).into_iter().map(move |b| (a, b)));
        let (a, b): (Vec<_>, Vec<_>) = pairs.unzip();
        let want: Vec<i128> = a.iter().zip(&b).map(|(&a, &b)| power(a, b)).collect();
        Case::new("Pow").input(&integers(dtype, &a)).input(&integers(exponent, &b)).check(&[integers(dtype, &want)]);
    }
    let case = Case::new("Pow").input(&integers(I32, &[81, 49, 4, 5]));
    case.input(&Tensor::new([4], &[0.25f32, 0.5, 2.5, 1.5]).unwrap()).check(&[integers(I32, &[3, 7, 32, 11])]);
}

#[test]
fn conversions_wrap_round_and_cut() {
    for (from, to, code) in [(I64, I16, 5), (I8, U64, 13), (U32, I64, 7), (U64, U8, 2)] {
        Case::new("Cast").attr("to", code).input(&integers(from, &edges(from))).check(&[integers(to, &edges(from))]);
    }
    for (dtype, code) in [(I64, 7), (U64, 13)] {
        // Just past a tie between two floats, by a bit far below their precision.
        let values = [edges(dtype), vec![(1 << 60) + (1 << 36) + 1]].concat();
        let floats: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let case = Case::new("Cast").attr("to", 1).input(&integers(dtype, &values));
        for compiler in [&FULL, &LEAST] {
            assert_eq!(case.run(compiler, Options::new(), 1).unwrap(), [Tensor::new([floats.len()], &floats).unwrap()]);
        }
        let floats: Vec<f32> = floats.iter().map(|value| value * 0.3).collect();
        let cut: Vec<i128> = floats.iter().map(|&value| value as i128).collect();
        let floats = Tensor::new([floats.len()], &floats).unwrap();
        Case::new("Cast").attr("to", code).input(&floats).check(&[integers(dtype, &cut)]);
    }
}
