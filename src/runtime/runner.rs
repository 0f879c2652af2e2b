//! A module on a device.

use std::{fmt, sync::Arc};

use indexmap::IndexMap;

use super::{
    Call, NamedTensor, OnDevice,
    device::first_that_fits,
    functions::{Chosen, Functions, InstanceKey, Taker},
    gpu::{DeviceContext, HostBuffers},
    loans::Loans,
    lru::Lru,
    prepared::{HostPorts, Prepared, Recording, Residents, host_sizes},
    resources::{BufferGrowth, ProgramResources},
    stages::run_steps,
};
use crate::{
    FreeSignature, Hint, Module, Result, Signature, Target, Tensor, TensorType,
    module::{Function, Generator, InputTypes},
};

/// A function's outputs by name, in the function's order.
pub type Outputs = IndexMap<String, Tensor>;

/// What a runner may keep.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CacheLimits {
    /// How many recordings.
    pub shapes: usize,
    /// The bytes of scratch, and of the host's buffers for inputs and outputs.
    pub bytes: u64,
}

impl Default for CacheLimits {
    fn default() -> Self {
        // Each fixed function that is ready holds a few allocations, and drivers allow as few as 4096 of those.
        Self { shapes: 256, bytes: u64::MAX }
    }
}

/// How long the bytes of a function's inputs must last.
#[derive(Clone, Copy, PartialEq)]
enum InputLife {
    /// Until the runner's next use, so a free function can use the staging buffers.
    OneCall,
    /// Whatever else runs meanwhile.
    Lasting,
}

/// A module that is loaded on a device. It stays usable after an error in its inputs or their values.
///
/// A function with free sizes is planned and recorded for each new shape. All shapes share its weights, its pipelines
/// and its scratch memory, which grows by doubling.
pub struct Runner {
    prepared: Lru<Prepared>,
    /// The latest shapes that came once, and have made way for another.
    passed: Lru<InstanceKey>,
    pub(crate) limits: CacheLimits,
    /// The inputs and outputs of free functions, which all shapes share.
    staging: HostBuffers,
    functions: Functions,
    shared: ProgramResources,
    target: Target,
    program_name: String,
}

impl Runner {
    /// A runner with no function, on a device that offers `target`.
    pub(super) fn new(context: Arc<DeviceContext>, target: &Target) -> Self {
        let (prepared, passed, limits, staging, functions, program_name) = Default::default();
        let shared = ProgramResources::new(context, target.limits.clone());
        Self { prepared, passed, limits, staging, functions, shared, target: target.clone(), program_name }
    }

    /// Adds the functions of a module that has passed its check. Those that are free and have a known name add their
    /// variants. The runner's context must have the features that they need.
    pub(crate) fn extend(&mut self, module: &Module) -> Result<()> {
        let program = self.shared.add(module, first_that_fits(module, &self.target)?)?;
        self.program_name.clone_from(&program.needs.name);
        self.functions.add(program)?;
        // All at once, so that no fixed function makes the others record again.
        let present = self.shared.scratch_sizes();
        let scratch = BufferGrowth::Least.apply(&present, &self.functions.fixed_scratch());
        if scratch != present && total(&scratch) <= self.limits.bytes {
            self.forget_recordings();
            self.shared.replace_scratch(scratch)?;
        }
        Ok(())
    }

    /// The name of the target whose program was chosen for this device.
    pub fn program_name(&self) -> &str {
        &self.program_name
    }

    /// The functions whose sizes are fixed.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.functions.signatures()
    }

    /// The functions whose sizes are free.
    pub fn free_functions(&self) -> impl ExactSizeIterator<Item = FreeSignature<'_>> {
        self.functions.free_signatures()
    }

    /// Limits the memory that depends on shapes: scratch on the device, and the host's buffers for inputs and outputs.
    /// From the next new shape on, others make room for it, and a shape that needs more by itself is refused.
    pub fn set_memory_budget(&mut self, bytes: u64) {
        self.limits.bytes = bytes;
    }

    /// The bytes that count against the [budget](Self::set_memory_budget).
    pub fn memory_in_use(&self) -> u64 {
        let on_host = self.staging.sizes().chain(self.prepared.iter().map(Prepared::own_bytes));
        total(&self.shared.scratch_sizes()) + on_host.sum::<u64>()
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
        self.run_in(None, inputs)
    }

    /// Runs the function of this name. For a free function, the name may bind sizes, as `seq=16` does, which the inputs
    /// must then have.
    pub fn call(&mut self, function: &str, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<Outputs> {
        self.run_in(Some(function), inputs)
    }

    fn run_in(
        &mut self,
        function: Option<&str>,
        inputs: impl IntoIterator<Item = impl NamedTensor>,
    ) -> Result<Outputs> {
        let inputs = Vec::from_iter(inputs);
        self.run_with(function, &Vec::from_iter(inputs.iter().map(NamedTensor::parts)), &OnDevice::new())
    }

    /// Chooses a function as [`run`](Self::run) does and copies the inputs in, but does not submit it.
    pub fn stage(&mut self, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<Call<'_>> {
        self.stage_in(None, inputs)
    }

    /// As [`stage`](Self::stage), or with a name as [`call`](Self::call) chooses.
    pub(crate) fn stage_in(
        &mut self,
        function: Option<&str>,
        inputs: impl IntoIterator<Item = impl NamedTensor>,
    ) -> Result<Call<'_>> {
        let inputs: Vec<_> = inputs.into_iter().collect();
        let inputs: Vec<_> = inputs.iter().map(NamedTensor::parts).collect();
        let on_device = OnDevice::new();
        let chosen = self.functions.by_inputs(function, &on_device.types_with(&inputs)?)?.whole()?;
        self.stage_with(&chosen, &inputs, &on_device)
    }

    /// As [`stage_in`](Self::stage_in), with some inputs and outputs in device memory.
    pub(crate) fn stage_on_device(
        &mut self,
        function: Option<&str>,
        inputs: &[(&str, &Tensor)],
        on_device: &OnDevice,
    ) -> Result<Call<'_>> {
        let chosen = self.functions.by_inputs(function, &on_device.types_with(inputs)?)?.whole()?;
        self.stage_with(&chosen, inputs, on_device)
    }

    /// As [`run`](Self::run) or [`call`](Self::call), with some inputs and outputs in device memory.
    pub(crate) fn run_with(
        &mut self,
        function: Option<&str>,
        inputs: &[(&str, &Tensor)],
        on_device: &OnDevice,
    ) -> Result<Outputs> {
        match self.functions.by_inputs(function, &on_device.types_with(inputs)?)? {
            Taker::Whole(chosen) => {
                let on_device = on_device.with_new_outputs(self.context(), || self.functions.output_types(&chosen))?;
                self.stage_with(&chosen, inputs, &on_device)?.finish()
            }
            Taker::Staged(steps) => run_steps(&self.context().clone(), self, &steps, inputs, on_device),
        }
    }

    pub(super) fn context(&self) -> &Arc<DeviceContext> {
        &self.shared.context
    }

    /// The name and type of each output, for inputs of these types.
    pub(super) fn output_types(
        &self,
        function: Option<&str>,
        inputs: &InputTypes,
    ) -> Result<Vec<(String, TensorType)>> {
        self.functions.output_types(&self.functions.by_inputs(function, inputs)?.whole()?)
    }

    /// Borrows the function of this name, building its pipelines and recording its commands if this is its first use.
    /// For a free function, the name must bind every dimension, as `batch=2,seq=16` does.
    pub fn prepare(&mut self, function: &str) -> Result<Call<'_>> {
        let chosen = self.functions.by_name(function)?;
        self.ready(&chosen, &OnDevice::new(), InputLife::Lasting)
    }

    /// If the named function takes these inputs: how far they are from its nearest variant's example, as a ratio.
    pub(crate) fn distance(&self, function: &str, inputs: &InputTypes) -> Option<f64> {
        match self.functions.by_inputs(Some(function), inputs).and_then(Taker::whole).ok()? {
            Chosen::Fixed(_) => Some(1.0),
            Chosen::Free(_, fit) => Some(fit.distance),
        }
    }

    /// From now on fills all scratch memory with `word` before each run, so that a read of stale bytes shows.
    #[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "it serves `op check`"))]
    pub(crate) fn poison_scratch(&mut self, word: u32) {
        self.shared.poison = Some(word);
    }

    fn stage_with(&mut self, chosen: &Chosen, inputs: &[(&str, &Tensor)], on_device: &OnDevice) -> Result<Call<'_>> {
        let mut call = self.ready(chosen, on_device, InputLife::OneCall)?;
        call.copy_in(inputs);
        Ok(call)
    }

    /// Plans, allocates and records whatever the choice still lacks.
    fn ready(&mut self, chosen: &Chosen, on_device: &OnDevice, inputs: InputLife) -> Result<Call<'_>> {
        let key = chosen.key();
        // A plan from before the budget may spread over more scratch than that allows.
        let is_affordable = |prepared: &Prepared| prepared.recording.is_some() || prepared.bytes() <= self.limits.bytes;
        let function = match self.prepared.iter().find(|prepared| prepared.key == key && is_affordable(prepared)) {
            Some(prepared) => prepared.function.clone(),
            // Within a budget, a shape takes only the memory that it needs.
            None if self.limits.bytes < u64::MAX => self.functions.instantiate(chosen, &self.shared, &[])?,
            None => self.functions.instantiate(chosen, &self.shared, &self.shared.scratch_sizes())?,
        };
        let residents = on_device.arrange(&function, &self.shared.context)?;
        let is_resident = Vec::from_iter(residents.iter().map(Option::is_some));
        let scratch = Loans::new(&function, &residents).scratch_left(&function);
        let owns_buffers = inputs == InputLife::Lasting || matches!(chosen, Chosen::Fixed(_));

        let found = self.prepared.remove(|prepared| {
            (&prepared.key, &prepared.is_resident, &prepared.scratch) == (&key, &is_resident, &scratch)
                && prepared.own_buffers.is_some() >= owns_buffers
        });
        let prepared = match found {
            Some(prepared) if prepared.recording.is_some() => Prepared { is_passing: false, ..prepared },
            Some(prepared) => {
                self.make_room(&function, &residents, prepared.own_buffers.is_some())?;
                Prepared { is_passing: false, ..prepared }
            }
            None => {
                self.make_room(&function, &residents, owns_buffers)?;
                let allocate = || HostBuffers::new(&self.shared.context, host_sizes(&function, &residents));
                let own_buffers = owns_buffers.then(allocate).transpose()?;
                let state = self.functions.state(&key, &mut self.shared)?;
                let is_passing = !owns_buffers && self.passed.remove(|passed| *passed == key).is_none();
                Prepared { recording: None, is_passing, key, function, state, is_resident, scratch, own_buffers }
            }
        };
        let spent = if prepared.recording.is_none() { self.take_passing_recording(&prepared.key) } else { None };
        let mut evicted = self.prepared.insert(prepared, |others| others.len() >= self.limits.shapes);
        self.call_latest(&residents, spent.or_else(|| evicted.pop()?.recording))
    }

    /// A driver takes longer to find memory for commands than to record them. So a shape is kept only
    /// once it has come twice, and shapes that never repeat take turns in one command buffer.
    fn take_passing_recording(&mut self, key: &InstanceKey) -> Option<Recording> {
        let passing = self.prepared.remove(|other| other.is_passing && other.key.is_sibling(key))?;
        self.passed.insert(passing.key, |others| others.len() >= self.limits.shapes);
        passing.recording
    }

    /// `spent` is a recording that has gone, whose memory a new one can use.
    fn call_latest(&mut self, residents: &Residents, spent: Option<Recording>) -> Result<Call<'_>> {
        let Prepared { recording, key, function, state, is_resident, own_buffers, .. } =
            self.prepared.latest().expect("the function that is called is kept");
        let (shared, buffers) = (&mut self.shared, own_buffers.as_mut().unwrap_or(&mut self.staging));
        let ports = HostPorts { function, buffers, is_resident };
        let recorded = match recording.take() {
            Some(known) => known.aimed_at(shared, &ports, residents)?,
            None => {
                let spent = spent.map(|spent| spent.dismantle(shared));
                let executable = key.executable(shared, function, state.clone(), Loans::new(function, residents))?;
                let new = Recording::new(executable, shared, &ports, residents, spent)?;
                log::info!("recorded the function {:?} in {} submits", function.name, new.batch.submit_count());
                new
            }
        };
        Ok(Call { function, shared, ports, recording: recording.insert(recorded) })
    }

    /// Makes the scratch and the staging buffers hold `function`, within the budget.
    fn make_room(&mut self, function: &Function, residents: &Residents, owns_buffers: bool) -> Result<()> {
        let (budget, host) = (self.limits.bytes, host_sizes(function, residents));
        let scratch = Loans::new(function, residents).scratch_left(function);
        let needed = total(&scratch).saturating_add(total(&host));
        if needed > budget {
            let error = error!(Limit, "{:?} needs {needed} bytes, which is past the budget of {budget}", function.name);
            return Err(error.with_hint(Hint::UseLessMemory));
        }
        let (staged, own_bytes) = if owns_buffers { (Vec::new(), total(&host)) } else { (host, 0) };

        let present = (self.shared.scratch_sizes(), Vec::from_iter(self.staging.sizes()));
        let grown = |growth: BufferGrowth| (growth.apply(&present.0, &scratch), growth.apply(&present.1, &staged));
        let bytes = |(scratch, staging): &(Vec<u64>, Vec<u64>)| total(scratch).saturating_add(total(staging));
        let roomy = [self.shared.doubling(), BufferGrowth::Least].map(grown);
        let sizes = roomy.into_iter().find(|sizes| bytes(sizes) <= budget - own_bytes);
        let sizes = sizes.unwrap_or((scratch, staged));

        let room = budget - own_bytes - bytes(&sizes);
        self.prepared.evict(|others| others.iter().map(Prepared::own_bytes).sum::<u64>() > room);
        if sizes != present {
            self.forget_recordings();
        }
        let (scratch, staging) = sizes;
        if scratch != present.0 {
            self.shared.replace_scratch(scratch)?;
        }
        if staging != present.1 {
            self.staging = HostBuffers::default();
            self.staging = HostBuffers::new(&self.shared.context, staging)?;
        }
        Ok(())
    }

    /// As if a large shape had run before any other.
    #[cfg(all(test, feature = "compiler"))]
    pub(crate) fn reserve_scratch(&mut self, bytes: u64) -> Result<()> {
        self.shared.replace_scratch(vec![bytes])
    }

    #[cfg(all(test, feature = "compiler"))]
    pub(super) fn recording_count(&self) -> usize {
        self.prepared.iter().filter(|prepared| prepared.recording.is_some()).count()
    }

    fn forget_recordings(&mut self) {
        self.prepared.iter_mut().for_each(|prepared| prepared.recording = None);
    }
}

fn total(sizes: &[u64]) -> u64 {
    sizes.iter().copied().fold(0, u64::saturating_add)
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("program", &self.program_name()).finish_non_exhaustive()
    }
}
