//! Places tensors in buffers, so that two share bytes only if they are never live in the same barrier interval.

use std::{cmp::Reverse, collections::BTreeMap, ops::RangeInclusive};

use crate::{Result, module::ALIGNMENT};

/// A lifetime of at most this many intervals is found by where it starts; longer ones are few, and kept in a list.
const SHORT: usize = 8;

pub(super) struct Request {
    pub bytes: u64,
    pub live: RangeInclusive<usize>,
}

/// A buffer's number and an offset in it.
pub(super) type Place = (u32, u64);

/// Places the largest first, each in the lowest gap that holds it. Returns the places and each buffer's size.
pub(super) fn place(requests: &[Request], buffer_limit: u64) -> Result<(Vec<Place>, Vec<u64>)> {
    // Addresses run on through all buffers, each of which takes `limit` of them.
    let limit = buffer_limit / ALIGNMENT * ALIGNMENT;
    let size = |index: usize| requests[index].bytes.max(1).next_multiple_of(ALIGNMENT);
    let mut order: Vec<usize> = (0..requests.len()).collect();
    order.sort_by_key(|&index| (Reverse(size(index)), *requests[index].live.start()));

    let mut addresses = vec![0; requests.len()];
    let (mut short, mut long) = (BTreeMap::<usize, Vec<usize>>::new(), Vec::new());
    let mut sizes: Vec<u64> = Vec::new();
    for index in order {
        let (bytes, (first, last)) = (size(index), requests[index].live.clone().into_inner());
        ensure!(bytes <= limit, Limit, "a tensor of {bytes} bytes is past the target's largest allocation, {limit}");
        let near = short.range(first.saturating_sub(SHORT)..=last).flat_map(|(_, placed)| placed).chain(&long);
        let meets = |&&other: &&usize| *requests[other].live.start() <= last && first <= *requests[other].live.end();
        let mut taken: Vec<(u64, u64)> = near.filter(meets).map(|&other| (addresses[other], size(other))).collect();
        taken.sort_unstable();

        let unsplit =
            |address: u64| if address % limit + bytes <= limit { address } else { address.next_multiple_of(limit) };
        let mut address = 0;
        for (start, len) in taken {
            if address + bytes <= start {
                break;
            }
            address = unsplit(address.max(start + len));
        }
        addresses[index] = address;
        let buffer = (address / limit) as usize;
        sizes.resize(sizes.len().max(buffer + 1), 0);
        sizes[buffer] = sizes[buffer].max(address % limit + bytes);
        if last - first <= SHORT { short.entry(first).or_default() } else { &mut long }.push(index);
    }
    Ok((addresses.into_iter().map(|address| ((address / limit) as u32, address % limit)).collect(), sizes))
}

/// The most bytes that are live in any one of the intervals up to `last`.
pub(super) fn most_live(requests: &[Request], last: usize) -> u64 {
    let mut changes = vec![0i64; last + 2];
    for request in requests {
        changes[*request.live.start()] += request.bytes as i64;
        changes[*request.live.end() + 1] -= request.bytes as i64;
    }
    changes.into_iter().fold((0, 0), |(live, most), change| (live + change, most.max(live + change))).1 as u64
}
