//! Sets of bytes, in which each operation takes amortised logarithmic time.

use std::collections::BTreeMap;

use crate::module::{Region, Space};

/// The end of each run of bytes, by its start. Runs neither overlap nor touch.
#[derive(Default)]
pub(super) struct ByteSet(BTreeMap<(Space, u64), u64>);

impl ByteSet {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn overlaps(&self, Region { space, offset, len }: Region) -> bool {
        len > 0 && self.last_run(space, offset + len - 1).is_some_and(|(_, end)| end > offset)
    }

    pub fn covers(&self, Region { space, offset, len }: Region) -> bool {
        len == 0 || self.last_run(space, offset).is_some_and(|(_, end)| end >= offset + len)
    }

    pub fn insert(&mut self, region: Region) {
        if self.covers(region) {
            return;
        }
        let (mut start, mut end) = (region.offset, region.offset + region.len);
        while let Some(run) = self.last_run(region.space, end).filter(|run| run.1 >= start) {
            self.0.remove(&(region.space, run.0));
            (start, end) = (start.min(run.0), end.max(run.1));
        }
        self.0.insert((region.space, start), end);
    }

    pub fn remove(&mut self, Region { space, offset, len }: Region) {
        let end = offset + len;
        while len > 0
            && let Some(run) = self.last_run(space, end - 1).filter(|run| run.1 > offset)
        {
            self.0.remove(&(space, run.0));
            if run.0 < offset {
                self.0.insert((space, run.0), offset);
            }
            if run.1 > end {
                self.0.insert((space, end), run.1);
            }
        }
    }

    /// The last run that starts at or before `offset`.
    fn last_run(&self, space: Space, offset: u64) -> Option<(u64, u64)> {
        self.0.range((space, 0)..=(space, offset)).next_back().map(|(&(_, start), &end)| (start, end))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_a_bitmap(steps in prop::collection::vec((any::<bool>(), 0..2u32, 0..40u64, 0..12u64), 0..60)) {
            let (mut set, mut bitmaps) = (ByteSet::default(), [0u64; 2]);
            for (insert, buffer, offset, len) in steps {
                let region = Region { space: Space::Scratch(buffer), offset, len };
                let (bitmap, mask) = (&mut bitmaps[buffer as usize], ((1 << len) - 1) << offset);
                prop_assert_eq!(set.overlaps(region), *bitmap & mask != 0);
                prop_assert_eq!(set.covers(region), *bitmap & mask == mask);
                if insert {
                    set.insert(region);
                    *bitmap |= mask;
                } else {
                    set.remove(region);
                    *bitmap &= !mask;
                }
            }
        }
    }
}
