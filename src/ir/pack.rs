//! Rearranging constants on the host.

use rayon::prelude::*;

use super::{Axis, View};
use crate::{Result, Tensor, TensorType, memory};

/// Rows copied together, so that a transposition uses all of each cache line that it reads.
const ROWS_AT_ONCE: usize = 32;

/// The elements that `view` sees in `base`, laid out in order as a tensor of type `ty`.
pub(crate) fn pack(base: &Tensor, view: &View, ty: &TensorType) -> Result<Tensor> {
    let size = ty.dtype().size();
    if view.is_contiguous() {
        let start = view.offset().fixed() as usize * size;
        return Tensor::from_shared(ty.clone(), base.shared_bytes().slice(start..start + ty.byte_len()));
    }
    let mut bytes = memory::zeros(ty.byte_len())?;
    match size {
        1 => gather::<1>(base.bytes(), view, &mut bytes),
        2 => gather::<2>(base.bytes(), view, &mut bytes),
        4 => gather::<4>(base.bytes(), view, &mut bytes),
        _ => gather::<8>(base.bytes(), view, &mut bytes),
    }
    Tensor::from_bytes(ty.clone(), bytes)
}

fn gather<const SIZE: usize>(from: &[u8], view: &View, to: &mut [u8]) {
    let Some(&Axis { size, stride }) = view.axes().last() else { return };
    let (columns, stride) = (size.fixed() as usize, stride.fixed());
    let from = from.as_chunks::<SIZE>().0;
    to.as_chunks_mut::<SIZE>().0.par_chunks_mut(columns * ROWS_AT_ONCE).enumerate().for_each(|(block, rows)| {
        let first_row = block * ROWS_AT_ONCE;
        let starts: Vec<usize> =
            (0..rows.len() / columns).map(|row| view.locate((first_row + row) * columns)).collect();
        for first in (0..columns).step_by(ROWS_AT_ONCE) {
            for (row, &start) in rows.chunks_exact_mut(columns).zip(&starts) {
                let mut at = start as i64 + first as i64 * stride;
                for element in &mut row[first..columns.min(first + ROWS_AT_ONCE)] {
                    *element = from[at as usize];
                    at += stride;
                }
            }
        }
    });
}

/// Concatenates `parts` along `axis` into a tensor of type `ty`.
pub(crate) fn concatenate(parts: &[Tensor], axis: usize, ty: &TensorType) -> Result<Tensor> {
    let rows: usize = ty.shape()[..axis].iter().product();
    let mut bytes = memory::with_capacity(ty.byte_len())?;
    for row in 0..rows {
        for part in parts {
            let width = part.bytes().len() / rows;
            bytes.extend_from_slice(&part.bytes()[row * width..][..width]);
        }
    }
    Tensor::from_bytes(ty.clone(), bytes)
}
