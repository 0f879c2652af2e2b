//! When softmax and the norms use their row kernels. Otherwise they are reductions and elementwise ops.

use crate::{
    Result,
    build::rules::{Builder, numel},
    build::views::undo,
    ir::{Attrs, Size, ValueId},
};

/// One workgroup takes a row. That is quick for a row this long, and for longer ones if they are many.
const LONG_ROW: usize = 1 << 16;
const LONGEST_ROW: usize = 1 << 19;
const MANY_ROWS: i64 = 128;
/// Up to this many elements, one dispatch with scattered loads beats several with neat ones.
const SMALL_TENSOR: i64 = 1 << 16;

pub(crate) fn is_small(b: &Builder, x: ValueId) -> bool {
    b.numel(x).example() <= SMALL_TENSOR
}

/// Whether `axes` are the innermost in memory.
pub(crate) fn lies_in_rows(b: &Builder, x: ValueId, axes: &[usize]) -> bool {
    b.memory_order(x).iter().filter(|&&axis| !b.dims(x)[axis].is(1)).is_sorted_by_key(|axis| axes.contains(axis))
}

/// The row kernel `op` along `axes` of `x`, unless those rows are too long for it or lie across the memory.
pub(crate) fn by_rows(b: &mut Builder, op: &str, x: ValueId, axes: &[usize], attrs: Attrs) -> Result<Option<ValueId>> {
    let shape = b.dims(x).to_vec();
    let is_last = matches!(axes, [axis] if axis + 1 == shape.len());
    let mut order = if is_last { (0..shape.len()).collect() } else { b.memory_order(x) };
    let is_contiguous = is_last || lies_in_rows(b, x, axes);
    order.sort_by_key(|axis| axes.contains(axis));
    let ordered: Vec<Size> = order.iter().map(|&axis| shape[axis]).collect();
    let (outer, inner) = ordered.split_at(shape.len() - axes.len());
    let (rows, length) = (numel(outer), numel(inner));
    let longest = if rows.example() >= MANY_ROWS { LONGEST_ROW } else { LONG_ROW };
    if !is_contiguous && !is_small(b, x) || !length.can_assume_at_most(longest) {
        return Ok(None);
    }
    let x = b.transpose(x, &order)?;
    let x = b.reshape(x, &[rows, length])?;
    let y = b.op(op, &[x], attrs)?;
    let y = b.reshape(y, &ordered)?;
    b.transpose(y, &undo(&order)).map(Some)
}
