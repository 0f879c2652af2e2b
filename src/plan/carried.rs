//! Finds the tensors for which a caller's own can stand, such as inputs that a run updates in place and gives back.

use std::collections::HashMap;

use super::Planner;
use crate::{
    Result,
    module::{Backing, TensorId},
};

impl Planner<'_, '_> {
    /// The position of the input and of the output, for each tensor that is the whole of both and is written between.
    pub(super) fn carried_tensors(&self) -> Result<HashMap<TensorId, (u32, u32)>> {
        let (schedule, mut carried) = (self.schedule, HashMap::new());
        let inputs = (0..).zip(&schedule.inputs).filter_map(|(position, input)| Some((input.tensor?, position)));
        let inputs: HashMap<TensorId, u32> = inputs.collect();
        let mut updated = HashMap::new();
        for (tensor, _) in schedule.run.launches.iter().flat_map(|launch| launch.tensors()).filter(|it| it.1) {
            updated.extend(inputs.get_key_value(&tensor));
        }
        for (position, output) in (0..).zip(&schedule.outputs) {
            let Some((Backing::Tensor(tensor), _)) = output.source else { continue };
            let Some(&&input) = updated.get(&tensor) else { continue };
            let bytes = self.values.bytes(schedule.tensors[tensor.index()].bytes)?;
            if bytes > 0 && output.port.evaluate(self.values)?.ty.byte_len() as u64 == bytes {
                carried.entry(tensor).or_insert((input, position));
            }
        }
        Ok(carried)
    }

    /// The port of each tensor that is the whole of one, and large enough to be lent. No input among them is written.
    pub(super) fn lendable_tensors(&self) -> Result<HashMap<TensorId, usize>> {
        let (schedule, mut lendable) = (self.schedule, HashMap::new());
        let Some(least) = self.layout.least_lendable_bytes else { return Ok(lendable) };
        let is_written =
            |tensor| schedule.run.launches.iter().flat_map(|it| it.tensors()).any(|it| it == (tensor, true));
        let inputs = schedule.inputs.iter().map(|input| (&input.port, input.tensor.filter(|&it| !is_written(it))));
        let outputs = schedule.outputs.iter().map(|output| match output.source {
            Some((Backing::Tensor(tensor), _)) => (&output.port, Some(tensor)),
            _ => (&output.port, None),
        });
        for (position, (port, tensor)) in inputs.chain(outputs).enumerate() {
            let Some(tensor) = tensor else { continue };
            let bytes = self.values.bytes(schedule.tensors[tensor.index()].bytes)?;
            if bytes >= least && port.evaluate(self.values)?.ty.byte_len() as u64 == bytes {
                lendable.entry(tensor).or_insert(position);
            }
        }
        Ok(lendable)
    }
}
