//! Finds the inputs that a run updates in place and gives back as outputs.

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
}
