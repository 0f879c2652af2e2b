//! Reductions, all as `ks.Reduce` over the middle one of three axes.

use super::{Args, Builder, Rules, around, axes};
use crate::{
    DType, Result,
    build::views::undo,
    graph::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("reduce_max", |b, args| reduction(b, args, "max", false)),
    ("reduce_mean", |b, args| reduction(b, args, "add", true)),
    ("reduce_min", |b, args| reduction(b, args, "min", false)),
    ("reduce_prod", |b, args| reduction(b, args, "mul", false)),
    ("reduce_sum", |b, args| reduction(b, args, "add", false)),
];

/// A longer line is reduced in parts of this length first: that fills the device, keeps sums accurate, and keeps
/// loops short of where some drivers cut them.
const PART: usize = 1 << 13;

fn reduction(b: &mut Builder, args: &Args, combine: &str, mean: bool) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.shape(x).to_vec();
    let reduced = match args.ints_or_input(b, "axes", 1)?.filter(|given| !given.is_empty()) {
        Some(given) => axes(&given, shape.len())?,
        None if args.flag("noop_with_empty_axes")? => return Ok(vec![x]),
        None => (0..shape.len()).collect(),
    };
    // The reduced axes gather where the innermost of them lies in memory.
    let in_memory = b.memory_order(x);
    let end = in_memory.iter().rposition(|axis| reduced.contains(axis)).map_or(0, |last| last + 1);
    let mut order = in_memory.clone();
    order[..end].sort_by_key(|axis| reduced.contains(axis));
    let ordered = b.transpose(x, &order)?;
    let lines = b.reshape(ordered, &around(b.shape(ordered), end - reduced.len()..end))?;

    let divisor = if mean { b.shape(lines)[1] } else { 1 };
    let y = reduce_lines(b, lines, combine, divisor, b.dtype(x))?;
    let size = |axis: &usize| if reduced.contains(axis) { 1 } else { shape[*axis] };
    let y = b.reshape(y, &order.iter().map(size).collect::<Vec<_>>())?;
    let y = b.transpose(y, &undo(&order))?;
    let keeps = args.flag("keepdims")?;
    let kept = (0..shape.len()).filter(|axis| keeps || !reduced.contains(axis));
    Ok(vec![b.reshape(y, &kept.map(|axis| size(&axis)).collect::<Vec<_>>())?])
}

fn reduce_lines(b: &mut Builder, x: ValueId, combine: &str, divisor: usize, dtype: DType) -> Result<ValueId> {
    let parts = b.shape(x)[1].div_ceil(PART).max(1);
    if parts == 1 || b.is_constant(x) && b.len(x) <= crate::build::fold::MAX_LEN {
        return b.op("ks.Reduce", &[x], attrs! { combine: combine, divisor: divisor, to: dtype });
    }
    let wide = match dtype {
        _ if dtype.size() >= 4 || dtype == DType::Bool => dtype,
        _ if dtype.is_float() => DType::F32,
        _ if dtype.is_signed() => DType::I32,
        _ => DType::U32,
    };
    let partial = b.op("ks.Reduce", &[x], attrs! { combine: combine, parts: parts, to: wide })?;
    reduce_lines(b, partial, combine, divisor, dtype)
}
