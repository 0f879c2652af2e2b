//! Slices and pads whose bounds stay on the device. Each axis is gathered by a list of places that is computed there.

use super::{
    pad::{padded_axes, padding_value},
    view::sliced_axes,
};
use crate::{
    DType, Result,
    build::rules::{
        Args, Builder,
        measured::{MeasuredAxes, Measurer},
    },
    ir::{Size, ValueId, attrs},
};

pub(in crate::build::rules) const SLICE: Measurer = Measurer {
    rules: &["slice"],
    operands: &[1, 2],
    axes: |b, args| Ok(Vec::from_iter(slices(b, args)?.into_iter().map(|(axis, _)| axis))),
    measure: measure_slice,
    compute: slice,
};

pub(in crate::build::rules) const PAD: Measurer =
    Measurer { rules: &["pad"], operands: &[1], axes: pad_axes, measure: measure_pad, compute: pad };

/// Each axis, with its step.
fn slices(b: &Builder, args: &Args) -> Result<Vec<(usize, i64)>> {
    let (starts, ends) = (args.input(1)?, args.input(2)?);
    ensure!(b.rank(starts) == 1 && b.dims(starts) == b.dims(ends), Invalid, "`starts` and `ends` are not alike");
    sliced_axes(b, args, b.fixed_len(starts))
}

/// The `k`th of `starts` or `ends`, counted from the start of its axis and held between `low` and `high`.
fn bound(b: &mut Builder, list: ValueId, k: usize, size: Size, [low, high]: [Size; 2]) -> Result<ValueId> {
    let given = b.item(list, k)?;
    let given = b.cast(given, DType::I64)?;
    let choice = [b.with_size("Less", given, 0)?, b.with_size("Add", given, size)?, given];
    let place = b.op("Where", &choice, attrs! {})?;
    let place = b.with_size("Max", place, low)?;
    b.with_size("Min", place, high)
}

fn slice_start(b: &mut Builder, args: &Args, k: usize, size: Size, step: i64) -> Result<ValueId> {
    bound(b, args.input(1)?, k, size, [Size::ZERO, if step > 0 { size } else { size - 1 }])
}

fn measure_slice(b: &mut Builder, args: &Args, _: &[usize]) -> Result<Vec<ValueId>> {
    let mut counts = Vec::new();
    for (k, (axis, step)) in slices(b, args)?.into_iter().enumerate() {
        let size = b.dims(args.input(0)?)[axis];
        let range = if step > 0 { [Size::ZERO, size] } else { [-Size::ONE, size - 1] };
        let (start, end) = (slice_start(b, args, k, size, step)?, bound(b, args.input(2)?, k, size, range)?);
        let span = b.op("Sub", &if step > 0 { [end, start] } else { [start, end] }, attrs! {})?;
        let span = b.with_size("Max", span, 0)?;
        let span = b.with_size("Add", span, step.abs() - 1)?;
        counts.push(b.with_size("Div", span, step.abs())?);
    }
    Ok(counts)
}

fn slice(b: &mut Builder, args: &Args, counts: &MeasuredAxes) -> Result<ValueId> {
    let mut y = args.input(0)?;
    for (k, ((axis, step), &(_, count))) in slices(b, args)?.into_iter().zip(counts).enumerate() {
        let size = b.dims(y)[axis];
        let places = b.counting(0, count)?;
        let terms = [b.with_size("Mul", places, step)?, slice_start(b, args, k, size, step)?];
        let places = b.op("Add", &terms, attrs! {})?;
        y = b.op("Gather", &[y, places], attrs! { axis: axis })?;
    }
    Ok(y)
}

fn pad_axes(b: &Builder, args: &Args) -> Result<Vec<usize>> {
    let (pads, axes) = (args.input(1)?, padded_axes(b, args)?);
    ensure!(b.dims(pads) == [2 * axes.len()], Invalid, "{} does not fit {} axes", b[pads].ty, axes.len());
    Ok(axes)
}

/// One axis of a Pad. Negative margins crop, and do so first.
struct Margins {
    /// The first place that is kept, and how many are.
    first: ValueId,
    kept: ValueId,
    /// What is then added at each end.
    before: ValueId,
    after: ValueId,
}

impl Margins {
    fn of(b: &mut Builder, args: &Args, k: usize, size: Size) -> Result<Margins> {
        let pads = b.cast(args.input(1)?, DType::I64)?;
        // No sum overflows then, and a margin this large still gives a size that is refused.
        let pads = b.with_size("Min", pads, 1i64 << 40)?;
        let pads = b.with_size("Max", pads, -(1i64 << 40))?;
        let added = b.with_size("Max", pads, 0)?;
        let cropped = b.op("Sub", &[added, pads], attrs! {})?;
        let end = b.fixed_len(pads) / 2 + k;
        let crops = [b.item(cropped, k)?, b.item(cropped, end)?];
        let lost = [b.size_scalar(size)?, b.op("Add", &crops, attrs! {})?];
        let kept = b.op("Sub", &lost, attrs! {})?;
        Ok(Margins { first: crops[0], kept, before: b.item(added, k)?, after: b.item(added, end)? })
    }
}

fn measure_pad(b: &mut Builder, args: &Args, axes: &[usize]) -> Result<Vec<ValueId>> {
    let mut sizes = Vec::new();
    for (k, &axis) in axes.iter().enumerate() {
        let Margins { kept, before, after, .. } = Margins::of(b, args, k, b.dims(args.input(0)?)[axis])?;
        let mut size = b.op("Sum", &[before, kept, after], attrs! {})?;
        if args.text("mode")? != "constant" {
            // Where nothing is left to copy, only an empty result is right.
            let magnitude = b.op("Abs", &[size], attrs! {})?;
            let choice = [b.with_size("Greater", kept, 0)?, size, b.op("Neg", &[magnitude], attrs! {})?];
            size = b.op("Where", &choice, attrs! {})?;
        }
        sizes.push(size);
    }
    Ok(sizes)
}

fn pad(b: &mut Builder, args: &Args, sizes: &MeasuredAxes) -> Result<ValueId> {
    let (x, mode, value) = (args.input(0)?, args.text("mode")?, padding_value(b, args)?);
    let (own, mut y) = (b.dims(x).to_vec(), x);
    if b.numel(x) == 0 {
        let mut shape = own;
        sizes.iter().for_each(|&(axis, size)| shape[axis] = size);
        return b.broadcast(value, &shape);
    }
    for (k, &(axis, size)) in sizes.iter().enumerate() {
        let Margins { first, kept, before, .. } = Margins::of(b, args, k, own[axis])?;
        let places = [b.counting(0, size)?, before];
        let places = b.op("Sub", &places, attrs! {})?;
        let sources = [copied(b, mode, places, kept)?, first];
        let within = b.op("Add", &sources, attrs! {})?;
        let within = b.with_size("Min", within, own[axis] - 1)?;
        y = b.op("Gather", &[y, within], attrs! { axis: axis })?;
        if mode == "constant" {
            let tests = [b.with_size("GreaterOrEqual", places, 0)?, b.op("Less", &[places, kept], attrs! {})?];
            let is_kept = b.op("And", &tests, attrs! {})?;
            let is_kept = b.reshape(is_kept, &[&[size][..], &vec![Size::ONE; own.len() - 1 - axis]].concat())?;
            y = b.op("Where", &[is_kept, y, value], attrs! {})?;
        }
    }
    Ok(y)
}

/// Which of `kept` elements each of `places` copies, counted from the first of those.
fn copied(b: &mut Builder, mode: &str, places: ValueId, kept: ValueId) -> Result<ValueId> {
    let last = b.with_size("Sub", kept, 1)?;
    match mode {
        "wrap" => b.op("Mod", &[places, kept], attrs! {}),
        "reflect" => {
            let period = b.with_size("Mul", last, 2)?;
            let period = b.with_size("Max", period, 1)?;
            let phase = b.op("Mod", &[places, period], attrs! {})?;
            let back = b.op("Sub", &[period, phase], attrs! {})?;
            b.op("Min", &[phase, back], attrs! {})
        }
        _ => {
            let places = b.op("Min", &[places, last], attrs! {})?;
            b.with_size("Max", places, 0)
        }
    }
}
