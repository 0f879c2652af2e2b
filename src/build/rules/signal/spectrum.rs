//! Windows and mel filters, which depend only on sizes and so are constants.

use std::f64::consts::TAU;

use crate::{
    DType, Result, Tensor, TensorType,
    build::rules::{Args, Builder, Rules},
    ir::ValueId,
    tensor::Scalar,
};

pub(super) const RULES: Rules = &[
    ("blackman_window", |b, args| cosine_window(b, args, &[0.42, -0.5, 0.08])),
    ("hamming_window", hamming_window),
    ("hann_window", |b, args| cosine_window(b, args, &[0.5, -0.5])),
    ("mel_weight_matrix", mel_weight_matrix),
];

const MAX_LEN: usize = 1 << 26;

fn size(b: &Builder, args: &Args, position: usize) -> Result<usize> {
    let size = b.single(args.input(position)?)?.int();
    ensure!(size >= 0, Invalid, "input {position} is {size}, where a size is needed");
    ensure!(size <= MAX_LEN as i128, Limit, "input {position} is {size}, past the limit of {MAX_LEN}");
    Ok(size as usize)
}

fn result(b: &mut Builder, args: &Args, shape: &[usize], values: impl Iterator<Item = f64>) -> Result<Vec<ValueId>> {
    let ty = TensorType::new(DType::from_onnx(args.int("output_datatype")?)?, shape)?;
    ensure!(ty.len() <= MAX_LEN, Limit, "{ty} is past the limit of {MAX_LEN} elements");
    Ok(vec![b.add_constant(Tensor::from_scalars(ty, values.map(Scalar::Float))?)])
}

/// A sum of cosines, with the weight of each harmonic.
fn cosine_window(b: &mut Builder, args: &Args, weights: &[f64]) -> Result<Vec<ValueId>> {
    let size = size(b, args, 0)?;
    let period = size as f64 - if args.flag("periodic")? { 0.0 } else { 1.0 };
    let at = |place: usize| {
        weights.iter().enumerate().map(|(k, weight)| weight * (TAU * (k * place) as f64 / period).cos()).sum()
    };
    result(b, args, &[size], (0..size).map(at))
}

fn hamming_window(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let [alpha, beta] = if args.opset < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
    cosine_window(b, args, &[args.float("alpha").unwrap_or(alpha), -args.float("beta").unwrap_or(beta)])
}

fn mel_weight_matrix(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (bands, length, rate) = (size(b, args, 0)?, size(b, args, 1)?, b.single(args.input(2)?)?.float());
    let (low, high, bins) = (b.single(args.input(3)?)?.float(), b.single(args.input(4)?)?.float(), length / 2 + 1);
    ensure!(rate > 0.0 && (0.0..=high).contains(&low), Invalid, "{low} to {high} Hz at a rate of {rate} is no range");
    // The mel scale, but for a constant factor.
    let [start, end] = [low, high].map(|hertz| (hertz / 700.0).ln_1p());
    let corner = |k: usize| {
        let hertz = if k == 0 { low } else { 700.0 * (start + (end - start) * k as f64 / (bands + 2) as f64).exp_m1() };
        ((length + 1) as f64 * hertz / rate).floor()
    };
    let corners: Vec<f64> = (0..bands + 2).map(corner).collect();
    ensure!(corners[bands + 1] <= bins as f64, Invalid, "{high} Hz is past the spectrum at a rate of {rate}");
    let weight = |bin: f64, triangle: &[f64]| match *triangle {
        [_, peak, _] if bin == peak => 1.0,
        [left, peak, _] if (left..peak).contains(&bin) => (bin - left) / (peak - left),
        [_, peak, right] if (peak..right).contains(&bin) => (right - bin) / (right - peak),
        _ => 0.0,
    };
    let row = |bin: usize| corners.windows(3).map(move |triangle| weight(bin as f64, triangle));
    result(b, args, &[bins, bands], (0..bins).flat_map(row))
}
