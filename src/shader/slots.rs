//! Gives each memory its binding slots, sharing slots when the target has too few.

use std::ops::Range;

use super::{Memory, Slot, Storage};
use crate::{Target, ir::Size, module::ALIGNMENT};

const LARGE_WEIGHT_BYTES: i64 = 1 << 14;

/// There are more than the target has only if no two more can share.
pub(super) fn assign(memories: &[Memory], target: &Target) -> Vec<Slot> {
    let mut slots = Slots { memories, limit: target.limits.storage_buffer_bytes, slots: Vec::new() };
    (0..memories.len()).for_each(|place| slots.add(place));
    while slots.slots.len() > target.limits.storage_buffers as usize
        && let Some((kept, merged)) = slots.best_pair()
    {
        let merged = slots.slots.remove(merged);
        slots.slots[kept].parts.extend(merged.parts);
    }
    slots.slots
}

struct Slots<'a> {
    memories: &'a [Memory],
    /// The most bytes in a binding.
    limit: u64,
    slots: Vec<Slot>,
}

/// What it costs for two slots to become one, the gravest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SharingCost {
    /// Parts in different kinds of memory must be copied together.
    is_mixed: bool,
    /// A large weight that is joined to others would be held again by each function that joins it otherwise.
    joins_large_weight: bool,
    /// Small weights share at no cost. A slot of scratch covers all between its parts, and so may cost a barrier.
    is_scratch: bool,
    /// That is more likely when it is written.
    is_written: bool,
    bytes: i64,
}

impl Slots<'_> {
    /// Reads of one value share a slot from the start.
    fn add(&mut self, place: usize) {
        let memory = &self.memories[place];
        let is_simple_read = |other: &Memory| other.value == memory.value && !other.written && other.windows.len() == 1;
        let can_take = |slot: &Slot| {
            let ranges = || self.ranges(slot).chain(&memory.windows);
            let is_near =
                |ours: &Range<Size>| ranges().all(|theirs| (ours.end - theirs.start).can_assume_at_most(self.limit));
            is_simple_read(memory) && self.memories_in(slot).all(is_simple_read) && ranges().all(is_near)
        };
        match self.slots.iter().position(can_take) {
            Some(slot) => self.slots[slot].parts.push((place, 0)),
            None => self.slots.extend((0..memory.windows.len()).map(|window| Slot { parts: vec![(place, window)] })),
        }
    }

    fn best_pair(&self) -> Option<(usize, usize)> {
        let pairs = (0..self.slots.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
        let costed = pairs.filter_map(|(a, b)| Some((self.cost(&self.slots[a], &self.slots[b])?, (a, b))));
        costed.min().map(|(_, pair)| pair)
    }

    fn cost(&self, a: &Slot, b: &Slot) -> Option<SharingCost> {
        let memories = || self.memories_in(a).chain(self.memories_in(b));
        let ranges = self.ranges(a).chain(self.ranges(b));
        let bytes: Size = ranges.map(|bytes| (bytes.end - bytes.start).next_multiple_of(ALIGNMENT)).sum();
        let storage = memories().next()?.storage;
        (memories().all(|memory| memory.windows.len() == 1) && bytes.can_assume_at_most(self.limit)).then(|| {
            SharingCost {
                is_mixed: storage == Storage::Carried || memories().any(|memory| memory.storage != storage),
                joins_large_weight: storage == Storage::Weight && bytes.example() >= LARGE_WEIGHT_BYTES,
                is_scratch: storage != Storage::Weight,
                is_written: memories().any(|memory| memory.written),
                bytes: bytes.example(),
            }
        })
    }

    fn memories_in(&self, slot: &Slot) -> impl Iterator<Item = &Memory> {
        slot.parts.iter().map(|&(memory, _)| &self.memories[memory])
    }

    fn ranges(&self, slot: &Slot) -> impl Iterator<Item = &Range<Size>> {
        slot.parts.iter().map(|&(memory, window)| &self.memories[memory].windows[window])
    }
}
