//! A module on a device.

use std::{fmt, sync::Arc};

use ash::vk;
use indexmap::IndexMap;

use super::{
    Call, NamedTensor, OnDevice,
    executable::ProgramResources,
    gpu::{Batch, DeviceContext},
    inputs,
    lru::Lru,
    prepared::{Prepared, Residents},
};
use crate::{
    Module, Result, Signature, Tensor,
    module::{Generator, Program},
};

/// A function's outputs by name, in the function's order.
pub type Outputs = IndexMap<String, Tensor>;

/// Each ready function holds a few allocations, and drivers allow as few as 4096 of those.
const KEPT_FUNCTIONS: usize = 256;

/// A module that is loaded on a device. It stays usable after an error in its inputs or their values.
pub struct Runner {
    /// The functions that are ready, by index.
    prepared: Lru<(usize, Prepared)>,
    /// How many may be ready at once.
    pub(crate) kept: usize,
    shared: ProgramResources,
    program: Program,
}

impl Runner {
    pub(super) fn new(context: Arc<DeviceContext>, module: &Module, program: &Program) -> Result<Self> {
        let shared = ProgramResources::new(context, module, program)?;
        Ok(Self { prepared: Lru::default(), kept: KEPT_FUNCTIONS, shared, program: program.clone() })
    }

    /// The name of the target whose program was chosen for this device.
    pub fn program_name(&self) -> &str {
        &self.program.needs.name
    }

    /// The functions that can be called.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.program.functions.iter().map(Signature)
    }

    /// Starts the random numbers of later runs from `seed`. Until then, they differ from one runner to the next.
    pub fn set_seed(&mut self, seed: u64) -> Result<()> {
        self.set_generator(Generator::new(seed))
    }

    pub(crate) fn set_generator(&mut self, state: Generator) -> Result<()> {
        self.shared.set_generator(state)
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
        let inputs: Vec<_> = inputs.iter().map(NamedTensor::parts).collect();
        let mut call =
            self.prepare_on_host(inputs::choose(&self.program.functions, &OnDevice::new().types_with(&inputs)?)?)?;
        call.copy_in(&inputs);
        Ok(call)
    }

    /// As [`run`](Self::run), with some inputs and outputs in device memory.
    pub(crate) fn run_with(&mut self, inputs: &[(&str, &Tensor)], on_device: &OnDevice) -> Result<Outputs> {
        let index = inputs::choose(&self.program.functions, &on_device.types_with(inputs)?)?;
        let residents = on_device.arrange(&self.program.functions[index], &self.shared.context)?;
        let mut call = self.prepare_at(index, &residents)?;
        call.copy_in(inputs);
        call.submit()?;
        call.outputs_where(|output| residents[call.function.inputs.len() + output].is_none())
    }

    /// The name and type of each output, for inputs of these types.
    #[cfg(feature = "compiler")]
    pub(crate) fn output_types(&self, inputs: &super::InputTypes) -> Result<Vec<(String, crate::TensorType)>> {
        let function = &self.program.functions[inputs::choose(&self.program.functions, inputs)?];
        Ok(function.outputs.iter().map(|port| (port.name.clone(), port.ty.clone())).collect())
    }

    /// Borrows the function of this name, building its pipelines and recording its commands if this is its first use.
    pub fn prepare(&mut self, function: &str) -> Result<Call<'_>> {
        self.prepare_on_host(inputs::function_named(&self.program.functions, function)?)
    }

    fn prepare_on_host(&mut self, index: usize) -> Result<Call<'_>> {
        let function = &self.program.functions[index];
        self.prepare_at(index, &vec![None; function.inputs.len() + function.outputs.len()])
    }

    fn prepare_at(&mut self, index: usize, residents: &Residents) -> Result<Call<'_>> {
        let function = &self.program.functions[index];
        if self.prepared.find(|(found, prepared)| *found == index && prepared.suits(residents)).is_none() {
            // The new one is made first, so that it finds the pipelines of the one that goes.
            let prepared = Prepared::new(&mut self.shared, function, residents)?;
            self.prepared.insert((index, prepared), |others| others.len() >= self.kept);
        }
        let (_, prepared) = self.prepared.latest().expect("at least one function is kept");
        prepared.aim(&self.shared, function, residents)?;
        Ok(Call { function, shared: &mut self.shared, prepared })
    }

    /// From now on fills all scratch memory with `word` before each run, so that a read of stale bytes shows.
    #[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "it serves `op check`"))]
    pub(crate) fn poison_scratch(&mut self, word: u32) -> Result<()> {
        let ProgramResources { context, scratch, poison, .. } = &mut self.shared;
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
