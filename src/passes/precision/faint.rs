//! Finds parts of a constant that f16 would flush to zero, though it holds the rest.
//!
//! Every trained weight has a few tiny elements, which vanish in any sum. A whole row or column of them may be all
//! that a result is made of.

use super::{estimate::F16_LEAST_NORMAL, floats};
use crate::{
    DType, Tensor,
    ir::{Graph, ValueId, View},
};

/// Whether `id` is a constant, and one of its lines along the last axis is faint.
pub(super) fn has_faint_row(graph: &Graph, id: ValueId) -> bool {
    Matrix::of(graph, id).is_some_and(|matrix| {
        (0..matrix.rows).any(|row| is_faint((0..matrix.columns).map(|column| matrix.at(row, column))))
    })
}

/// Whether `id` is a constant, and is faint at some place on its last axis.
pub(super) fn has_faint_column(graph: &Graph, id: ValueId) -> bool {
    Matrix::of(graph, id).is_some_and(|matrix| {
        (0..matrix.columns).any(|column| is_faint((0..matrix.rows).map(|row| matrix.at(row, column))))
    })
}

pub(super) fn has_faint_element(graph: &Graph, id: ValueId) -> bool {
    f32_constant(graph, id).is_some_and(|tensor| floats(tensor.bytes()).any(|value| is_faint([value])))
}

pub(super) fn has_element_under(graph: &Graph, id: ValueId, bound: f32) -> bool {
    f32_constant(graph, id).is_some_and(|tensor| floats(tensor.bytes()).any(|value| value.abs() < bound))
}

/// Whether `id` is a constant with neither zeros nor faint elements, so that nothing faint shows beside it.
pub(super) fn outshines_faint(graph: &Graph, id: ValueId) -> bool {
    f32_constant(graph, id).is_some_and(|tensor| floats(tensor.bytes()).all(|value| value.abs() >= F16_LEAST_NORMAL))
}

/// Whether `values` are all below f16's normal range, and not all zero. An ordinary line is known by its first.
fn is_faint(values: impl IntoIterator<Item = f32>) -> bool {
    let mut is_zero = true;
    for value in values {
        if value.abs() >= F16_LEAST_NORMAL {
            return false;
        }
        is_zero &= value == 0.0;
    }
    !is_zero
}

fn f32_constant(graph: &Graph, id: ValueId) -> Option<&Tensor> {
    graph.constant_base(id).filter(|tensor| tensor.dtype() == DType::F32)
}

/// A constant with all its axes but the last merged.
struct Matrix<'a> {
    elements: &'a [[u8; 4]],
    view: View,
    rows: usize,
    columns: usize,
}

impl Matrix<'_> {
    fn of(graph: &Graph, id: ValueId) -> Option<Matrix<'_>> {
        let elements = f32_constant(graph, id)?.bytes().as_chunks().0;
        let columns = *graph.fixed_shape(id).last()?;
        Some(Matrix { elements, view: graph.access(id).view, rows: graph.fixed_len(id).checked_div(columns)?, columns })
    }

    fn at(&self, row: usize, column: usize) -> f32 {
        f32::from_le_bytes(self.elements[self.view.locate(row * self.columns + column)])
    }
}
