//! The largest and the least elements along an axis, and where they lie.

use super::lines::{Lines, parts};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, axis, product},
    ir::{Attrs, Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("arg_max", |b, args| arg_reduction(b, args, true)),
    ("arg_min", |b, args| arg_reduction(b, args, false)),
    ("hardmax", hardmax),
    ("top_k", top_k),
];

/// Values, and their places along the axis.
type Entries = [ValueId; 2];

fn entries(b: &mut Builder, op: &str, inputs: &[ValueId], order: &Attrs, more: Attrs) -> Result<Entries> {
    let attrs = order.clone().into_iter().chain(more).collect();
    let outputs = b.apply(op, inputs.iter().copied().map(Some).collect(), attrs, 2)?;
    Ok([outputs[0], outputs[1]])
}

/// The first entry of each of `[outer, length, inner]`.
fn first_entries(b: &mut Builder, lines: ValueId, order: &Attrs) -> Result<Entries> {
    let mut found = entries(b, "ks.ArgReduce", &[lines], order, attrs! { parts: parts(b.dims(lines)[1]) })?;
    while b.dims(found[0])[1] > 1 {
        found = entries(b, "ks.ArgReduce", &found, order, attrs! { parts: parts(b.dims(found[0])[1]) })?;
    }
    Ok(found)
}

fn arg_reduction(b: &mut Builder, args: &Args, largest: bool) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let axis = axis(args.int("axis")?, b.rank(x))?;
    ensure!(b.dims(x)[axis] > 0, Invalid, "axis {axis} of {} is empty", b[x].ty);
    let lines = Lines::new(b, x, &[axis])?;
    let [_, places] = first_entries(b, lines.x, &attrs! { largest: largest, last: args.flag("select_last_index")? })?;
    let places = b.cast(places, DType::I64)?;
    Ok(vec![lines.restore_reduced(b, places, args.flag("keepdims")?)?])
}

fn hardmax(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.dims(x).to_vec();
    let axes = crate::build::rules::norm::softmax::row_axes(args, shape.len())?;
    if b.numel(x) == 0 {
        return Ok(vec![x]);
    }
    // A tie goes to the first in row-major order, whatever the order in memory.
    let lines = b.reshape(x, &crate::build::rules::around(&shape, axes))?;
    let length = b.dims(lines)[1];
    let [_, places] = first_entries(b, lines, &attrs! {})?;
    let all = b.op("ks.Iota", &[], attrs! { count: length })?;
    let operands = [b.reshape(all, &[length, Size::ONE])?, b.cast(places, DType::I32)?];
    let is_first = b.op("Equal", &operands, attrs! {})?;
    let y = b.cast(is_first, b.dtype(x))?;
    Ok(vec![b.reshape(y, &shape)?])
}

fn top_k(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.rank(x);
    let axis = axis(args.int("axis")?, rank)?;
    let k = match args.optional(1) {
        Some(_) if args.has("k") => bail!(Invalid, "`k` is both an attribute and an input"),
        Some(k) => b.single(k)?.int(),
        None => args.int("k")?.into(),
    };
    let length = b.fixed_shape(x)[axis];
    ensure!((0..=length as i128).contains(&k), Invalid, "axis {axis} of {} has no {k} elements", b[x].ty);
    let (keep, largest) = (k as usize, args.flag("largest")?);
    // A NaN is larger than any number.
    let order = attrs! { largest: largest, nan_first: largest };

    let x = b.move_axis(x, axis, rank - 1)?;
    let outer = b.fixed_shape(x)[..rank - 1].to_vec();
    let [values, places] = if keep == 1 {
        let lines = b.reshape(x, &[product(&outer), length, 1])?;
        first_entries(b, lines, &order)?
    } else {
        let rows = b.reshape(x, &[product(&outer), length])?;
        let mut runs = entries(b, "ks.SortBlocks", &[rows], &order, attrs! { keep: keep })?;
        while b.fixed_shape(runs[0])[1] > 1 {
            runs = entries(b, "ks.MergeRuns", &runs, &order, attrs! { keep: keep })?;
        }
        runs
    };
    let results = [values, b.cast(places, DType::I64)?];
    let restore =
        |y: ValueId| b.reshape(y, &[&outer[..], &[keep]].concat()).and_then(|y| b.move_axis(y, rank - 1, axis));
    results.into_iter().map(restore).collect()
}
