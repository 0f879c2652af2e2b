//! Descriptor sets that outlast a recording. All the shapes that are fitted into one plan bind alike, and a driver takes
//! longer to fill their sets than to record their commands.

use std::sync::Arc;

use super::{
    gpu::{DescriptorPool, DescriptorSets},
    lru::Lru,
    resources::SharedBuffers,
};
use crate::module::{Descriptor, Function};

/// Enough for a plan or two of each variant in use.
const MAX_KEPT: usize = 64;

/// The latest sets that were filled over the present scratch.
#[derive(Default)]
pub(super) struct SharedSets {
    kept: Lru<Filled>,
    /// That of some sets which have gone, for the next.
    pub spare_pool: Option<DescriptorPool>,
}

struct Filled {
    regions: Vec<Vec<Descriptor>>,
    state: SharedBuffers,
    sets: Arc<DescriptorSets>,
}

impl SharedSets {
    pub fn find(&mut self, function: &Function, state: &SharedBuffers) -> Option<Arc<DescriptorSets>> {
        let serves = |filled: &Filled| {
            Arc::ptr_eq(&filled.state, state)
                && filled.regions == function.sets
                && function.dispatches().all(|dispatch| filled.sets.is_filled(dispatch.set))
        };
        Some(self.kept.find(serves)?.sets.clone())
    }

    pub fn keep(&mut self, function: &Function, state: SharedBuffers, sets: Arc<DescriptorSets>) {
        let filled = Filled { regions: function.sets.clone(), state, sets };
        for evicted in self.kept.insert(filled, |others| others.len() >= MAX_KEPT) {
            self.recycle(evicted.sets);
        }
    }

    /// Takes their pool, unless another still holds them.
    pub fn recycle(&mut self, sets: Arc<DescriptorSets>) {
        self.spare_pool = sets.into_pool().or(self.spare_pool.take());
    }

    pub fn clear(&mut self) {
        for evicted in self.kept.evict(|_| true) {
            self.recycle(evicted.sets);
        }
    }
}
