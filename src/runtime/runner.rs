//! A module on a device.

use std::{collections::BTreeSet, fmt, sync::Arc};

use ash::vk;
use indexmap::IndexMap;

use super::{
    Call, NamedTensor,
    gpu::{Batch, Context},
    inputs,
    prepared::{Prepared, Shared},
};
use crate::{
    Module, Result, Signature, Tensor,
    module::{Command, Function, Program, Space},
};

/// A function's outputs by name, in the function's order.
pub type Outputs = IndexMap<String, Tensor>;

/// A module that is loaded on a device. It stays usable after an error in its inputs or their values.
pub struct Runner {
    /// One for each function, made on its first use.
    prepared: Vec<Option<Prepared>>,
    shared: Shared,
    program: Program,
}

impl Runner {
    pub(super) fn new(context: Arc<Context>, module: &Module, program: &Program) -> Result<Self> {
        let used: BTreeSet<u32> = program.functions.iter().flat_map(weights_of).collect();
        let weights: Vec<_> = used.iter().map(|&index| &module.weights[index as usize]).collect();
        let weights = used.into_iter().zip(context.weights(&weights)?).collect();

        let mut sizes = Vec::new();
        for function in &program.functions {
            sizes.resize(sizes.len().max(function.scratch.len()), 0);
            sizes.iter_mut().zip(&function.scratch).for_each(|(size, &needed)| *size = needed.max(*size));
        }
        let scratch = context.device_buffers(sizes)?;
        Ok(Self {
            prepared: program.functions.iter().map(|_| None).collect(),
            shared: Shared { context, kernels: module.kernels.clone(), weights, scratch, poison: None },
            program: program.clone(),
        })
    }

    /// The name of the target whose program was chosen for this device.
    pub fn program_name(&self) -> &str {
        &self.program.needs.name
    }

    /// The functions that can be called.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.program.functions.iter().map(Signature)
    }

    /// Runs the function that takes inputs of these names, types and shapes.
    pub fn run(&mut self, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<Outputs> {
        self.stage(inputs)?.finish()
    }

    /// Runs the function of this name.
    pub fn call(&mut self, function: &str, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<Outputs> {
        let mut call = self.prepare(function)?;
        call.set_inputs(inputs)?;
        call.finish()
    }

    /// Chooses a function as [`run`](Self::run) does and copies the inputs in, but does not submit it.
    pub fn stage(&mut self, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<Call<'_>> {
        let inputs: Vec<_> = inputs.into_iter().collect();
        let inputs = inputs::by_name(&inputs)?;
        let mut call = self.prepare_at(inputs::choose(&self.program.functions, &inputs)?)?;
        call.copy_in(&inputs);
        Ok(call)
    }

    /// Borrows the function of this name, building its pipelines and recording its commands if this is its first use.
    pub fn prepare(&mut self, function: &str) -> Result<Call<'_>> {
        let functions = &self.program.functions;
        let Some(index) = functions.iter().position(|found| found.name == function) else {
            let names = inputs::quoted(functions.iter().map(|found| found.name.as_str()));
            bail!(Invalid, "there is no function {function:?}; the functions are {names}")
        };
        self.prepare_at(index)
    }

    fn prepare_at(&mut self, index: usize) -> Result<Call<'_>> {
        let function = &self.program.functions[index];
        let prepared = match &mut self.prepared[index] {
            Some(prepared) => prepared,
            empty => empty.insert(Prepared::new(&mut self.shared, function)?),
        };
        Ok(Call { function, shared: &mut self.shared, prepared })
    }

    /// From now on fills all scratch memory with `word` before each run, so that a read of stale bytes shows.
    pub(crate) fn poison_scratch(&mut self, word: u32) -> Result<()> {
        let Shared { context, scratch, poison, .. } = &mut self.shared;
        *poison = Some(Batch::record(context, |encoder| {
            scratch.iter().for_each(|buffer| encoder.fill(buffer, 0, vk::WHOLE_SIZE, word));
            Ok(())
        })?);
        Ok(())
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("program", &self.program_name()).finish_non_exhaustive()
    }
}

fn weights_of(function: &Function) -> impl Iterator<Item = u32> {
    let bound = function.sets.iter().flatten().map(|binding| binding.region.space);
    let copied = function.setup.iter().chain(&function.commands).filter_map(|command| match command {
        Command::Copy { from, .. } => Some(from.space),
        _ => None,
    });
    bound.chain(copied).filter_map(|space| if let Space::Weight(index) = space { Some(index) } else { None })
}
