//! All that a function's commands refer to, but for its inputs and outputs: pipelines, descriptor sets and memory.

use std::{collections::HashSet, sync::Arc};

use ash::vk;
use indexmap::IndexSet;

use super::{
    gpu::{Batch, DescriptorPool, DescriptorSets, Encoder, HostBuffers},
    loans::Loans,
    pipelines::Pipelines,
    resources::{ProgramResources, SharedBuffers},
    submits::{Tile, WORK_PER_BYTE},
};
use crate::{
    Hint, Result,
    module::{ALIGNMENT, Command, Dispatch, Function, Region, Space, Stages, printable},
};

/// Where a function's inputs and outputs lie: a buffer and an offset for each, in the function's order.
#[derive(Default)]
pub(super) struct PortBuffers {
    pub inputs: Vec<(vk::Buffer, u64)>,
    pub outputs: Vec<(vk::Buffer, u64)>,
    pub status: (vk::Buffer, u64),
}

impl PortBuffers {
    fn may_alias(&self) -> bool {
        let read: HashSet<vk::Buffer> = self.inputs.iter().map(|&(buffer, _)| buffer).collect();
        self.outputs.iter().any(|(buffer, _)| read.contains(buffer))
    }
}

pub(super) struct Executable {
    pub sets: Arc<DescriptorSets>,
    pipelines: Pipelines,
    pub memory: BoundMemory,
}

/// The buffers that its descriptors point into, beside the weights.
pub(super) struct BoundMemory {
    pub state: SharedBuffers,
    scratch: SharedBuffers,
    loans: Loans,
}

impl BoundMemory {
    fn buffer(&self, shared: &ProgramResources, space: Space) -> vk::Buffer {
        match space {
            Space::Weight(index) => shared.weights[index as usize].raw(),
            Space::Scratch(index) => self.loans.get(index).unwrap_or_else(|| self.scratch[index as usize].raw()),
            Space::State(index) => self.state[index as usize].raw(),
            Space::Input(_) | Space::Output(_) | Space::Status | Space::Generator => {
                unreachable!("the checker lets only copies use these")
            }
        }
    }
}

impl Executable {
    /// Builds the pipelines that are new, and binds the present scratch, which must hold what is not lent.
    pub fn new(shared: &mut ProgramResources, function: &Function, state: SharedBuffers, loans: Loans) -> Result<Self> {
        let pipelines = Pipelines::new(&shared.context, &shared.kernels, &mut shared.pipelines, function)?;
        let memory = BoundMemory { state, scratch: shared.scratch.clone(), loans };
        let spare = shared.sets.spare_pool.take();
        Self::bind(shared, function, pipelines, memory, spare)
    }

    /// As [`new`](Self::new), for one shape of a free function. It shares the sets of those that bind alike.
    pub fn for_shape(
        shared: &mut ProgramResources,
        function: &Function,
        state: SharedBuffers,
        loans: Loans,
    ) -> Result<Self> {
        if function.takes_loans() {
            return Self::new(shared, function, state, loans);
        }
        let Some(sets) = shared.sets.find(function, &state) else {
            let new = Self::new(shared, function, state.clone(), loans)?;
            shared.sets.keep(function, state, new.sets.clone());
            return Ok(new);
        };
        let pipelines = Pipelines::new(&shared.context, &shared.kernels, &mut shared.pipelines, function)?;
        Ok(Self { sets, pipelines, memory: BoundMemory { state, scratch: shared.scratch.clone(), loans } })
    }

    /// With other tensors in place of the same buffers.
    pub fn with_loans(self, shared: &ProgramResources, function: &Function, loans: Loans) -> Result<Self> {
        if !function.takes_loans() {
            return Ok(self);
        }
        Self::bind(
            shared,
            function,
            self.pipelines,
            BoundMemory { loans, ..self.memory },
            DescriptorSets::into_pool(self.sets),
        )
    }

    fn bind(
        shared: &ProgramResources,
        function: &Function,
        pipelines: Pipelines,
        memory: BoundMemory,
        spare: Option<DescriptorPool>,
    ) -> Result<Self> {
        let uses = function.dispatches().map(|dispatch| (dispatch.set, pipelines.get(function, dispatch)));
        let buffer = |space: Space| memory.buffer(shared, space);
        let sets = DescriptorSets::new(&shared.context, function.pool, spare, &function.sets, uses, buffer)?;
        Ok(Self { sets: sets.into(), pipelines, memory })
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
                Space::Status => places.status,
                Space::Generator => (shared.generator.buffer(0).raw(), 0),
                space => (self.memory.buffer(shared, space), 0),
            };
            (buffer, start + region.offset)
        };
        match *command {
            Command::Dispatch(ref dispatch) => self.dispatch(encoder, shared, function, dispatch)?,
            // A tensor that is lent lies where it would be copied to.
            Command::Copy { from, to } if locate(from) == locate(to) => {}
            Command::Copy { from, to } => {
                encoder.make_room(2 * from.len * WORK_PER_BYTE)?;
                encoder.copy_raw(locate(from), locate(to), from.len);
            }
            Command::Zero(region) => {
                encoder.make_room(region.len * WORK_PER_BYTE)?;
                encoder.fill_raw(locate(region), region.len, 0);
            }
            Command::Write { to, ref words } => encoder.write_raw(locate(to), words),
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
}

/// Allocates the function's state, zeroes it, and runs its setup there.
pub(super) fn run_setup(shared: &mut ProgramResources, function: &Function) -> Result<SharedBuffers> {
    let context = &shared.context.clone();
    let state = SharedBuffers::from(context.device_buffers(function.state.iter().copied())?);
    if !state.is_empty() {
        let mut zero = Batch::record(context, |encoder| {
            state.iter().for_each(|buffer| encoder.fill(buffer, 0, vk::WHOLE_SIZE, 0));
            Ok(())
        })?;
        zero.run()?;
    }
    if !function.setup.is_empty() {
        let executable = Executable::new(shared, function, state.clone(), Loans::default())?;
        let mut status = HostBuffers::new(context, [function.status_len()])?;
        let places = PortBuffers { status: (status.buffer(0).raw(), 0), ..PortBuffers::default() };
        let mut setup = Batch::record(context, |encoder| {
            executable.encode_all(encoder, shared, function, &places, &function.setup)
        })?;
        setup.run()?;
        status.invalidate()?;
        report_faults(function, status.bytes(0))?;
    }
    Ok(state)
}

/// Fails with what the kernels reported in `status`.
pub(super) fn report_faults(function: &Function, status: &[u8]) -> Result<()> {
    let words = status.chunks(ALIGNMENT as usize);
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

/// The first command that writes an output, provided that every input has been read by then.
fn first_output(commands: &[Command]) -> Result<Option<usize>> {
    let first = commands.iter().position(|command| {
        matches!(command, Command::Copy { to, .. } | Command::Zero(to) | Command::Write { to, .. } if matches!(to.space, Space::Output(_)))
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
    /// Whether a caller's tensor can take the place of one of its buffers.
    fn takes_loans(&self) -> bool {
        !self.carried.is_empty() || !self.lendable.is_empty()
    }

    /// Whether a uniform buffer lies in memory that commands can write.
    pub(super) fn writes_uniforms(&self) -> bool {
        self.sets.iter().flatten().any(|binding| binding.uniform && !matches!(binding.region.space, Space::Weight(_)))
    }
}
