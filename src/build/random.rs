//! Where a graph's random numbers come from.
//!
//! The generator's state is an input of the graph, which the runtime supplies, and the next run's state is an output.
//! So nothing random is constant, and no pass needs to know more. Each draw has a stream of its own, which is an
//! operand, so equal nodes and the iterations of a loop stay apart and still share a shader.

use foldhash::HashMap;

use super::Builder;
use crate::{
    DType, Result, Tensor, TensorType,
    ir::{Def, ValueId, ValueType, attrs},
    module::Generator,
    size::IntoSize,
};

#[derive(Default)]
pub(super) struct Draws {
    state: Option<ValueId>,
    /// How many streams are taken under each node's own seed, and under the caller's.
    streams: HashMap<Option<u64>, u32>,
}

impl Builder<'_> {
    /// Fresh numbers of one of `ks.Philox`'s distributions, from a node's own seed or else from the caller's.
    pub fn draw(&mut self, distribution: &str, shape: &[impl IntoSize], seed: Option<u64>) -> Result<ValueId> {
        let count = ValueType::new(DType::F32, shape)?.numel();
        let state = self.generator_state()?;
        let key = match seed {
            Some(seed) => self.add_constant(Tensor::new([2], &[seed as u32, (seed >> 32) as u32])?),
            None => self.slice(state, 0, 0, 2, 1)?,
        };
        let run = self.slice(state, 0, 2, 2, 1)?;

        // The lowest bit keeps a node's seed apart from an equal one of the caller's.
        let taken = self.draws.streams.entry(seed).or_default();
        let stream = Tensor::new([2], &[0, 2 * *taken + u32::from(seed.is_some())])?;
        *taken += 1;
        let stream = self.add_constant(stream);

        let numbers = self.op("ks.Philox", &[key, stream, run], attrs! { count: count, distribution: distribution })?;
        self.reshape(numbers, shape)
    }

    fn generator_state(&mut self) -> Result<ValueId> {
        if let Some(state) = self.draws.state {
            return Ok(state);
        }
        let state = self.graph.add_value(Generator::NAME.into(), TensorType::new(DType::U32, [4])?, Def::Input);
        self.graph.inputs.push(state);
        self.draws.state = Some(state);
        Ok(state)
    }

    /// Adds the next run's state as the last output, if anything was drawn.
    pub fn advance_generator(&mut self) -> Result<()> {
        if let Some(state) = self.draws.state {
            let next = self.op("ks.NextRun", &[state], attrs! {})?;
            self.graph.outputs.push((Generator::NAME.into(), next));
        }
        Ok(())
    }
}
