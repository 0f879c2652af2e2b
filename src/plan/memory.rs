//! Places tensors in buffers, so that two share bytes only if they are never live in the same barrier interval.

use std::{cmp::Reverse, ops::RangeInclusive};

use super::occupancy::Occupancy;
use crate::{
    Result,
    module::{ALIGNMENT, Region},
};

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
    let mut occupancy = Occupancy::new(requests.iter().map(|request| request.live.end() + 1).max().unwrap_or(0));
    let mut sizes: Vec<u64> = Vec::new();
    for index in order {
        let bytes = size(index);
        check_allocation(bytes, limit)?;
        let unsplit =
            |address: u64| if address % limit + bytes <= limit { address } else { address.next_multiple_of(limit) };
        let address = occupancy.take(bytes, &requests[index].live, unsplit);
        addresses[index] = address;
        let buffer = (address / limit) as usize;
        sizes.resize(sizes.len().max(buffer + 1), 0);
        sizes[buffer] = sizes[buffer].max(address % limit + bytes);
    }
    Ok((addresses.into_iter().map(|address| ((address / limit) as u32, address % limit)).collect(), sizes))
}

pub(super) fn check_allocation(bytes: u64, limit: u64) -> Result<()> {
    ensure!(bytes <= limit, Limit, "a tensor of {bytes} bytes is past the target's largest allocation, {limit}");
    Ok(())
}

/// Moves a region of a buffer of `from` bytes to the same part of one of `to`, which is no smaller. Regions that were apart
/// stay so, and each takes all the room up to where the next may start.
pub(super) fn stretch(region: Region, from: u64, to: u64) -> Region {
    let scaled = |offset: u64| (u128::from(offset) * u128::from(to) / u128::from(from)) as u64 / ALIGNMENT * ALIGNMENT;
    let end = region.offset + region.len.max(1).next_multiple_of(ALIGNMENT);
    Region { offset: scaled(region.offset), len: scaled(end) - scaled(region.offset), ..region }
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
