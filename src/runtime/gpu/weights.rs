//! Weights in device memory: one copy of each on a logical device, however many runners use it.

use std::{collections::HashMap, sync::Arc};

use super::{Batch, Buffer, DeviceContext, HostBuffers};
use crate::{Result, module::Weight, runtime::lock};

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
        let buffers = self.device_buffers(missing.iter().map(|weight| weight.padded_len()))?;
        self.upload(&missing, &buffers)?;
        for (weight, buffer) in missing.iter().zip(buffers.into_iter().map(Arc::new)) {
            shared.insert(weight.hash, Arc::downgrade(&buffer));
            found.insert(weight.hash, Some(buffer));
        }
        Ok(weights.iter().filter_map(|weight| found[&weight.hash].clone()).collect())
    }

    fn upload(self: &Arc<Self>, weights: &[&Weight], buffers: &[Buffer]) -> Result<()> {
        let capacity = buffers.iter().map(|buffer| buffer.len).sum::<u64>().min(STAGING_BYTES);
        if capacity == 0 {
            return Ok(());
        }
        let mut staging = HostBuffers::new(self, [capacity])?;
        let mut pieces = (weights.iter().zip(buffers))
            .flat_map(|(weight, buffer)| {
                let pieces = weight.bytes.chunks(STAGING_BYTES as usize).zip((0..).step_by(STAGING_BYTES as usize));
                pieces.map(move |(bytes, offset)| (bytes, bytes.len().next_multiple_of(16), buffer, offset))
            })
            .peekable();
        while pieces.peek().is_some() {
            self.interrupt.check()?;
            let mut batch = Batch::record(self, |encoder| {
                let mut used = 0;
                while let Some((bytes, padded, to, offset)) =
                    pieces.next_if(|piece| used + piece.1 <= capacity as usize)
                {
                    let (data, padding) = staging.bytes_mut(0)[used..][..padded].split_at_mut(bytes.len());
                    data.copy_from_slice(bytes);
                    padding.fill(0);
                    encoder.copy((staging.buffer(0), used as u64), (to, offset), padded as u64);
                    used += padded;
                }
                Ok(())
            })?;
            staging.flush()?;
            batch.run()?;
        }
        Ok(())
    }
}
