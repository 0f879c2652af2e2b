//! Reductions and running totals, all over the middle one of three axes.

use super::{
    integers as whole_reductions,
    lines::{Lines, parts},
    stages::{ReductionStage, Strided},
};
use crate::{
    Result,
    build::fold,
    build::rules::{Args, Builder, Rules, axes, axis, elementwise::computed_as, numel},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("cum_prod", |b, args| cumulative(b, args, "mul")),
    ("cum_sum", |b, args| cumulative(b, args, "add")),
    ("log_cum_sum_exp", log_cum_sum_exp),
    ("reduce_l1", |b, args| reduction(b, args, |b, x, axes| sum_of(b, "Abs", x, axes))),
    ("reduce_l2", |b, args| by_class(b, args, l2, whole_reductions::l2)),
    ("reduce_log_sum", |b, args| by_class(b, args, log_sum, whole_reductions::log_sum)),
    ("reduce_log_sum_exp", |b, args| by_class(b, args, log_sum_exp, whole_reductions::log_sum_exp)),
    ("reduce_max", |b, args| reduction(b, args, |b, x, axes| b.reduce(x, axes, "max"))),
    ("reduce_mean", |b, args| by_class(b, args, |b, x, axes| b.mean(x, axes), whole_reductions::mean)),
    ("reduce_min", |b, args| reduction(b, args, |b, x, axes| b.reduce(x, axes, "min"))),
    ("reduce_prod", |b, args| reduction(b, args, |b, x, axes| b.reduce(x, axes, "mul"))),
    ("reduce_sum", |b, args| reduction(b, args, |b, x, axes| b.reduce(x, axes, "add"))),
    ("reduce_sum_square", |b, args| reduction(b, args, |b, x, axes| sum_of(b, "Square", x, axes))),
];

/// Gives a result that keeps the reduced axes, in any type.
type Reduction = fn(&mut Builder, ValueId, &[usize]) -> Result<ValueId>;

fn by_class(b: &mut Builder, args: &Args, of_floats: Reduction, of_integers: Reduction) -> Result<Vec<ValueId>> {
    let is_float = b.dtype(args.input(0)?).is_float();
    reduction(b, args, if is_float { of_floats } else { of_integers })
}

fn reduction(b: &mut Builder, args: &Args, reduce: Reduction) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.dims(x).to_vec();
    let reduced = match args.ints_or_input(b, "axes", 1)?.filter(|given| !given.is_empty()) {
        Some(given) => axes(&given, shape.len())?,
        None if args.flag("noop_with_empty_axes")? => Vec::new(),
        None => (0..shape.len()).collect(),
    };
    let y = reduce(b, x, &reduced)?;
    let y = if b.dtype(x).is_float() { b.store_as(y, b.dtype(x))? } else { b.cast(y, b.dtype(x))? };
    if args.flag("keepdims")? {
        return Ok(vec![y]);
    }
    let kept = (0..shape.len()).filter(|axis| !reduced.contains(axis));
    Ok(vec![b.reshape(y, &kept.map(|axis| shape[axis]).collect::<Vec<_>>())?])
}

impl Builder<'_> {
    /// `x` combined by `add`, `mul`, `min` or `max` along `axes`, which stay with a size of 1.
    pub fn reduce(&mut self, x: ValueId, axes: &[usize], combine: &str) -> Result<ValueId> {
        reduce_along(self, x, axes, combine, false)
    }

    /// The mean of floats along `axes`, which stay with a size of 1.
    pub fn mean(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        reduce_along(self, x, axes, "add", true)
    }
}

fn reduce_along(b: &mut Builder, x: ValueId, axes: &[usize], combine: &str, divides: bool) -> Result<ValueId> {
    if axes.iter().all(|&axis| b.dims(x)[axis].is(1)) {
        return Ok(x);
    }
    let (dtype, kept) = (b.dtype(x), kept_shape(b.dims(x), axes));
    let divisor =
        if divides { numel(&axes.iter().map(|&axis| b.dims(x)[axis]).collect::<Vec<_>>()) } else { Size::ONE };
    let folds = b.is_known(x) && b.numel(x) <= fold::MAX_LEN;
    let Strided { mut x, axes } = Strided::new(b, x, axes)?;
    loop {
        let ReductionStage { lines, parts, is_last, .. } = ReductionStage::next(b, x, &axes)?;
        if is_last || folds {
            let y = b.op("ks.Reduce", &[lines.x], attrs! { combine: combine, divisor: divisor, to: dtype })?;
            let y = lines.restore_parts(b, y)?;
            return b.reshape(y, &kept);
        }
        let totals = partial_totals(b, lines.x, combine, parts)?;
        x = lines.restore_parts(b, totals)?;
    }
}

/// The mean and the variance of floats along `axes`, which stay with a size of 1, in the type that `x` is computed in.
pub(crate) fn moments(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<(ValueId, ValueId)> {
    let kept = kept_shape(b.dims(x), axes);
    let Strided { x, axes } = Strided::new(b, x, axes)?;
    // The means so far and, after the first stage, their variances and counts.
    let mut partials = vec![x];
    loop {
        let ReductionStage { axes, lines, parts, is_last } = ReductionStage::next(b, partials[0], &axes)?;
        let mut inputs = Vec::new();
        for partial in partials {
            inputs.push(Some(Lines::new(b, partial, &axes)?.x));
        }
        let outputs = b.apply("ks.Moments", inputs, attrs! { parts: parts }, 3)?;
        partials = outputs.into_iter().map(|output| lines.restore_parts(b, output)).collect::<Result<_>>()?;
        if is_last {
            return Ok((b.reshape(partials[0], &kept)?, b.reshape(partials[1], &kept)?));
        }
    }
}

fn kept_shape(shape: &[Size], reduced: &[usize]) -> Vec<Size> {
    shape.iter().enumerate().map(|(axis, &size)| if reduced.contains(&axis) { Size::ONE } else { size }).collect()
}

fn partial_totals(b: &mut Builder, lines: ValueId, combine: &str, parts: usize) -> Result<ValueId> {
    b.op("ks.Reduce", &[lines], attrs! { combine: combine, parts: parts, to: computed_as(b.dtype(lines)) })
}

/// The sum of the elementwise `op` of `x`, in the type that it is computed in.
pub(crate) fn sum_of(b: &mut Builder, op: &str, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let wide = b.widen(x)?;
    let terms = b.op(op, &[wide], attrs! {})?;
    b.reduce(terms, axes, "add")
}

fn l2(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let squares = sum_of(b, "Square", x, axes)?;
    b.op("Sqrt", &[squares], attrs! {})
}

fn log_sum(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let x = b.widen(x)?;
    let sum = b.reduce(x, axes, "add")?;
    b.op("Log", &[sum], attrs! {})
}

fn log_sum_exp(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let x = b.widen(x)?;
    let peak = b.reduce(x, axes, "max")?;
    let peak = b.op("ks.Usable", &[peak], attrs! { otherwise: 0.0 })?;
    let powers = b.op("ks.ExpOfDifference", &[x, peak], attrs! {})?;
    let rest = log_sum(b, powers, axes)?;
    b.op("Add", &[rest, peak], attrs! {})
}

fn cumulative(b: &mut Builder, args: &Args, combine: &str) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let axis = axis(b.single(args.input(1)?)?.int() as i64, b.rank(x))?;
    let lines = Lines::new(b, x, &[axis])?;
    let y = scan(b, lines.x, combine, args.flag("exclusive")?, args.flag("reverse")?)?;
    Ok(vec![lines.restore(b, y)?])
}

fn log_cum_sum_exp(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let lines = Lines::new(b, x, &[axis(args.int("axis")?, b.rank(x))?])?;
    let y = scan(b, lines.x, "log_add", false, false)?;
    Ok(vec![lines.restore(b, y)?])
}

/// Each stretch of a long line starts from the running total of the stretches before it.
fn scan(b: &mut Builder, lines: ValueId, combine: &str, exclusive: bool, reverse: bool) -> Result<ValueId> {
    let (parts, mut inputs) = (parts(b.dims(lines)[1]), vec![lines]);
    if parts > 1 {
        let totals = partial_totals(b, lines, combine, parts)?;
        inputs.push(scan(b, totals, combine, true, reverse)?);
    }
    b.op("ks.Scan", &inputs, attrs! { combine: combine, exclusive: exclusive, reverse: reverse, parts: parts })
}
