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

/// Given at run time, and as a constant that the host may fold.
#[track_caller]
fn check_reduction(op: &str, dtype: DType, values: &[i128], want: i128) {
    let (x, want) = (integers(dtype, values), [integers(dtype, &[want])]);
    Case::new(op).input(&x).check(&want);
    Case::new(op).constant(&x).check(&want);
}

#[test]
fn means_are_exact_where_their_sums_would_wrap() {
    let (top, bottom) = (i128::from(i64::MAX), i128::from(i64::MIN));
    let cases: [(DType, &[i128]); 8] = [
        (I8, &[-128, -128, -127]),
        (I32, &[1_700_000_000, 1_700_000_002, 1_700_000_003]),
        (U32, &[4_000_000_000, 4_000_000_001, 7]),
        (I64, &[top, top, top - 1]),
        (I64, &[bottom, bottom + 1, bottom]),
        (I64, &[bottom, top, -3]),
        (I64, &[-1, -1, 0]),
        (U64, &[2 * top + 1, 2 * top - 9, top]),
    ];
    for (dtype, values) in cases {
        check_reduction("ReduceMean", dtype, values, values.iter().sum::<i128>() / values.len() as i128);
    }
    check_reduction("ReduceMean", I32, &[2_000_000_000; 70_000], 2_000_000_000);
}

#[test]
fn norms_are_the_whole_part_of_the_true_root() {
    let (large, huge) = (400_000_001, (1 << 60) + 1);
    for (dtype, values) in [
        (U8, [200, 100, 3]),
        (I32, [3 * large, -4 * large, 0]),
        (I32, [3 * large, 4 * large - 1, 1]),
        (I64, [-3 * huge, 4 * huge, 0]),
        (U64, [9 * huge, 12 * huge - 1, 1 << 30]),
    ] {
        let squares: u128 = values.iter().map(|value: &i128| value.unsigned_abs().pow(2)).sum();
        check_reduction("ReduceL2", dtype, &values, squares.isqrt() as i128);
    }
}

#[test]
fn logarithms_of_integers_are_cut_at_the_true_boundary() {
    // e^21 is 1,318,815,734.48.
    check_reduction("ReduceLogSum", I32, &[1_318_815_733, 1], 20);
    check_reduction("ReduceLogSum", I32, &[1_318_815_734, 1], 21);
    check_reduction("ReduceLogSumExp", I64, &[(1 << 40) + 1; 3], (1 << 40) + 2);
    check_reduction("ReduceLogSumExp", I32, &[-100_000_001, -100_000_001], -100_000_000);
}

#[test]
fn float_powers_of_integers_keep_every_bit() {
    let cases: [(i128, f32, i128); 9] = [
        (3, 39.0, 3i128.pow(39)),
        (-1, -3.0, -1),
        (46_340 * 46_340 - 1, 0.5, 46_339),
        (3_037_000_499 * 3_037_000_499 - 1, 0.5, 3_037_000_498),
        (10_001 * 10_001, 1.5, 10_001i128.pow(3)),
        (1_001i128.pow(4) - 1, 0.25, 1_000),
        (1_000_000_007, 1.25, 177_827_942_559),
        (9, 13.5, 3i128.pow(27)),
        (7, -0.5, 0),
    ];
    let (a, b) = (integers(I64, &cases.map(|case| case.0)), Tensor::new([9], &cases.map(|case| case.1)).unwrap());
    let want = [integers(I64, &cases.map(|case| case.2))];
    Case::new("Pow").input(&a).input(&b).check(&want);
    Case::new("Pow").constant(&a).constant(&b).check(&want);

    let (a, b) = (integers(I64, &[1 << 50]), Tensor::new([1], &[1.0 + 2f64.powi(-40)]).unwrap());
    Case::new("Pow").input(&a).input(&b).check(&[integers(I64, &[(1 << 50) + 35_489])]);

    let (a, b) = (Tensor::new([2], &[-1.0f32; 2]).unwrap(), integers(I64, &[(1 << 60) + 1, 1 << 60]));
    let want = [Tensor::new([2], &[-1.0f32, 1.0]).unwrap()];
    Case::new("Pow").input(&a).input(&b).check(&want);
    Case::new("Pow").constant(&a).constant(&b).check(&want);
}

#[test]
fn integers_meet_float_attributes_exactly() {
    let edge = 1 << 30;
    for dtype in [I32, I64] {
        let check = |case: Case, want: [i128; 4]| {
            case.input(&integers(dtype, &[edge + 1, edge, -edge, -edge - 1])).check(&[integers(dtype, &want)]);
        };
        check(Case::new("Shrink").attr("lambd", edge).attr("bias", 1.5), [edge - 1, 0, 0, -edge + 1]);
        check(Case::new("ai.onnx.ml.Binarizer").attr("threshold", edge), [1, 0, 0, 0]);
        check(Case::new("Clip").attr("min", -edge).attr("max", edge), [edge, edge, -edge, -edge]);
    }
}
