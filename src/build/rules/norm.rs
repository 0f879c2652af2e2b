//! Softmax and the norms. Their kernels work on rows; scales and biases are elementwise, and fuse as tails.

use super::{Args, Builder, Rules, axis, product};
use crate::{
    DType, Result,
    graph::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("batch_norm", batch_norm),
    ("layer_norm", layer_norm),
    ("log_softmax", |b, args| softmax(b, args, true)),
    ("softmax", |b, args| softmax(b, args, false)),
];

/// `x` as a matrix whose rows are its axes from `first` on.
fn rows(b: &mut Builder, x: ValueId, first: usize) -> Result<ValueId> {
    let (outer, inner) = b.shape(x).split_at(first);
    b.reshape(x, &[product(outer), product(inner)])
}

fn softmax(b: &mut Builder, args: &Args, log: bool) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.shape(x).len();
    // Before opset 13, `axis` starts the axes that form a row; since then it is the only one.
    let flattens = args.opset < 13;
    let axis = axis(args.int("axis").unwrap_or(if flattens { 1 } else { -1 }), rank)?;
    let first = if flattens { axis } else { rank - 1 };
    let x = b.move_axis(x, axis, first)?;
    let (shape, rows) = (b.shape(x).to_vec(), rows(b, x, first)?);
    let y = b.op("ks.Softmax", &[rows], attrs! { log: log })?;
    let y = b.reshape(y, &shape)?;
    Ok(vec![b.move_axis(y, first, axis)?])
}

fn layer_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.shape(x).to_vec();
    let axis = axis(args.int("axis")?, shape.len())?;
    let rows = rows(b, x, axis)?;
    let epsilon = args.float("epsilon")?;
    let y = b.op("ks.Normalize", &[rows], attrs! { epsilon: epsilon })?;
    let mut y = b.reshape(y, &shape)?;
    for (op, operand) in [("Mul", args.optional(1)), ("Add", args.optional(2))] {
        if let Some(operand) = operand {
            let operand = b.broadcast(operand, &shape)?;
            y = b.op(op, &[y, operand], attrs! {})?;
        }
    }
    if args.outputs < 2 {
        return Ok(vec![y]);
    }
    let row_axes = || attrs! { axes: Vec::from_iter(axis..shape.len()) };
    let x = b.cast(x, DType::F32)?;
    let mean = b.op("ReduceMean", &[x], row_axes())?;
    let centred = b.op("Sub", &[x, mean], attrs! {})?;
    let squares = b.op("Mul", &[centred, centred], attrs! {})?;
    let variance = b.op("ReduceMean", &[squares], row_axes())?;
    Ok(vec![y, mean, inverse_deviation(b, variance, epsilon)?])
}

fn inverse_deviation(b: &mut Builder, variance: ValueId, epsilon: f64) -> Result<ValueId> {
    let epsilon = b.scalar(b.dtype(variance), epsilon)?;
    let shifted = b.op("Add", &[variance, epsilon], attrs! {})?;
    let deviation = b.op("Sqrt", &[shifted], attrs! {})?;
    b.op("Reciprocal", &[deviation], attrs! {})
}

/// The statistics fold into one factor on the host, and the rest fuses into the kernel before.
fn batch_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let (dtype, mut per_channel) = (b.dtype(x), vec![1; b.shape(x).len()]);
    if let Some(channels) = per_channel.get_mut(1) {
        *channels = b.shape(x)[1];
    }
    let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
    let mut operand = |position: usize| {
        let operand = b.reshape(args.input(position)?, &per_channel)?;
        b.cast(operand, wide)
    };
    let (scale, bias, mean, variance) = (operand(1)?, operand(2)?, operand(3)?, operand(4)?);
    let inverse = inverse_deviation(b, variance, args.float("epsilon")?)?;
    let factor = b.op("Mul", &[scale, inverse], attrs! {})?;
    let mut y = b.store_as(x, wide)?;
    for (op, operand) in [("Sub", mean), ("Mul", factor), ("Add", bias)] {
        y = b.op(op, &[y, operand], attrs! {})?;
    }
    Ok(vec![b.store_as(y, dtype)?])
}
