//! Fourier transforms and their windows, and the determinant.

use std::f64::consts::TAU;

use kernsmith::DType::{F16, F32, F64, I64};
use proptest::{prelude::*, sample::select};

use crate::harness::{Case, indices, random, seeded, tensor};

/// One part of frequency `k` of the transform of length `n` of `numbers`.
fn fourier(numbers: impl Iterator<Item = [f64; 2]>, n: usize, k: usize, sign: f64, part: usize) -> f64 {
    let term = |(place, [real, imaginary]): (usize, [f64; 2])| {
        let (sine, cosine) = (sign * TAU * (place * k % n) as f64 / n as f64).sin_cos();
        [real * cosine - imaginary * sine, real * sine + imaginary * cosine][part]
    };
    numbers.take(n).enumerate().map(term).sum()
}

fn check_dft(dtype: kernsmith::DType, size: usize, n: usize, parts: usize, inverse: bool) {
    let x = random(dtype, &[2, size, 2, parts], 1);
    let (values, (sign, divisor)) = (x.to_f64(), if inverse { (1.0, n as f64) } else { (-1.0, 1.0) });
    let want = indices(&[2, n, 2, 2]).map(|at| {
        let number = |place: usize| {
            let first = ((at[0] * size + place) * 2 + at[2]) * parts;
            [values[first], if parts == 2 { values[first + 1] } else { 0.0 }]
        };
        fourier((0..size).map(number), n, at[1], sign, at[3]) / divisor
    });
    let case = Case::new("DFT").opset(17).input(&x).constant(&tensor(I64, &[], [n as f64]));
    case.attr("inverse", i32::from(inverse)).check(&[tensor(dtype, &[2, n, 2, 2], want)]);
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn dft(
        dtype in select(vec![F32, F16, F64]),
        size in select(vec![1, 30, 100]),
        n in select(vec![1, 7, 46, 64, 400]),
        parts in 1..3usize,
        inverse: bool,
    ) {
        check_dft(dtype, size, n, parts, inverse);
    }
}

#[test]
fn lengths_with_a_large_prime() {
    check_dft(F32, 257, 257, 2, true);
    check_dft(F32, 300, 526, 1, false);
}

#[test]
fn a_one_sided_inverse_restores_the_signal() {
    for n in [9, 10] {
        let (signal, side) = (random(F32, &[1, n, 1], 1), [1, n / 2 + 1, 2]);
        let values = signal.to_f64();
        let spectrum =
            indices(&side).map(|at| fourier(values.iter().map(|&value| [value, 0.0]), n, at[1], -1.0, at[2]));
        let case = Case::new("DFT").input(&tensor(F32, &side, spectrum)).constant(&tensor(I64, &[], [n as f64]));
        case.attr("inverse", 1).attr("onesided", 1).check(&[signal]);
    }
}

#[test]
fn overlapping_frames() {
    let (signal, window) = (random(F32, &[2, 100, 1], 1), random(F32, &[24], 2));
    let (values, gains) = (signal.to_f64(), window.to_f64());
    let want = indices(&[2, 11, 13, 2]).map(|at| {
        let frame = values[at[0] * 100 + at[1] * 7..].iter().zip(&gains).map(|(value, gain)| [value * gain, 0.0]);
        fourier(frame, 24, at[2], -1.0, at[3])
    });
    let case = Case::new("STFT").input(&signal).constant(&tensor(I64, &[], [7.0])).input(&window);
    case.check(&[tensor(F32, &[2, 11, 13, 2], want)]);
}

#[test]
fn windows_and_mel_filters() {
    let long = |value: f64| tensor(I64, &[], [value]);
    let window = |op: &str| Case::new(op).constant(&long(4.0));
    window("HannWindow").attr("periodic", 0).check(&[tensor(F32, &[4], [0.0, 0.75, 0.75, 0.0])]);
    window("BlackmanWindow").check(&[tensor(F32, &[4], [0.0, 0.34, 1.0, 0.34])]);
    window("HammingWindow").check(&[tensor(F32, &[4], [0.08, 0.54, 1.0, 0.54])]);
    window("HammingWindow").opset(17).check(&[tensor(F32, &[4], [4.0, 25.0, 46.0, 25.0].map(|n| n / 46.0))]);
    // The corners lie at 0, 700 and 2100 Hz: the bins 0, 2 and 6.
    let case = Case::new("MelWeightMatrix").constant(&long(1.0)).constant(&long(14.0)).constant(&long(5000.0));
    let case = case.constant(&tensor(F32, &[], [0.0])).constant(&tensor(F32, &[], [4900.0]));
    case.check(&[tensor(F32, &[8, 1], [0.0, 0.5, 1.0, 0.75, 0.5, 0.25, 0.0, 0.0])]);
}

#[test]
fn determinants_of_shuffled_products_of_triangles() {
    for (dtype, n) in [(F32, 1), (F32, 6), (F64, 10), (F32, 38)] {
        let values = random(F64, &[n, n], 1).to_f64();
        let small = |row: usize, column: usize| values[row * n + column] / n as f64;
        let diagonal = |k: usize| 1.0 + values[k * n + k] / 4.0;
        // Rows are in reverse order. The second matrix has a column of zeros.
        let entry = |at: Vec<usize>| {
            let (row, column) = (n - 1 - at[1], at[2]);
            let lower = |k: usize| if k == row { 1.0 } else { small(row, k) };
            let upper = |k: usize| if k == column { diagonal(k) } else { small(k, column) };
            let sum: f64 = (0..=row.min(column)).map(|k| lower(k) * upper(k)).sum();
            if at[0] == 1 && column == n / 2 { 0.0 } else { sum }
        };
        let want = (0..n).map(diagonal).product::<f64>() * if n / 2 % 2 == 0 { 1.0 } else { -1.0 };
        let x = tensor(dtype, &[2, n, n], indices(&[2, n, n]).map(entry));
        Case::new("Det").input(&x).check(&[tensor(dtype, &[2], [want, 0.0])]);
    }
}
