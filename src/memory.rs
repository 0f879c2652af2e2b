//! Allocations whose size comes from the input. Where the host cannot meet one, that is an error and not an abort.

use crate::{Error, Result};

/// An empty vector with room for `len` elements.
pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| exhausted(len.saturating_mul(size_of::<T>())))?;
    Ok(elements)
}

/// `len` zeros, which the system provides only as they are touched.
pub(crate) fn zeros(len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| exhausted(len))
}

pub(crate) fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = with_capacity(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// The elements of an iterator that has `len` of them.
pub(crate) fn collect<T>(len: usize, elements: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = with_capacity(len)?;
    all.extend(elements);
    Ok(all)
}

/// Tries for room ahead of code that cannot report its lack.
pub(crate) fn ensure_room(bytes: usize) -> Result<()> {
    // The optimiser would take an allocation that is never used to succeed.
    with_capacity::<u8>(bytes).map(|room| drop(std::hint::black_box(room)))
}

pub(crate) fn exhausted(bytes: usize) -> Error {
    error!(OutOfMemory, "cannot allocate {bytes} bytes: the host is out of memory")
}
