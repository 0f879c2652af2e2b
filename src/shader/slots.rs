//! Gives each memory that a kernel uses its binding slots, sharing slots when the target has too few.

use std::ops::Range;

use super::Memory;
use crate::{Result, Target, lower::Home, module::ALIGNMENT};

/// A binding: the windows that it must cover, each as a memory and a window of it.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub parts: Vec<(usize, usize)>,
}

/// Slots for the memories at the places `used`.
pub(super) fn assign(memories: &[Memory], used: &[usize], target: &Target) -> Result<Vec<Slot>> {
    let limit = target.limits.storage_buffer_bytes;
    let range = |&(memory, window): &(usize, usize)| -> &Range<u64> { &memories[memory].windows[window] };
    let first = |slot: &Slot| &memories[slot.parts[0].0];

    let mut slots: Vec<Slot> = Vec::new();
    for &place in used {
        let memory = &memories[place];
        let reads_same_value = |slot: &&mut Slot| {
            let ranges = || slot.parts.iter().map(range).chain(&memory.windows);
            let hull = ranges().map(|bytes| bytes.end).max().zip(ranges().map(|bytes| bytes.start).min());
            [first(slot), memory].iter().all(|one| one.value == memory.value && !one.written && one.windows.len() == 1)
                && hull.is_some_and(|(end, start)| end - start <= limit)
        };
        match slots.iter_mut().find(reads_same_value) {
            Some(slot) => slot.parts.push((place, 0)),
            None => slots.extend((0..memory.windows.len()).map(|window| Slot { parts: vec![(place, window)] })),
        }
    }

    let available = target.limits.storage_buffers as usize;
    while slots.len() > available {
        let len = |bytes: &Range<u64>| (bytes.end - bytes.start).next_multiple_of(ALIGNMENT);
        let bytes = |slot: &Slot| slot.parts.iter().map(range).map(len).sum::<u64>();
        // Weights share at no cost. A shared slot of scratch covers all that lies between its parts, and so may
        // cost a barrier; more likely so when it is written. Parts from different homes must be copied together.
        let cost = |&(a, b): &(usize, usize)| {
            let (a, b) = (&slots[a], &slots[b]);
            let parts = || a.parts.iter().chain(&b.parts).map(|&(memory, _)| &memories[memory]);
            let (home, bytes) = (first(a).home, bytes(a) + bytes(b));
            let can_share = first(a).windows.len() + first(b).windows.len() == 2 && bytes <= limit;
            let is_mixed = parts().any(|part| part.home != home);
            can_share.then(|| (is_mixed, home != Home::Weight, parts().any(|part| part.written), bytes))
        };
        let pairs = (0..slots.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let Some((_, (kept, merged))) = pairs.filter_map(|pair| Some((cost(&pair)?, pair))).min() else {
            let (count, name) = (slots.len(), &target.name);
            bail!(Limit, "its operands need {count} bindings of {limit} bytes, and the target {name} has {available}");
        };
        let merged = slots.remove(merged);
        slots[kept].parts.extend(merged.parts);
    }
    Ok(slots)
}
