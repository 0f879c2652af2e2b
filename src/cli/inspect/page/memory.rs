//! Which bytes of scratch are in use when, as far as the commands' bindings tell.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::module::{Region, Space};

pub(super) struct RegionUse {
    pub region: Region,
    pub reads: bool,
    pub writes: bool,
}

/// Bytes that the command `first` wrote, and that `last` was the last to use. No two blocks overlap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct MemoryBlock {
    /// Addresses run on through all the scratch buffers.
    start: u64,
    end: u64,
    first: usize,
    last: usize,
    #[serde(skip)]
    was_read: bool,
}

/// `commands` has what each command touches, and `buffers` the size of each scratch buffer.
pub(super) fn blocks(buffers: &[u64], commands: &[Vec<RegionUse>]) -> Vec<MemoryBlock> {
    let (mut open, mut closed) = (BTreeMap::<u64, MemoryBlock>::new(), Vec::new());
    for (step, touches) in commands.iter().enumerate() {
        for &RegionUse { region, reads, writes } in touches.iter().filter(|touch| touch.reads || touch.writes) {
            let Space::Scratch(buffer) = region.space else { continue };
            let start = buffers[..buffer as usize].iter().copied().fold(region.offset, u64::saturating_add);
            let end = start.saturating_add(region.len);
            let met = open.range(..end).rev().map(|(_, block)| *block).take_while(|block| block.end > start);
            let mut unclaimed = end;
            let mut claim = |open: &mut BTreeMap<_, _>, from: u64, then: u64| {
                if writes && from < unclaimed {
                    open.insert(
                        from,
                        MemoryBlock { start: from, end: unclaimed, first: step, last: step, was_read: false },
                    );
                }
                unclaimed = then;
            };
            for block in Vec::from_iter(met) {
                // Several commands may each write a part of what they all bind, before anything reads it.
                if reads || !block.was_read || block.last == step {
                    open.insert(block.start, MemoryBlock { last: step, was_read: block.was_read || reads, ..block });
                    claim(&mut open, block.end, block.start);
                    continue;
                }
                open.remove(&block.start);
                closed.push(MemoryBlock { start: block.start.max(start), end: block.end.min(end), ..block });
                let spared = [MemoryBlock { end: start, ..block }, MemoryBlock { start: end, ..block }];
                open.extend(spared.into_iter().filter(|part| part.start < part.end).map(|part| (part.start, part)));
            }
            claim(&mut open, start, start);
        }
    }
    closed.extend(open.into_values());
    closed.sort_by_key(|block| (block.first, block.start));
    closed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_lasts_from_its_first_write_to_its_last_read() {
        let touch = |buffer, offset, len, writes: bool| RegionUse {
            region: Region { space: Space::Scratch(buffer), offset, len },
            reads: !writes,
            writes,
        };
        let commands = [
            vec![touch(0, 0, 100, true)],
            vec![touch(0, 0, 100, false), touch(1, 0, 10, true)],
            vec![touch(1, 0, 30, true)],
            vec![touch(1, 0, 30, false), touch(0, 20, 30, true)],
            vec![touch(0, 20, 80, false)],
        ];
        let found = blocks(&[100, 30], &commands).into_iter().map(|it| (it.start..it.end, it.first..=it.last));
        let want =
            [(0..20, 0..=1), (20..50, 0..=1), (50..100, 0..=4), (100..110, 1..=3), (110..130, 2..=3), (20..50, 3..=4)];
        assert_eq!(Vec::from_iter(found), want);
    }
}
