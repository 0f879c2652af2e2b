//! How many of a target's bindings some operands take.

use std::ops::Range;

use super::View;
use crate::{DType, module::ALIGNMENT, size::Size, target::Limits};

impl View {
    /// The bytes of its base that must be bound. The end is rounded up so that a vector load of the last elements stays
    /// inside.
    pub fn bound_bytes(&self, dtype: DType) -> Range<Size> {
        let (extent, size) = (self.extent(), dtype.size());
        let start = extent.start * size / ALIGNMENT * ALIGNMENT;
        start..(extent.end * size).next_multiple_of(16.max(4 * size))
    }

    /// The length of [`Self::bound_bytes`].
    pub fn span(&self, dtype: DType) -> Size {
        let bytes = self.bound_bytes(dtype);
        bytes.end - bytes.start
    }
}

impl Limits {
    /// The most bytes of one operand that a binding covers. A larger operand takes a binding for each such window.
    pub(crate) fn window_bytes(&self) -> u64 {
        1 << self.storage_buffer_bytes.clamp(ALIGNMENT, 1 << 31).ilog2()
    }

    /// Whether kernels may store the parts of a tensor of so many bytes in place, though each part then spans it all.
    pub(crate) fn can_interleave(&self, bytes: usize) -> bool {
        bytes as u64 <= self.storage_buffer_bytes / 4
    }

    /// Whether operands of these spans are sure to find bindings.
    pub(crate) fn can_bind(&self, spans: impl IntoIterator<Item = Size>) -> bool {
        let spans = spans.into_iter().filter(|span| !span.is(0));
        let (large, small): (Vec<Size>, Vec<Size>) = spans.partition(|&span| span > self.window_bytes());
        let windows: Size = large.iter().map(|span| span.div_ceil(self.window_bytes())).sum();
        if (windows + small.len()).can_assume_at_most(self.storage_buffers) {
            return true;
        }
        // Small operands share bindings until no two fit in one, and so fill over half of those on average.
        let small_bytes: Size = small.iter().map(|span| span.next_multiple_of(ALIGNMENT)).sum();
        let shared = small_bytes * 2 / self.storage_buffer_bytes.max(1);
        windows + usize::from(!small.is_empty()) <= self.storage_buffers && windows + shared <= self.storage_buffers
    }
}
