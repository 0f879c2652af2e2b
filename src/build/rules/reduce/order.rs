//! The largest and the least elements along an axis, and where they lie.

use super::lines::{Lines, parts};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, axis, numel},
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

/// The first `k` entries of each row of a matrix, in order.
fn first_sorted(b: &mut Builder, rows: ValueId, k: Size, order: &Attrs) -> Result<Entries> {
    let keep = attrs! { keep: bound(k) };
    let mut runs = entries(b, "ks.SortBlocks", &[rows], order, keep.clone())?;
    let count = bound(b.dims(runs[0])[1]);
    for _ in 0..count.next_power_of_two().ilog2() {
        runs = entries(b, "ks.MergeRuns", &runs, order, keep.clone())?;
    }
    for run in &mut runs {
        *run = b.slice(*run, 1, 0, count.min(1), 1)?;
        *run = b.slice(*run, 2, 0, k, 1)?;
    }
    Ok(runs)
}

/// A number that `size` does not exceed. For a free size it is one of few, since each makes other dispatches.
fn bound(size: Size) -> usize {
    let example = size.example() as usize;
    if !size.is_symbolic() {
        return example;
    }
    let bound = 1usize << example.next_power_of_two().ilog2().next_multiple_of(3);
    size.assume_at_most(bound);
    bound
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
        Some(k) if b.numel(k) != 1 => bail!(Invalid, "{:?} is {}, not one element", b[k].name, b[k].ty),
        Some(k) => b.sizes(k)?[0],
        None => args.int("k")?.into(),
    };
    let (length, largest) = (b.dims(x)[axis], args.flag("largest")?);
    ensure!(k.is_within(0, length), Invalid, "axis {axis} of {} has no {k} elements", b[x].ty);
    // A NaN is larger than any number.
    let order = attrs! { largest: largest, nan_first: largest };

    let x = b.move_axis(x, axis, rank - 1)?;
    let outer = b.dims(x)[..rank - 1].to_vec();
    let [values, places] = if k.is(1) {
        let lines = b.reshape(x, &[numel(&outer), length, Size::ONE])?;
        first_entries(b, lines, &order)?
    } else {
        let rows = b.reshape(x, &[numel(&outer), length])?;
        first_sorted(b, rows, k, &order)?
    };
    let results = [values, b.cast(places, DType::I64)?];
    let restore = |y: ValueId| b.reshape(y, &[&outer[..], &[k]].concat()).and_then(|y| b.move_axis(y, rank - 1, axis));
    results.into_iter().map(restore).collect()
}
