//! How many of a target's bindings some operands take.

use std::ops::Range;

use super::View;
use crate::{DType, module::ALIGNMENT, target::Limits};

impl View {
    /// The bytes of its base that must be bound. The end is rounded up so that a vector load of the last elements stays
    /// inside.
    pub fn bound_bytes(&self, dtype: DType) -> Range<u64> {
        let (extent, size) = (self.extent(), dtype.size() as u64);
        let start = extent.start as u64 * size / ALIGNMENT * ALIGNMENT;
        start..(extent.end as u64 * size).next_multiple_of(16.max(4 * size))
    }

    /// The length of [`Self::bound_bytes`].
    pub fn span(&self, dtype: DType) -> u64 {
        let bytes = self.bound_bytes(dtype);
        bytes.end - bytes.start
    }
}

impl Limits {
    /// The most bytes of one operand that a binding covers. A larger operand takes a binding for each such window.
    pub(crate) fn window_bytes(&self) -> u64 {
        1 << self.storage_buffer_bytes.clamp(ALIGNMENT, 1 << 31).ilog2()
    }

    /// Whether operands of these spans are sure to find bindings.
    pub(crate) fn can_bind(&self, spans: impl IntoIterator<Item = u64>) -> bool {
        let (mut windows, mut small, mut small_bytes) = (0, 0, 0);
        for span in spans.into_iter().filter(|&span| span > 0) {
            if span > self.window_bytes() {
                windows += span.div_ceil(self.window_bytes());
            } else {
                (small, small_bytes) = (small + 1, small_bytes + span.next_multiple_of(ALIGNMENT));
            }
        }
        // Small operands share bindings until no two fit in one, and so fill over half of those on average.
        let shared = (2 * small_bytes / self.storage_buffer_bytes.max(1)).max(1);
        windows + shared.min(small) <= self.storage_buffers.into()
    }
}
