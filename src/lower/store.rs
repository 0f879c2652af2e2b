//! The kernels and weights that all of a module's functions share, each held once.

use foldhash::HashMap;
use rayon::prelude::*;

use crate::{
    Module,
    ir::Memo,
    module::{ModuleKernel, Weight},
    tensor::Rope,
};

type Addresses = Vec<(usize, usize)>;

#[derive(Default)]
pub(crate) struct Store {
    pub module: Module,
    kernels: HashMap<(std::sync::Arc<[u32]>, Option<u32>), u32>,
    weights: HashMap<[u8; 32], u32>,
    /// By address and length, which spares hashing a weight at each use. The bytes are held, so the address is theirs.
    seen: HashMap<Addresses, (Rope, u32)>,
    /// Those of the schedule at hand that were hashed ahead of their use.
    hashed: HashMap<Addresses, Weight>,
}

impl Store {
    pub fn kernel(&mut self, kernel: ModuleKernel) -> u32 {
        *self.kernels.entry((kernel.words.clone(), kernel.subgroup_size)).or_insert_with(|| {
            self.module.kernels.push(kernel);
            self.module.kernels.len() as u32 - 1
        })
    }

    /// Hashes the constants that may become weights, on all cores. One after another, a language model's take seconds.
    pub fn expect(&mut self, constants: Vec<&Rope>, memo: &Memo) {
        let unseen = constants.into_par_iter().filter(|bytes| !self.seen.contains_key(&bytes.addresses()));
        let hashed: Vec<_> = unseen.map(|bytes| (bytes.addresses(), hash(bytes, memo))).collect();
        self.hashed = hashed.into_iter().collect();
    }

    pub fn weight(&mut self, bytes: &Rope, memo: &Memo) -> u32 {
        let addresses = bytes.addresses();
        if let Some(&(_, index)) = self.seen.get(&addresses) {
            return index;
        }
        let weight = self.hashed.get(&addresses).cloned().unwrap_or_else(|| hash(bytes, memo));
        let index = *self.weights.entry(weight.hash).or_insert_with(|| {
            self.module.weights.push(weight);
            self.module.weights.len() as u32 - 1
        });
        // A second copy of known bytes is not kept alive just to be recognised.
        if self.module.weights[index as usize].bytes.addresses() == addresses {
            self.seen.insert(addresses, (bytes.clone(), index));
        }
        index
    }
}

fn hash(bytes: &Rope, memo: &Memo) -> Weight {
    memo.get(format_args!("hash"), bytes.pieces().iter().cloned(), || Weight::of_rope(bytes.clone()))
}
