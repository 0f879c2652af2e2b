//! The caller's tensors that kernels use where they lie.

use ash::vk;

use super::prepared::Residents;
use crate::module::{Carried, Function};

/// For each of a function's scratch buffers, the caller's that takes its place.
#[derive(Default)]
pub(super) struct Loans(Vec<Option<vk::Buffer>>);

impl Loans {
    /// Only a tensor that the caller gives as both ports, and as no other, may change.
    pub fn new(function: &Function, residents: &Residents) -> Loans {
        let mut loans = vec![None; function.scratch.len()];
        let identity = |port: usize| residents[port].map(|tensor| tensor.identity());
        for &Carried { input, output, scratch } in &function.carried {
            let Some(tensor) = residents[input as usize] else { continue };
            let ports = (0..residents.len()).filter(|&port| identity(port) == Some(tensor.identity()));
            if ports.eq([input as usize, function.inputs.len() + output as usize]) {
                loans[scratch as usize] = Some(tensor.buffer().raw());
            }
        }
        for &(port, scratch) in &function.lendable {
            let is_only_port = (0..residents.len()).all(|other| other == port || identity(other) != identity(port));
            loans[scratch as usize] = residents[port].filter(|_| is_only_port).map(|tensor| tensor.buffer().raw());
        }
        Loans(loans)
    }

    pub fn get(&self, scratch: u32) -> Option<vk::Buffer> {
        self.0.get(scratch as usize).copied().flatten()
    }

    /// The sizes of the scratch buffers that the runner must still supply.
    pub fn scratch_left(&self, function: &Function) -> Vec<u64> {
        (0..).zip(&function.scratch).map(|(index, &size)| self.get(index).map_or(size, |_| 0)).collect()
    }
}

impl Function {
    /// The sizes of its scratch buffers, but for those that a caller may lend.
    pub(super) fn least_scratch(&self) -> Vec<u64> {
        let mut sizes = self.scratch.clone();
        self.carried.iter().for_each(|carried| sizes[carried.scratch as usize] = 0);
        self.lendable.iter().for_each(|&(_, scratch)| sizes[scratch as usize] = 0);
        sizes
    }
}
