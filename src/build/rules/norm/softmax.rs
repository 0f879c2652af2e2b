//! Softmax and its logarithm.

use std::ops::Range;

use super::rows::by_rows;
use crate::{
    Result,
    build::rules::{Args, Builder, Rules, axis},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules =
    &[("log_softmax", |b, args| softmax(b, args, true)), ("softmax", |b, args| softmax(b, args, false))];

/// Before opset 13, `axis` starts the axes that form a row; since then it is the only one.
pub(crate) fn row_axes(args: &Args, rank: usize) -> Result<Range<usize>> {
    let flattens = args.opset < 13;
    let first = axis(args.int("axis").unwrap_or(if flattens { 1 } else { -1 }), rank)?;
    Ok(first..if flattens { rank } else { first + 1 })
}

fn softmax(b: &mut Builder, args: &Args, log: bool) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let axes = Vec::from_iter(row_axes(args, b.rank(x))?);
    if let Some(y) = by_rows(b, "ks.Softmax", x, &axes, attrs! { log: log })? {
        return Ok(vec![y]);
    }
    let wide = b.widen(x)?;
    let peak = b.reduce(wide, &axes, "max")?;
    let powers = b.op("ks.ExpOfDifference", &[wide, peak], attrs! {})?;
    let total = b.reduce(powers, &axes, "add")?;
    let y = b.op("ks.Share", &[wide, peak, total], attrs! { log: log })?;
    Ok(vec![b.store_as(y, b.dtype(x))?])
}
