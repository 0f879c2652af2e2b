//! A tensor as lines along some of its axes, in the order of its memory, so that a layout survives the op.

use crate::{
    Result,
    build::rules::{Builder, around},
    build::views::undo,
    ir::{Size, ValueId},
};

pub(crate) struct Lines {
    /// `[outer, length, inner]`.
    pub x: ValueId,
    shape: Vec<Size>,
    axes: Vec<usize>,
    order: Vec<usize>,
}

impl Lines {
    /// The `axes` gather where the innermost of them lies in memory.
    pub fn new(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<Lines> {
        let mut order = b.memory_order(x);
        let end = order.iter().rposition(|axis| axes.contains(axis)).map_or(0, |last| last + 1);
        order[..end].sort_by_key(|axis| axes.contains(axis));
        let ordered = b.transpose(x, &order)?;
        let lines = b.reshape(ordered, &around(b.dims(ordered), end - axes.len()..end))?;
        Ok(Lines { x: lines, shape: b.dims(x).to_vec(), axes: axes.to_vec(), order })
    }

    pub fn length(&self, b: &Builder) -> Size {
        b.dims(self.x)[1]
    }

    /// `y`, which has an element for each of the lines' elements, in the tensor's own shape.
    pub fn restore(&self, b: &mut Builder, y: ValueId) -> Result<ValueId> {
        let y = b.reshape(y, &self.order.iter().map(|&axis| self.shape[axis]).collect::<Vec<_>>())?;
        b.transpose(y, &undo(&self.order))
    }

    /// `y`, which is `[outer, parts, inner]`, with the parts along one of the lines' axes, and the rest of size 1.
    pub fn restore_parts(&self, b: &mut Builder, y: ValueId) -> Result<ValueId> {
        let mut shape = self.shape.clone();
        self.axes.iter().for_each(|&axis| shape[axis] = Size::ONE);
        if let Some(&innermost) = self.order.iter().rfind(|axis| self.axes.contains(axis) && !self.shape[**axis].is(1))
        {
            shape[innermost] = b.dims(y)[1];
        }
        let y = b.reshape(y, &self.order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>())?;
        b.transpose(y, &undo(&self.order))
    }

    /// `y`, which has an element for each line, with the lines' axes of size 1, or gone unless it `keeps` them.
    pub fn restore_reduced(&self, b: &mut Builder, y: ValueId, keeps: bool) -> Result<ValueId> {
        let y = self.restore_parts(b, y)?;
        let kept = (0..self.shape.len()).filter(|axis| keeps || !self.axes.contains(axis));
        b.reshape(y, &kept.map(|axis| b.dims(y)[axis]).collect::<Vec<_>>())
    }
}

/// How many stretches a line is cut into: that fills the device, keeps sums accurate, and keeps loops short of where
/// some drivers cut them. A symbolic length gets enough for many times its example.
pub(crate) fn parts(length: Size) -> usize {
    const STRETCH: u64 = 1 << 12;
    let parts = (length.example() as u64).div_ceil(STRETCH).max(1);
    let parts = if length.is_symbolic() { 1 << parts.next_power_of_two().ilog2().next_multiple_of(2) } else { parts };
    length.assume_at_most(parts * STRETCH);
    parts as usize
}
