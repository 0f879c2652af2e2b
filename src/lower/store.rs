//! The kernels and weights that all of a module's functions share, each held once.

use bytes::Bytes;
use foldhash::HashMap;

use crate::{
    Module,
    ir::Memo,
    module::{ModuleKernel, Weight},
};

#[derive(Default)]
pub(crate) struct Store {
    pub module: Module,
    kernels: HashMap<(std::sync::Arc<[u32]>, Option<u32>), u32>,
    weights: HashMap<[u8; 32], u32>,
    /// By address and length, which spares hashing a weight at each use. The bytes are held, so the address is theirs.
    seen: HashMap<(usize, usize), (Bytes, u32)>,
}

impl Store {
    pub fn kernel(&mut self, kernel: ModuleKernel) -> u32 {
        *self.kernels.entry((kernel.words.clone(), kernel.subgroup_size)).or_insert_with(|| {
            self.module.kernels.push(kernel);
            self.module.kernels.len() as u32 - 1
        })
    }

    pub fn weight(&mut self, bytes: Bytes, memo: &Memo) -> u32 {
        let key = (bytes.as_ptr() as usize, bytes.len());
        if let Some(&(_, index)) = self.seen.get(&key) {
            return index;
        }
        let weight = memo.get(format_args!("hash"), bytes.clone(), || Weight::new(bytes.clone()));
        let index = *self.weights.entry(weight.hash).or_insert_with(|| {
            self.module.weights.push(weight);
            self.module.weights.len() as u32 - 1
        });
        // A second copy of known bytes is not kept alive just to be recognised.
        if self.module.weights[index as usize].bytes.as_ptr() == bytes.as_ptr() {
            self.seen.insert(key, (bytes, index));
        }
        index
    }
}
