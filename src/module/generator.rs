//! The state from which a run's random numbers follow.

/// What [`Space::Generator`](super::Space::Generator) holds. A function that reads it writes back the next run's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Generator {
    pub seed: u64,
    /// The runs since the seed was set.
    pub runs: u64,
}

impl Generator {
    /// The name of the state among a graph's inputs and outputs, where it comes last. A function has no port for it.
    #[cfg(feature = "compiler")]
    pub const NAME: &str = "ks.generator";
    pub const BYTES: u64 = 16;
}

#[cfg(feature = "runtime")]
impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { seed, runs: 0 }
    }

    /// With a seed that differs each time.
    pub fn unseeded() -> Self {
        use std::hash::{BuildHasher, RandomState};
        Self::new(RandomState::new().hash_one(()))
    }

    /// This run's state. `self` becomes the next run's.
    pub fn advance(&mut self) -> Self {
        std::mem::replace(self, Self { runs: self.runs.wrapping_add(1), ..*self })
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES as usize] {
        (u128::from(self.runs) << 64 | u128::from(self.seed)).to_le_bytes()
    }
}
