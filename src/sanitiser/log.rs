//! The buffer in which one dispatch's probes leave what they saw. probes.glsl declares the same.
//!
//! It is a list of records of four words: the counts, the junk, the bounds, the indices that strayed from those, and
//! the events.

use super::bounds::Indices;

pub(super) const STRAYS: usize = 64;
/// Those before the bounds.
const FIRST_RECORDS: usize = 2;
pub(super) const RECORD_BYTES: usize = 16;

/// What one thread did at one site.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub site: u32,
    /// Counted over the whole grid.
    pub thread: u32,
    /// Or the index that strayed.
    pub cell: u32,
    pub value: u32,
}

pub(super) struct Log {
    /// Of the least thread that had an index out of bounds, the first such.
    pub stray: Option<Event>,
    /// In an order that agrees with each thread's own.
    pub events: Vec<Event>,
    /// How many events there were. Those that did not fit are the last.
    pub count: usize,
}

/// The size of a log with room for this many bounds and events.
pub(super) fn byte_len(bounds: usize, events: usize) -> u64 {
    ((FIRST_RECORDS + bounds + STRAYS + events + 1) * RECORD_BYTES) as u64
}

/// What a log starts with. Events are logged in `watched_at_ends` workgroups at each end of the grid.
pub(super) fn header(watched_at_ends: u32, junk: u32, bounds: &[Indices]) -> Vec<u8> {
    let bounds = bounds.iter().flat_map(|indices| [indices.least, indices.count, indices.step - 1, 0]);
    [0, 0, u32::MAX, watched_at_ends, junk, 0, 0, 0].into_iter().chain(bounds).flat_map(u32::to_le_bytes).collect()
}

impl Log {
    pub fn read(bytes: &[u8], bounds: usize) -> Log {
        let (records, _) = bytes.as_chunks::<RECORD_BYTES>();
        let [count, stray_count, ..] = words(&records[0]).map(|word| word as usize);
        let (strays, events) = records[FIRST_RECORDS + bounds..records.len() - 1].split_at(STRAYS);
        let event = |record| {
            let [site, thread, cell, value] = words(record);
            Event { site, thread, cell, value }
        };
        Log {
            stray: strays.iter().take(stray_count).map(event).min_by_key(|stray| stray.thread),
            events: events.iter().take(count).map(event).collect(),
            count,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.events.len() == self.count
    }
}

fn words(record: &[u8; RECORD_BYTES]) -> [u32; 4] {
    let bits = u128::from_le_bytes(*record);
    [bits as u32, (bits >> 32) as u32, (bits >> 64) as u32, (bits >> 96) as u32]
}
