//! Writes a sparse tensor out in full.

use crate::{Result, Tensor, TensorType, memory};

/// Puts `values` at `indices`, which are either offsets `[count]` or coordinates `[count, rank]`, among zeros.
pub(super) fn to_dense(ty: TensorType, values: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let (count, size) = (values.ty().len(), ty.dtype().size());
    let axes = match *indices.shape() {
        [rows] if rows == count => vec![ty.len()],
        [rows, rank] if rows == count && rank == ty.shape().len() => ty.shape().to_vec(),
        _ => bail!(Invalid, "indices of type {} do not place {count} values in {ty}", indices.ty()),
    };
    let mut coordinates = indices.scalars();
    let mut bytes = memory::zeros(ty.byte_len())?;
    for value in values.bytes().chunks_exact(size) {
        let mut at = 0;
        for (&axis, index) in axes.iter().zip(coordinates.by_ref().map(|index| index.int())) {
            ensure!((0..axis as i128).contains(&index), Invalid, "the sparse index {index} lies outside {ty}");
            at = at * axis + index as usize;
        }
        bytes[at * size..][..size].copy_from_slice(value);
    }
    Tensor::from_bytes(ty, bytes)
}
