//! All that a function's commands refer to, but for its inputs and outputs: pipelines, descriptor sets and state.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use ash::vk;
use indexmap::IndexSet;

use super::{
    gpu::{Batch, Buffer, DescriptorSets, DeviceContext, Encoder, HostBuffers},
    pipelines::Pipelines,
    submits::{Tile, WORK_PER_BYTE},
};
use crate::{
    Hint, Module, Result,
    module::{ALIGNMENT, Command, Dispatch, Function, Generator, ModuleKernel, Program, Region, Space, Stages},
};

/// What the functions of one program share.
pub(super) struct ProgramResources {
    pub context: Arc<DeviceContext>,
    pub kernels: Vec<ModuleKernel>,
    /// By index in the module; only those that the program uses.
    pub weights: HashMap<u32, Arc<Buffer>>,
    /// Each is as large as any function needs it, since only one function runs at a time.
    pub scratch: Vec<Buffer>,
    /// Fills scratch with a word, before each run.
    pub poison: Option<Batch>,
    /// [`Space::Generator`], if a function draws random numbers.
    generator: Option<HostBuffers>,
}

impl ProgramResources {
    pub fn new(context: Arc<DeviceContext>, module: &Module, program: &Program) -> Result<Self> {
        let used: BTreeSet<u32> = program.functions.iter().flat_map(weights_of).collect();
        let weights: Vec<_> = used.iter().map(|&index| &module.weights[index as usize]).collect();
        let weights = used.into_iter().zip(context.weights(&weights)?).collect();

        let mut sizes = Vec::new();
        for function in &program.functions {
            sizes.resize(sizes.len().max(function.scratch.len()), 0);
            sizes.iter_mut().zip(&function.scratch).for_each(|(size, &needed)| *size = needed.max(*size));
        }
        let scratch = context.device_buffers(sizes)?;
        let draws = program.functions.iter().any(Function::uses_generator);
        let generator = draws.then(|| HostBuffers::new(&context, [Generator::BYTES])).transpose()?;
        let mut resources =
            Self { context, kernels: module.kernels.clone(), weights, scratch, poison: None, generator };
        resources.set_generator(Generator::unseeded())?;
        Ok(resources)
    }

    /// No run may be pending.
    pub fn set_generator(&mut self, state: Generator) -> Result<()> {
        let Some(memory) = &mut self.generator else { return Ok(()) };
        memory.bytes_mut(0).copy_from_slice(&state.to_bytes());
        memory.flush()
    }
}

/// Where a function's inputs and outputs lie: a buffer and an offset for each, in the function's order.
#[derive(Default)]
pub(super) struct PortBuffers {
    pub inputs: Vec<(vk::Buffer, u64)>,
    pub outputs: Vec<(vk::Buffer, u64)>,
}

impl PortBuffers {
    fn may_alias(&self) -> bool {
        let read: HashSet<vk::Buffer> = self.inputs.iter().map(|&(buffer, _)| buffer).collect();
        self.outputs.iter().any(|(buffer, _)| read.contains(buffer))
    }
}

pub(super) struct Executable {
    sets: DescriptorSets,
    pipelines: Pipelines,
    state: Vec<Buffer>,
    status: HostBuffers,
}

impl Executable {
    /// Builds the function's pipelines, and runs its setup.
    pub fn new(shared: &mut ProgramResources, function: &Function) -> Result<Self> {
        let context = &shared.context;
        let state = context.device_buffers(function.state.iter().copied())?;
        let pipelines = Pipelines::new(context, &shared.kernels, function)?;

        let uses = function.dispatches().map(|dispatch| (dispatch.set, pipelines.get(function, dispatch)));
        let sets =
            DescriptorSets::new(context, function.pool, &function.sets, uses, |space| bound(shared, &state, space))?;
        let mut executable =
            Self { sets, pipelines, state, status: HostBuffers::new(context, [function.status_len()])? };

        if !executable.state.is_empty() {
            let mut zero = Batch::record(context, |encoder| {
                executable.state.iter().for_each(|buffer| encoder.fill(buffer, 0, vk::WHOLE_SIZE, 0));
                Ok(())
            })?;
            zero.run()?;
        }
        if !function.setup.is_empty() {
            let mut setup = Batch::record(context, |encoder| {
                executable.encode_all(encoder, shared, function, &PortBuffers::default(), &function.setup)
            })?;
            executable.run(shared, function, &mut setup)?;
        }
        Ok(executable)
    }

    pub fn encode_all(
        &self,
        encoder: &mut Encoder,
        shared: &ProgramResources,
        function: &Function,
        places: &PortBuffers,
        commands: &[Command],
    ) -> Result<()> {
        encoder.reads_uniforms = function.writes_uniforms();
        let first_output = if places.may_alias() { first_output(commands)? } else { None };
        for (index, command) in commands.iter().enumerate() {
            if Some(index) == first_output {
                // The plan takes inputs and outputs to lie apart, so it lacks this barrier.
                let transfer = Stages { transfer: true, ..Stages::default() };
                encoder.barrier(transfer, transfer);
            }
            self.encode(encoder, shared, function, places, command)?;
        }
        Ok(())
    }

    pub fn encode(
        &self,
        encoder: &mut Encoder,
        shared: &ProgramResources,
        function: &Function,
        places: &PortBuffers,
        command: &Command,
    ) -> Result<()> {
        let locate = |region: Region| {
            let (buffer, start) = match region.space {
                Space::Input(index) => places.inputs[index as usize],
                Space::Output(index) => places.outputs[index as usize],
                Space::Status => (self.status.buffer(0).raw(), 0),
                Space::Generator => (shared.generator.as_ref().expect("a function uses it").buffer(0).raw(), 0),
                space => (bound(shared, &self.state, space).raw(), 0),
            };
            (buffer, start + region.offset)
        };
        match *command {
            Command::Dispatch(ref dispatch) => self.dispatch(encoder, shared, function, dispatch)?,
            Command::Copy { from, to } => {
                encoder.make_room(2 * from.len * WORK_PER_BYTE)?;
                encoder.copy_raw(locate(from), locate(to), from.len);
            }
            Command::Zero(region) => {
                encoder.make_room(region.len * WORK_PER_BYTE)?;
                encoder.fill_raw(locate(region), region.len, 0);
            }
            Command::Barrier { after, before, .. } => encoder.barrier(after, before),
            Command::Submit => {}
        }
        Ok(())
    }

    fn dispatch(
        &self,
        encoder: &mut Encoder,
        shared: &ProgramResources,
        function: &Function,
        dispatch: &Dispatch,
    ) -> Result<()> {
        let (pipeline, set) = (self.pipelines.get(function, dispatch), self.sets.get(dispatch.set));
        let (whole, budget) = (Tile::whole(dispatch), shared.context.submit_budget);
        let tiles = if whole.outlasts(budget) && encoder.can_cut() { &whole.cut(budget)[..] } else { &[whole] };
        for (index, &tile) in tiles.iter().enumerate() {
            encoder.make_room(tile.work)?;
            if index > 0 {
                // Tiles share their bindings, and may add into the same words.
                let compute = Stages { compute: true, ..Stages::default() };
                encoder.barrier(compute, compute);
            }
            encoder.dispatch(pipeline, set, &dispatch.push, tile);
        }
        Ok(())
    }

    /// Runs a batch that was recorded over this executable, and reports any fault.
    pub fn run(&mut self, shared: &mut ProgramResources, function: &Function, batch: &mut Batch) -> Result<()> {
        shared.poison.as_mut().map_or(Ok(()), Batch::run)?;
        batch.run()?;
        self.faults(function)
    }

    /// Fails with what the kernels reported in the last run, which must have ended.
    pub fn faults(&mut self, function: &Function) -> Result<()> {
        self.status.invalidate()?;
        let words = self.status.bytes(0).chunks(ALIGNMENT as usize);
        let (mut messages, mut keep_f32) = (Vec::new(), IndexSet::new());
        for (fault, _) in function.faults.iter().zip(words).filter(|(_, word)| word[..4] != [0; 4]) {
            messages.push(printable(&fault.message));
            keep_f32.extend(fault.keep_f32.iter().cloned());
        }
        if messages.is_empty() {
            return Ok(());
        }
        let error = error!(Data, "{}", messages.join("; "));
        Err(if keep_f32.is_empty() { error } else { error.with_hint(Hint::KeepF32(Vec::from_iter(keep_f32))) })
    }
}

/// The buffer of a space that kernels can bind.
fn bound<'a>(shared: &'a ProgramResources, state: &'a [Buffer], space: Space) -> &'a Buffer {
    match space {
        Space::Weight(index) => &shared.weights[&index],
        Space::Scratch(index) => &shared.scratch[index as usize],
        Space::State(index) => &state[index as usize],
        Space::Input(_) | Space::Output(_) | Space::Status | Space::Generator => {
            unreachable!("the checker lets only copies use these")
        }
    }
}

/// The first command that writes an output, provided that every input has been read by then.
fn first_output(commands: &[Command]) -> Result<Option<usize>> {
    let first = commands.iter().position(|command| {
        matches!(command, Command::Copy { to, .. } | Command::Zero(to) if matches!(to.space, Space::Output(_)))
    });
    let reads_input = |command| matches!(command, &Command::Copy { from: Region { space: Space::Input(_), .. }, .. });
    ensure!(
        !commands[first.unwrap_or(commands.len())..].iter().any(reads_input),
        Unsupported,
        "this function reads an input after it writes an output, so the two cannot share a buffer"
    );
    Ok(first)
}

impl Function {
    fn uses_generator(&self) -> bool {
        self.commands.iter().any(|command| match command {
            Command::Copy { from, to } => from.space == Space::Generator || to.space == Space::Generator,
            Command::Zero(region) => region.space == Space::Generator,
            _ => false,
        })
    }

    /// Whether a uniform buffer lies in memory that commands can write.
    pub(super) fn writes_uniforms(&self) -> bool {
        self.sets.iter().flatten().any(|binding| binding.uniform && !matches!(binding.region.space, Space::Weight(_)))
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

/// A fault's text comes from a file, so it must not reach a terminal with control characters in it.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
