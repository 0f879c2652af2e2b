//! Cuts a reduction into stages that each read memory in order and fill the device, whatever the layout.

use super::lines::{self, Lines};
use crate::{
    Result,
    build::rules::{Builder, numel},
    ir::{Size, ValueId},
};

/// Up to this many elements, another dispatch costs more than scattered loads or idle threads do.
const SMALL_TENSOR: i64 = 1 << 18;
/// So many stretches give any device enough threads.
const ENOUGH_STRETCHES: usize = 1 << 16;
/// A stretch across the memory has at least this many elements, so that its result is small beside them.
const LEAST_STRETCH: usize = 128;
/// A run of axes that shrinks the tensor less than this does not repay a stage of its own.
const LEAST_RUN: i64 = 16;

/// A tensor in a shape whose axes each have one stride.
pub(crate) struct Strided {
    pub x: ValueId,
    /// The axes to reduce.
    pub axes: Vec<usize>,
}

impl Strided {
    /// A reshape may have merged axes that lie apart in memory, as exporters do for a group norm. If one of `axes` is
    /// such a merger, this takes it apart again.
    pub fn new(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<Strided> {
        let unchanged = Strided { x, axes: axes.to_vec() };
        let Some(pieces) = strided_pieces(b, x) else { return Ok(unchanged) };
        if axes.iter().all(|&axis| pieces[axis].len() == 1) {
            return Ok(unchanged);
        }
        let (mut shape, mut reduced) = (Vec::new(), Vec::new());
        for (axis, sizes) in pieces.into_iter().enumerate() {
            if axes.contains(&axis) {
                reduced.extend(shape.len()..shape.len() + sizes.len());
            }
            shape.extend(sizes);
        }
        Ok(Strided { x: b.reshape(x, &shape)?, axes: reduced })
    }
}

/// For each axis of `x`, the sizes that it splits into where its view's axes end, if they all divide.
fn strided_pieces(b: &Builder, x: ValueId) -> Option<Vec<Vec<Size>>> {
    let mut unused: Vec<Size> = b.access(x).view.axes().iter().map(|axis| axis.size).collect();
    let mut pieces = Vec::new();
    for &size in b.dims(x).iter().rev() {
        let (mut sizes, mut rest) = (Vec::new(), size);
        while !rest.is(1) {
            let available = unused.pop()?;
            let piece = if rest.example() <= available.example() { rest } else { available };
            unused.extend(Some(available.exact_div(piece)?).filter(|left| !left.is(1)));
            sizes.insert(0, piece);
            rest = rest.exact_div(piece)?;
        }
        pieces.insert(0, if sizes.is_empty() { vec![size] } else { sizes });
    }
    Some(pieces)
}

/// One dispatch of a reduction.
pub(crate) struct ReductionStage {
    /// The axes that it works along.
    pub axes: Vec<usize>,
    pub lines: Lines,
    /// How many results it leaves of each line.
    pub parts: usize,
    pub is_last: bool,
}

impl ReductionStage {
    /// The next stage in reducing `x` along `axes`.
    pub fn next(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ReductionStage> {
        let is_small = b.numel(x).example() <= SMALL_TENSOR;
        let run = if is_small { None } else { leading_run(b, x, axes) };
        let takes_all = run.is_none();
        let axes = run.unwrap_or_else(|| axes.to_vec());
        let lines = Lines::new(b, x, &axes)?;
        let (length, inner) = (lines.length(b), b.dims(lines.x)[2]);
        let mut parts = lines::parts(length);
        // A whole workgroup can share a stretch along the memory, but only a few threads one that lies across it.
        if !is_small && !inner.is(1) {
            let (length, lines) = (length.example() as usize, (b.numel(x) / length).example() as usize);
            parts = parts.max((ENOUGH_STRETCHES / lines).min(length / LEAST_STRETCH));
        }
        Ok(ReductionStage { axes, lines, parts, is_last: takes_all && parts == 1 })
    }
}

/// Where kept axes lie between `axes` in memory, the longest run of those that lie together.
fn leading_run(b: &Builder, x: ValueId, axes: &[usize]) -> Option<Vec<usize>> {
    let shape = b.dims(x);
    let mut order = b.memory_order(x);
    order.retain(|&axis| !shape[axis].is(1));
    let runs: Vec<&[usize]> = order.split(|axis| !axes.contains(axis)).filter(|run| !run.is_empty()).collect();
    let length = |run: &[usize]| numel(&run.iter().map(|&axis| shape[axis]).collect::<Vec<_>>()).example();
    let longest = runs.iter().max_by_key(|run| length(run))?;
    (runs.len() > 1 && length(longest) >= LEAST_RUN).then(|| longest.to_vec())
}
