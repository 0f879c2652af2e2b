//! Which addresses are taken in which barrier intervals.
//!
//! This is a segment tree over the intervals, in which a lifetime is a few nodes. Each node merges neighbouring tensors
//! into runs, so that a search steps over thousands of them at once.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

/// The end of each run of addresses, by its start. Runs neither overlap nor touch.
#[derive(Clone, Default)]
struct Runs(BTreeMap<u64, u64>);

impl Runs {
    fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&first, &last)) = self.0.range(..=end).next_back().filter(|(_, last)| **last >= start) {
            self.0.remove(&first);
            (start, end) = (start.min(first), end.max(last));
        }
        self.0.insert(start, end);
    }

    /// The end of the last run that overlaps `addresses`.
    fn end_of_overlap(&self, addresses: &Range<u64>) -> Option<u64> {
        let (_, &end) = self.0.range(..addresses.end).next_back()?;
        (end > addresses.start).then_some(end)
    }
}

#[derive(Clone, Default)]
struct TreeNode {
    /// Taken in all of its intervals.
    throughout: Runs,
    /// Taken in any of its intervals, but for what an ancestor has throughout.
    at_times: Runs,
}

pub(super) struct Occupancy {
    /// The root is at 1, and the children of `n` at `2 n` and `2 n + 1`. Each leaf is an interval.
    nodes: Vec<TreeNode>,
}

impl Occupancy {
    pub fn new(intervals: usize) -> Occupancy {
        Occupancy { nodes: vec![TreeNode::default(); 2 * intervals.next_power_of_two()] }
    }

    /// Takes the lowest `bytes` that are free for all of `live`. `admit` moves an address up to one that may be used.
    pub fn take(&mut self, bytes: u64, live: &RangeInclusive<usize>, admit: impl Fn(u64) -> u64) -> u64 {
        let path = self.path(live);
        let mut obstacles = Vec::new();
        for &(number, is_covered) in &path {
            let node = &self.nodes[number];
            obstacles.push(if is_covered { &node.at_times } else { &node.throughout });
        }
        let mut address = 0;
        while let Some(end) = obstacles.iter().find_map(|runs| runs.end_of_overlap(&(address..address + bytes))) {
            address = admit(end);
        }
        for (number, is_covered) in path {
            let node = &mut self.nodes[number];
            node.at_times.insert(address..address + bytes);
            if is_covered {
                node.throughout.insert(address..address + bytes);
            }
        }
        address
    }

    /// The fewest nodes that make up `live`, and their ancestors; each with whether `live` covers it.
    fn path(&self, live: &RangeInclusive<usize>) -> Vec<(usize, bool)> {
        let mut path = Vec::new();
        let mut pending = vec![(1, 0, self.nodes.len() / 2 - 1)];
        while let Some((number, first, last)) = pending.pop() {
            if last < *live.start() || first > *live.end() {
                continue;
            }
            let is_covered = live.contains(&first) && live.contains(&last);
            path.push((number, is_covered));
            if !is_covered {
                let middle = first.midpoint(last);
                pending.extend([(2 * number, first, middle), (2 * number + 1, middle + 1, last)]);
            }
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;

    /// As a model's outputs do.
    #[test]
    fn tensors_that_pile_up_are_stepped_over_at_once() {
        const COUNT: usize = 1 << 12;
        let mut occupancy = Occupancy::new(COUNT);
        let probes = Cell::new(0);
        let count_probe = |address: u64| {
            probes.set(probes.get() + 1);
            address
        };
        for first in 0..COUNT {
            assert_eq!(occupancy.take(1, &(first..=COUNT - 1), count_probe), first as u64);
        }
        assert!(probes.get() < COUNT * 20, "{} probes", probes.get());
    }

    proptest! {
        #[test]
        fn takes_the_lowest_free_address(tensors in prop::collection::vec((1..6u64, 0..11usize, 0..11usize), 0..40)) {
            let (mut occupancy, mut taken) = (Occupancy::new(11), [0u128; 11]);
            for (bytes, a, b) in tensors {
                let live = a.min(b)..=a.max(b);
                let busy = taken[live.clone()].iter().fold(0, |busy, taken| busy | taken);
                let mask = (1u128 << bytes) - 1;
                let Some(lowest) = (0..120).find(|address| busy & mask << address == 0) else { break };
                prop_assert_eq!(occupancy.take(bytes, &live, |address| address), lowest);
                taken[live].iter_mut().for_each(|taken| *taken |= mask << lowest);
            }
        }
    }
}
