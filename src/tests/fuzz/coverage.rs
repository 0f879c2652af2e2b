//! The branches that an input reaches, where the crate is built with LLVM's counters. docs/testing.md has the flags.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The ends of a byte for each branch of the program. Both are null in an ordinary build.
static COUNTERS: [AtomicPtr<u8>; 2] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 2];
/// Most counters stay zero, so they are skipped this many at a time.
const BLOCK: usize = 256;

/// Instrumented code calls this before `main`.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8) {
    COUNTERS[0].store(start, Relaxed);
    COUNTERS[1].store(end, Relaxed);
}

#[derive(Default)]
pub struct Coverage {
    counts: Vec<u8>,
    /// For each branch, a bit for each power of two that its count has been near.
    seen: Vec<u8>,
}

impl Coverage {
    /// Whether, since the last call, a branch was taken for the first time or a new number of times. `None` in an
    /// ordinary build.
    pub fn has_grown(&mut self) -> Option<bool> {
        let [start, end] = COUNTERS.each_ref().map(|end| end.load(Relaxed));
        let len = end.addr() - start.addr();
        self.counts.resize(len, 0);
        self.seen.resize(len, 0);
        // SAFETY: LLVM gave the ends of one writable section, which lasts as long as the program, or `len` is 0.
        unsafe {
            start.copy_to_nonoverlapping(self.counts.as_mut_ptr(), len);
            start.write_bytes(0, len);
        }
        let mut has_grown = false;
        let blocks = self.counts.chunks(BLOCK).zip(self.seen.chunks_mut(BLOCK));
        for (counts, seen) in blocks.filter(|(counts, _)| **counts != [0; BLOCK]) {
            for (count, seen) in counts.iter().zip(seen).filter(|(count, _)| **count > 0) {
                has_grown |= *seen & (1 << count.ilog2()) == 0;
                *seen |= 1 << count.ilog2();
            }
        }
        (len > 0).then_some(has_grown)
    }

    pub fn branches(&self) -> usize {
        self.seen.iter().filter(|&&seen| seen != 0).count()
    }
}
