//! Weights in device memory: one copy of each on a logical device, however many runners use it.

use std::{collections::HashMap, sync::Arc};

use ash::vk;

use super::{Batch, Buffer, DeviceContext, HostBuffers, memory::is_heap_full};
use crate::{Error, Result, module::Weight, runtime::lock};

/// The most host memory that an upload takes.
const STAGING_BYTES: u64 = 16 << 20;

impl DeviceContext {
    /// A buffer for each of `weights`, uploading those that the device does not hold yet.
    pub fn weights(self: &Arc<Self>, weights: &[&Weight]) -> Result<Vec<Arc<Buffer>>> {
        // Held throughout, so that two threads that load one module upload it once.
        let mut shared = lock(&self.weights);
        shared.retain(|_, buffer| buffer.strong_count() > 0);
        let (mut found, mut missing) = (HashMap::new(), Vec::new());
        for &weight in weights {
            found.entry(weight.hash).or_insert_with(|| {
                let buffer = shared.get(&weight.hash).and_then(|buffer| buffer.upgrade());
                missing.extend(buffer.is_none().then_some(weight));
                buffer
            });
        }

        log::info!("uploading {} of {} weights", missing.len(), found.len());
        let sizes = || missing.iter().map(|weight| weight.padded_len());
        let buffers = self.device_buffers(sizes()).map_err(|error| self.too_large(error, sizes().sum()))?;
        self.upload(&missing, &buffers)?;
        for (weight, buffer) in missing.iter().zip(buffers.into_iter().map(Arc::new)) {
            shared.insert(weight.hash, Arc::downgrade(&buffer));
            found.insert(weight.hash, Some(buffer));
        }
        Ok(weights.iter().filter_map(|weight| found[&weight.hash].clone()).collect())
    }

    /// The error of weights that found no room, with how much they need in all.
    fn too_large(&self, error: Error, bytes: u64) -> Error {
        if !is_heap_full(&error) {
            return error;
        }
        let heaps = self.physical.memory.memory_heaps_as_slice().iter();
        let own = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let (needed, present) = (bytes.div_ceil(1 << 20), own.map(|heap| heap.size >> 20).max().unwrap_or(0));
        error
            .within(format_args!("the weights need {needed} MiB of the device's memory, which is {present} MiB in all"))
    }

    fn upload(self: &Arc<Self>, weights: &[&Weight], buffers: &[Buffer]) -> Result<()> {
        let capacity = buffers.iter().map(|buffer| buffer.len).sum::<u64>().min(STAGING_BYTES) as usize;
        if capacity == 0 {
            return Ok(());
        }
        let mut staging = HostBuffers::new(self, [capacity as u64])?;
        // A weight's stretches, each with its buffer and its bytes in that.
        let mut stretches = (weights.iter().zip(buffers))
            .flat_map(|(weight, buffer)| {
                let len = weight.padded_len() as usize;
                (0..len).step_by(capacity).map(move |start| (weight, buffer, start..len.min(start + capacity)))
            })
            .peekable();
        while stretches.peek().is_some() {
            self.interrupt.check()?;
            let mut batch = Batch::record(self, |encoder| {
                let mut used = 0;
                while let Some((weight, to, range)) = stretches.next_if(|next| used + next.2.len() <= capacity) {
                    let mut room = &mut staging.bytes_mut(0)[used..][..range.len()];
                    for piece in weight.bytes.pieces_between(range.start, range.end) {
                        let (data, rest) = room.split_at_mut(piece.len());
                        data.copy_from_slice(&piece);
                        room = rest;
                    }
                    room.fill(0);
                    encoder.copy((staging.buffer(0), used as u64), (to, range.start as u64), range.len() as u64);
                    used += range.len();
                }
                Ok(())
            })?;
            staging.flush()?;
            batch.run()?;
        }
        Ok(())
    }
}
