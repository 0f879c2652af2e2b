//! The norms. Scales and biases are elementwise, and fuse as epilogues.

use super::rows::{by_rows, is_small, lies_in_rows};
use crate::{
    DType, Result,
    build::rules::{
        Args, Builder, Rules, axes, axis, numel,
        reduce::lines::Lines,
        reduce::reductions::{moments, sum_of},
        reduce::stages::Strided,
    },
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("batch_norm", batch_norm),
    ("group_norm", group_norm),
    ("instance_norm", instance_norm),
    ("layer_norm", layer_norm),
    ("local_response_norm", local_response_norm),
    ("lp_norm", lp_norm),
    ("mean_variance_norm", mean_variance_norm),
    ("rms_norm", rms_norm),
    ("simplified_layer_norm", simplified_layer_norm),
    ("skip_simplified_layer_norm", skip_simplified_layer_norm),
];

/// A row kernel holds up to this many elements in registers, and so loads each once.
const HELD_ROW: i64 = 1 << 16;

/// `x` with a mean square of 1 along `axes`, after taking off its mean if it `centres`.
fn normalize(b: &mut Builder, x: ValueId, axes: &[usize], epsilon: f64, centres: bool) -> Result<ValueId> {
    match by_rows(b, "ks.Normalize", x, axes, attrs! { epsilon: epsilon, centre: centres })? {
        Some(y) => Ok(y),
        None => normalize_by_reductions(b, x, axes, epsilon, centres),
    }
}

/// As [`normalize`], along the axes from the third on. The result keeps the layout that `x` has.
fn normalize_images(b: &mut Builder, x: ValueId, epsilon: f64) -> Result<ValueId> {
    let shape = b.dims(x).to_vec();
    let Strided { x, axes } = Strided::new(b, x, &Vec::from_iter(2..shape.len()))?;
    let y = if is_small(b, x) || lies_in_rows(b, x, &axes) && numel(&shape[2..]).example() <= HELD_ROW {
        normalize(b, x, &axes, epsilon, true)?
    } else {
        normalize_by_reductions(b, x, &axes, epsilon, true)?
    };
    b.reshape(y, &shape)
}

fn normalize_by_reductions(
    b: &mut Builder,
    x: ValueId,
    axes: &[usize],
    epsilon: f64,
    centres: bool,
) -> Result<ValueId> {
    let wide = b.widen(x)?;
    let (centred, variance) = if centres {
        let (mean, variance) = moments(b, x, axes)?;
        (b.op("Sub", &[wide, mean], attrs! {})?, variance)
    } else {
        (wide, b.op("Square", &[wide], attrs! {}).and_then(|squares| b.mean(squares, axes))?)
    };
    let inverse = inverse_deviation(b, variance, epsilon)?;
    let y = b.op("Mul", &[centred, inverse], attrs! {})?;
    b.store_as(y, b.dtype(x))
}

fn inverse_deviation(b: &mut Builder, variance: ValueId, epsilon: f64) -> Result<ValueId> {
    let shifted = b.with_number("Add", variance, epsilon)?;
    let deviation = b.op("Sqrt", &[shifted], attrs! {})?;
    b.op("Reciprocal", &[deviation], attrs! {})
}

/// Applies the scale and the bias in inputs 1 and 2, after giving them `shape` if there is one.
fn affine(b: &mut Builder, args: &Args, mut y: ValueId, shape: Option<&[Size]>) -> Result<ValueId> {
    let whole = b.dims(y).to_vec();
    for (op, operand, neutral) in [("Mul", args.optional(1), 1.0), ("Add", args.optional(2), 0.0)] {
        let Some(given) = operand else { continue };
        let operand = shape.map_or(Ok(given), |shape| b.reshape(given, shape))?;
        let operand = b.broadcast(operand, &whole)?;
        // Exporters write a group norm as an instance norm by ones and zeros, and scale it afterwards.
        let is_neutral = b.is_known(given) && b.known(given)?.scalars().all(|value| value.float() == neutral);
        if !is_neutral {
            y = b.op(op, &[y, operand], attrs! {})?;
        }
    }
    Ok(y)
}

/// `shape` with a size of 1 along every axis but `kept`.
fn only(shape: &[Size], kept: impl Fn(usize) -> bool) -> Vec<Size> {
    shape.iter().enumerate().map(|(axis, &size)| if kept(axis) { size } else { Size::ONE }).collect()
}

fn trailing_axes(b: &Builder, args: &Args) -> Result<Vec<usize>> {
    let rank = b.rank(args.input(0)?);
    Ok((axis(args.int("axis")?, rank)?..rank).collect())
}

fn with_channels(b: &Builder, x: ValueId) -> Result<Vec<Size>> {
    ensure!(b.rank(x) > 1, Invalid, "{} needs batch and channel axes", b[x].ty);
    Ok(b.dims(x).to_vec())
}

fn layer_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, axes, epsilon) = (args.input(0)?, trailing_axes(b, args)?, args.float("epsilon")?);
    let y = normalize(b, x, &axes, epsilon, true)?;
    let y = affine(b, args, y, None)?;
    if args.outputs < 2 {
        return Ok(vec![y]);
    }
    let stashed = b.cast(x, DType::F32)?;
    let (mean, variance) = moments(b, stashed, &axes)?;
    Ok(vec![y, mean, inverse_deviation(b, variance, epsilon)?])
}

fn rms_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let axes = trailing_axes(b, args)?;
    let y = normalize(b, args.input(0)?, &axes, args.float("epsilon")?, false)?;
    let y = b.store_as(y, b.dtype(args.input(1)?))?;
    Ok(vec![affine(b, args, y, None)?])
}

/// What an RMS norm along `axes` multiplies `x` by, in f32.
fn inverse_root_mean_square(b: &mut Builder, x: ValueId, axes: &[usize], epsilon: f64) -> Result<ValueId> {
    let wide = b.cast(x, DType::F32)?;
    let squares = b.op("Square", &[wide], attrs! {})?;
    let mean = b.mean(squares, axes)?;
    inverse_deviation(b, mean, epsilon)
}

fn simplified_layer_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut outputs = rms_norm(b, args)?;
    if args.outputs > 1 {
        let axes = trailing_axes(b, args)?;
        outputs.push(inverse_root_mean_square(b, args.input(0)?, &axes, args.float("epsilon")?)?);
    }
    Ok(outputs)
}

/// Its outputs are the result, a mean of zero, the inverse deviation, and the sum that was normalised.
fn skip_simplified_layer_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (mut sum, gamma, epsilon) = (args.input(0)?, args.input(2)?, args.float("epsilon")?);
    let shape = b.dims(sum).to_vec();
    for term in [args.optional(1), args.optional(3)].into_iter().flatten() {
        let term = b.broadcast(term, &shape)?;
        sum = b.op("Add", &[sum, term], attrs! {})?;
    }
    let y = b.op("RMSNormalization", &[sum, gamma], attrs! { epsilon: epsilon })?;
    if args.outputs < 2 {
        return Ok(vec![y]);
    }
    let inverse = inverse_root_mean_square(b, sum, &[shape.len() - 1], epsilon)?;
    let statistics = b.dims(inverse).to_vec();
    Ok(vec![y, b.filled(DType::F32, &statistics, 0.0)?, inverse, sum])
}

fn instance_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = with_channels(b, x)?;
    let y = normalize_images(b, x, args.float("epsilon")?)?;
    Ok(vec![affine(b, args, y, Some(&only(&shape, |axis| axis == 1)))?])
}

fn group_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, groups) = (args.input(0)?, args.count("num_groups")?);
    let shape = with_channels(b, x)?;
    ensure!(shape[1].is_multiple_of(groups), Invalid, "{} channels do not form {groups} groups", shape[1]);
    let grouped = [&[shape[0], groups.into(), shape[1] / groups], &shape[2..]].concat();
    let x = b.reshape(x, &grouped)?;
    let y = normalize_images(b, x, args.float("epsilon")?)?;
    // Before opset 21, a group's channels share one scale and one bias.
    let y = affine(b, args, y, Some(&only(&grouped, |axis| axis == 1 || axis == 2 && args.opset >= 21)))?;
    Ok(vec![b.reshape(y, &shape)?])
}

/// For inference, the statistics fold into one factor on the host, and the rest fuses into the kernel before.
fn batch_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, spatial) = (args.input(0)?, args.flag("spatial")?);
    let shape = b.dims(x).to_vec();
    let has_own = |axis: usize| axis == 1 || axis > 1 && !spatial;
    let wide = b.widen(x)?;
    let mut operand = |position: usize| {
        let operand = b.reshape(args.input(position)?, &only(&shape, has_own))?;
        b.cast(operand, b.dtype(wide))
    };
    let (scale, bias, running) = (operand(1)?, operand(2)?, (operand(3)?, operand(4)?));
    // Before opset 14, a node trains if it asks for the statistics.
    let trains = if args.opset < 14 { args.outputs > 1 } else { args.flag("training_mode")? };
    let shared: Vec<usize> = (0..shape.len()).filter(|&axis| !has_own(axis)).collect();
    let (mean, variance) = if trains { moments(b, x, &shared)? } else { running };

    let inverse = inverse_deviation(b, variance, args.float("epsilon")?)?;
    let factor = b.op("Mul", &[scale, inverse], attrs! {})?;
    let mut y = wide;
    for (op, operand) in [("Sub", mean), ("Mul", factor), ("Add", bias)] {
        y = b.op(op, &[y, operand], attrs! {})?;
    }
    let mut outputs = vec![b.store_as(y, b.dtype(x))?];
    if trains {
        let momentum = args.float("momentum")?;
        let mut update = |old: ValueId, new: ValueId| {
            let terms = [b.scaled(old, momentum)?, b.scaled(new, 1.0 - momentum)?];
            b.op("Add", &terms, attrs! {})
        };
        let statistics = [update(running.0, mean)?, update(running.1, variance)?, mean, variance];
        let like = b[args.input(3)?].ty.clone();
        for statistic in statistics.into_iter().take(if args.opset < 14 { 4 } else { 2 }) {
            let statistic = b.store_as(statistic, like.dtype())?;
            outputs.push(b.reshape(statistic, like.dims())?);
        }
    }
    Ok(outputs)
}

fn mean_variance_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.rank(x);
    let given = args.ints("axes").filter(|given| !given.is_empty());
    let axes = given.map_or_else(|| Ok((0..rank).collect()), |given| axes(given, rank))?;
    let wide = b.widen(x)?;
    let (mean, variance) = moments(b, x, &axes)?;
    let deviation = b.op("Sqrt", &[variance], attrs! {})?;
    let operands = [b.op("Sub", &[wide, mean], attrs! {})?, b.with_number("Add", deviation, args.float("epsilon")?)?];
    let y = b.op("Div", &operands, attrs! {})?;
    Ok(vec![b.store_as(y, b.dtype(x))?])
}

/// Each line is first divided by its largest element, so that squares neither overflow nor vanish.
fn lp_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let (axes, is_l2) = ([axis(args.int("axis")?, b.rank(x))?], args.int("p")? == 2);
    let wide = b.widen(x)?;
    let sizes = b.op("Abs", &[wide], attrs! {})?;
    let peak = b.reduce(sizes, &axes, "max")?;
    let peak = b.op("ks.Usable", &[peak], attrs! { otherwise: 1.0 })?;
    let scaled = b.op("Div", &[wide, peak], attrs! {})?;
    let sum = sum_of(b, if is_l2 { "Square" } else { "Abs" }, scaled, &axes)?;
    let norm = if is_l2 { b.op("Sqrt", &[sum], attrs! {})? } else { sum };
    // Only a line of zeros has a norm below 1 now.
    let norm = b.with_number("Max", norm, 1.0)?;
    let y = b.op("Div", &[scaled, norm], attrs! {})?;
    Ok(vec![b.store_as(y, b.dtype(x))?])
}

fn local_response_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    with_channels(b, x)?;
    let (lines, size) = (Lines::new(b, x, &[1])?, args.count("size")?);
    let (gain, bias, beta) = (args.float("alpha")? / size as f64, args.float("bias")?, args.float("beta")?);
    let size = (lines.length(b) * 2 + 1).min(size);
    let y = b.op("ks.LocalResponse", &[lines.x], attrs! { size: size, gain: gain, bias: bias, beta: beta })?;
    Ok(vec![lines.restore(b, y)?])
}
