//! Softmax and the norms, by their row kernels and as reductions.

use kernsmith::{
    DType::{F16, F32, F64},
    Options, Tensor,
};
use proptest::{prelude::*, sample::select};

use super::reductions::map_lines;
use crate::harness::{Case, FULL, LEAST, assert_close, flat, indices, random, seeded, tensor};

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn normalized(line: &[f64], centres: bool) -> Vec<f64> {
    let centre = if centres { mean(line.iter().copied()) } else { 0.0 };
    let deviation = (mean(line.iter().map(|x| (x - centre).powi(2))) + 1e-5).sqrt();
    line.iter().map(|x| (x - centre) / deviation).collect()
}

fn along(x: &Tensor, axes: &[usize], map: impl Fn(&[f64]) -> Vec<f64>) -> Tensor {
    map_lines(x, F64, axes, &axes.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>(), map)
}

/// `y` in the type and shape of `x`, with a scale and a bias that have the shape `each` in `y`.
fn affine(x: &Tensor, y: &Tensor, each: &[usize], scale: &Tensor, bias: &Tensor) -> Tensor {
    let (scale, bias) = (scale.to_f64(), bias.to_f64());
    let values = indices(y.shape()).zip(y.to_f64()).map(|(at, y)| y * scale[flat(each, &at)] + bias[flat(each, &at)]);
    tensor(x.dtype(), x.shape(), values)
}

/// Small tensors take the row kernels along any axis. The larger ones have a long row, or rows across the memory.
fn shape() -> impl Strategy<Value = Vec<usize>> {
    select(vec![vec![2, 6, 5], vec![3, 4, 67], vec![2, 12, 3001], vec![1, 2, 70_001]])
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn softmax(shape in shape(), axis in 1..3usize, dtype in select(vec![F32, F32, F16]), log: bool, flattens: bool) {
        let x = random(dtype, &shape, 1);
        let want = along(&x, &Vec::from_iter(axis..if flattens { 3 } else { axis + 1 }), |line| {
            let total: f64 = line.iter().map(|x| x.exp()).sum();
            line.iter().map(|x| if log { x - total.ln() } else { x.exp() / total }).collect()
        });
        let case = Case::new(if log { "LogSoftmax" } else { "Softmax" }).opset(if flattens { 12 } else { 13 });
        case.attr("axis", axis).input(&x).check(&[tensor(dtype, &shape, want.to_f64())]);
    }

    #[test]
    fn group_and_layer_norms(shape in shape(), dtype in select(vec![F32, F16]), kind in 0..5) {
        let x = random(dtype, &shape, 1);
        let grouped = [shape[0], 2, shape[1] / 2, shape[2]];
        let (case, axes, each) = match kind {
            0 => (Case::new("GroupNormalization").attr("num_groups", 2), vec![2, 3], vec![2, grouped[2], 1]),
            1 => (Case::new("GroupNormalization").attr("num_groups", 2).opset(18), vec![2, 3], vec![2, 1, 1]),
            2 => (Case::new("InstanceNormalization"), vec![3], vec![2, grouped[2], 1]),
            3 => (Case::new("LayerNormalization").attr("axis", 1), vec![1, 2, 3], vec![shape[2]]),
            _ => (Case::new("RMSNormalization"), vec![3], vec![shape[2]]),
        };
        let count = [each.iter().product()];
        let scale = random(dtype, &count, 2);
        let bias = if kind < 4 { random(dtype, &count, 3) } else { tensor(dtype, &count, vec![0.0; count[0]]) };
        let y = along(&tensor(F64, &grouped, x.to_f64()), &axes, |line| normalized(line, kind < 4));
        let case = case.input(&x).constant(&scale);
        if kind < 4 { case.input(&bias) } else { case }.check(&[affine(&x, &y, &each, &scale, &bias)]);
    }
}

#[test]
fn a_softmax_over_millions_sums_to_one() {
    let x = random(F32, &[3_000_001], 1);
    let got = Case::new("Softmax").input(&x).run(&LEAST, Options::new(), 1).unwrap()[0].to_f64();
    let values = x.to_f64();
    let total: f64 = values.iter().map(|x| x.exp()).sum();
    assert!(got.iter().zip(values).all(|(got, x)| (got * total / x.exp() - 1.0).abs() < 1e-5));
}

#[test]
fn training_normalizes_by_the_batch_and_updates_the_statistics() {
    let (x, scale, bias) = (random(F32, &[4, 3, 5], 1), random(F32, &[3], 2), random(F32, &[3], 3));
    let ones = tensor(F32, &[3], [1.0; 3]);
    let y = affine(&x, &along(&x, &[0, 2], |line| normalized(line, true)), &[3, 1], &scale, &bias);
    let updated = |statistic: fn(&[f64]) -> f64| {
        tensor(F32, &[3], map_lines(&x, F64, &[0, 2], &[1, 1], |line| vec![0.9 + 0.1 * statistic(line)]).to_f64())
    };
    let centre = updated(|line| mean(line.iter().copied()));
    let variance = updated(|line| mean(line.iter().map(|x| x * x)) - mean(line.iter().copied()).powi(2));
    let case = Case::new("BatchNormalization").input(&x).input(&scale).input(&bias).input(&ones).input(&ones);
    case.clone().opset(9).check(&[y.clone(), centre.clone(), variance.clone()]);
    case.attr("training_mode", 1).check(&[y, centre, variance]);
}

#[test]
fn lp_norms_take_zeros_and_the_ends_of_the_range() {
    let x = tensor(F32, &[3, 2], [3e30, -4e30, 0.0, 0.0, 3e-30, 4e-30]);
    Case::new("LpNormalization").input(&x).check(&[tensor(F32, &[3, 2], [0.6, -0.8, 0.0, 0.0, 0.6, 0.8])]);
}

#[test]
fn an_even_window_of_channels_reaches_further_up() {
    let x = random(F32, &[2, 7, 3], 1);
    let want = along(&x, &[1], |line| {
        let squares = |c: usize| line[c.saturating_sub(1)..(c + 3).min(7)].iter().map(|x| x * x).sum::<f64>();
        (0..7).map(|c| line[c] / (1.0 + 0.5 * squares(c)).powf(0.75)).collect()
    });
    let got = Case::new("LRN").attr("size", 4).attr("alpha", 2.0).input(&x).run(&FULL, Options::new(), 1).unwrap();
    assert_close(&got[0], &tensor(F32, x.shape(), want.to_f64()));
}
