//! Which bytes are still unsafe to touch, given the accesses and barriers so far.

use super::ranges::ByteSet;
use crate::module::{Region, Stages};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AccessStage {
    Compute,
    Transfer,
    Host,
}

const STAGES: [AccessStage; 3] = [AccessStage::Compute, AccessStage::Transfer, AccessStage::Host];

impl AccessStage {
    fn is_in(self, stages: Stages) -> bool {
        match self {
            AccessStage::Compute => stages.compute,
            AccessStage::Transfer => stages.transfer,
            AccessStage::Host => stages.host,
        }
    }

    pub fn name(self) -> &'static str {
        ["compute", "transfer", "host"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct MemoryAccess {
    pub stage: AccessStage,
    pub region: Region,
    pub writes: bool,
}

impl MemoryAccess {
    pub fn verb(self) -> &'static str {
        if self.writes { "write" } else { "read" }
    }
}

/// What one stage has touched since the last barrier from it to another.
#[derive(Default)]
struct Unguarded {
    read: ByteSet,
    written: ByteSet,
}

/// Indexed by the earlier stage, then by the later one.
#[derive(Default)]
pub(super) struct Hazards([[Unguarded; 3]; 3]);

impl Hazards {
    pub fn barrier(&mut self, after: Stages, before: Stages) {
        for earlier in STAGES.into_iter().filter(|stage| stage.is_in(after)) {
            for later in STAGES.into_iter().filter(|stage| stage.is_in(before)) {
                let unguarded = &mut self.0[earlier as usize][later as usize];
                unguarded.read.clear();
                unguarded.written.clear();
            }
        }
    }

    /// The kind of earlier access that no barrier orders before `access`, if there is one.
    pub fn conflict(&self, access: MemoryAccess) -> Option<MemoryAccess> {
        STAGES.into_iter().find_map(|stage| {
            let unguarded = &self.0[stage as usize][access.stage as usize];
            let writes = unguarded.written.overlaps(access.region);
            let conflicts = writes || access.writes && unguarded.read.overlaps(access.region);
            conflicts.then_some(MemoryAccess { stage, region: access.region, writes })
        })
    }

    /// Takes in the accesses of one command, none of which has a conflict.
    pub fn record(&mut self, accesses: &[MemoryAccess]) {
        // Barriers chain: what is ordered after this write is ordered after all that the write waited for.
        for access in accesses.iter().filter(|access| access.writes) {
            for unguarded in self.0.as_flattened_mut() {
                unguarded.read.remove(access.region);
                unguarded.written.remove(access.region);
            }
        }
        for access in accesses {
            for unguarded in &mut self.0[access.stage as usize] {
                if access.writes { &mut unguarded.written } else { &mut unguarded.read }.insert(access.region);
            }
        }
    }
}
