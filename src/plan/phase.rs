//! The commands of the setup, or of a run.

use std::collections::HashMap;

use super::{
    Planner, Spill,
    barriers::{PipelineStage, Recorder, Touch},
    bind::Bound,
    memory::{self, Request},
    order::PhaseOrder,
};

use crate::{
    Result,
    module::{
        ALIGNMENT, Backing, Carried, Command, Function, Generator, Phase, Port, Region, SizedPort, Space, TensorId,
    },
};

const GENERATOR: Region = Region { space: Space::Generator, offset: 0, len: Generator::BYTES };
/// No buffer is stretched past this, so that an operand's offset in its room fits a signed 32-bit index.
const MAX_STRETCHED_BYTES: u64 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PhaseKind {
    Setup,
    Run,
}

/// The buffers that a phase writes, and what lies there beside its tensors.
pub(super) struct PhaseMemory {
    pub space: fn(u32) -> Space,
    pub buffer_sizes: Vec<u64>,
    /// The number of the first buffer that holds no tensor, and is there for moved operands.
    pub first_spare: usize,
    pub status: Option<Region>,
    /// The room for spilled parameters that is not yet taken.
    pub spill_room: Option<Region>,
}

impl<'a> Planner<'a, '_> {
    pub(super) fn add_phase(&mut self, kind: PhaseKind, order: &PhaseOrder) -> Result<PhaseMemory> {
        let (phase, space): (_, fn(u32) -> Space) = match kind {
            PhaseKind::Setup => (&self.schedule.setup, Space::State),
            PhaseKind::Run => (&self.schedule.run, Space::Scratch),
        };
        // A caller's tensor has no guards around it.
        let may_carry = kind == PhaseKind::Run && self.layout.guard_blocks == 0;
        let carried = if may_carry { self.carried_tensors()? } else { HashMap::new() };
        let lendable = if may_carry { self.lendable_tensors()? } else { HashMap::new() };
        let mut memory = self.place_tensors(phase, order, space, &carried, &lendable)?;
        let mut dispatches = Vec::with_capacity(order.tasks.len());
        for &task in &order.tasks {
            let launch = &phase.launches[task.launch];
            for iteration in 0..launch.repeats(self.values).map_err(|error| error.within(&launch.label))? {
                let bound = self.bind(launch, task.grid, iteration, &mut memory);
                if let Some(bound) = bound.map_err(|error| error.within(&launch.label))? {
                    dispatches.push(bound);
                    self.plan.tasks.push(task);
                }
            }
        }

        let mut recorder = Recorder::default();
        if kind == PhaseKind::Run {
            self.copy_inputs(&mut recorder)?;
        }
        self.initialise(phase, &memory, &mut dispatches, &mut recorder)?;
        for Bound { dispatch, touches, moved, .. } in dispatches {
            moved.iter().for_each(|operand| operand.fetch(&mut recorder));
            recorder.record(PipelineStage::Compute, &touches, Command::Dispatch(dispatch));
            moved.iter().for_each(|operand| operand.put_back(&mut recorder));
        }
        let mut for_host = Vec::new();
        if let Some(status) = memory.status {
            let reported = Region { space: Space::Status, offset: self.plan.function.status_len(), len: status.len };
            for_host.push(recorder.copy(status, reported, "status"));
            self.plan.function.faults.extend_from_slice(&phase.faults);
        }
        if kind == PhaseKind::Run {
            for_host.extend(self.copy_outputs(&memory, &mut recorder)?);
        }
        recorder.order_before(PipelineStage::Host, &for_host);

        let Function { setup, state, commands, scratch, .. } = &mut self.plan.function;
        match kind {
            PhaseKind::Setup => (*setup, *state) = (recorder.commands, memory.buffer_sizes.clone()),
            PhaseKind::Run => (*commands, *scratch) = (recorder.commands, memory.buffer_sizes.clone()),
        }
        Ok(memory)
    }

    /// Gives a place to each tensor that the phase writes or uploads, to its status words, and to spilled parameters.
    fn place_tensors(
        &mut self,
        phase: &Phase,
        order: &PhaseOrder,
        space: fn(u32) -> Space,
        carried: &HashMap<TensorId, (u32, u32)>,
        lendable: &HashMap<TensorId, usize>,
    ) -> Result<PhaseMemory> {
        let (guard, throughout) = (self.layout.guard_blocks * ALIGNMENT, 0..=order.end);
        let is_apart = |tensor| carried.contains_key(tensor) || lendable.contains_key(tensor);
        let (apart, lifetimes): (Vec<_>, Vec<_>) = order.lifetimes.iter().partition(|it| is_apart(&it.0));
        let mut requests = Vec::with_capacity(lifetimes.len() + 2);
        for (tensor, live) in &lifetimes {
            let tensor = &self.schedule.tensors[tensor.index()];
            let bytes =
                self.values.bytes(tensor.bytes).map_err(|error| error.within(format_args!("{:?}", tensor.name)))?;
            let live = if self.layout.no_reuse { &throughout } else { live };
            requests.push(Request { bytes: bytes + 2 * guard, live: live.clone() });
        }
        let mut reserve = |bytes: u64| {
            (bytes > 0).then(|| {
                requests.push(Request { bytes, live: throughout.clone() });
                requests.len() - 1
            })
        };
        let status = reserve(phase.faults.len() as u64 * ALIGNMENT);
        let spill_room = reserve(self.spilled_bytes(phase)?);
        let (places, mut buffer_sizes) = memory::place(&requests, self.limits.allocation_bytes)?;
        self.plan.most_live = memory::most_live(&requests, order.end);

        let tight_sizes = buffer_sizes.clone();
        let bindable = self.limits.storage_buffer_bytes.min(MAX_STRETCHED_BYTES);
        for (size, &ample) in buffer_sizes.iter_mut().zip(self.ample_scratch) {
            *size = (ample.min(bindable) / ALIGNMENT * ALIGNMENT).max(*size);
        }
        let region = |request: usize| {
            let (buffer, offset) = places[request];
            let tight = Region { space: space(buffer), offset, len: requests[request].bytes };
            let (from, to) = (tight_sizes[buffer as usize], buffer_sizes[buffer as usize]);
            if to > from { memory::stretch(tight, from, to) } else { tight }
        };
        let reserved = |request: usize| Region { len: requests[request].bytes, ..region(request) };
        let (status, spill_room) = (status.map(reserved), spill_room.map(reserved));
        for (request, (tensor, _)) in lifetimes.iter().enumerate() {
            let Region { space, offset, len } = region(request);
            self.plan.places[tensor.index()] = Some(Region { space, offset: offset + guard, len: len - 2 * guard });
        }
        for (tensor, _) in apart {
            let scratch = buffer_sizes.len() as u32;
            let len = self.values.bytes(self.schedule.tensors[tensor.index()].bytes)?;
            self.plan.places[tensor.index()] = Some(Region { space: space(scratch), offset: 0, len });
            match carried.get(tensor) {
                Some(&(input, output)) => self.plan.function.carried.push(Carried { input, output, scratch }),
                None => self.plan.function.lendable.push((lendable[tensor], scratch)),
            }
            buffer_sizes.push(len.next_multiple_of(ALIGNMENT));
        }
        Ok(PhaseMemory { space, first_spare: buffer_sizes.len(), buffer_sizes, status, spill_room })
    }

    fn spilled_bytes(&self, phase: &Phase) -> Result<u64> {
        let mut bytes = 0;
        for launch in &phase.launches {
            if let (Some(spilled), Spill::ByCommands) = (&launch.spilled, &self.spill) {
                let block = (spilled.words.len() as u64 * 4).next_multiple_of(ALIGNMENT);
                bytes += block * (launch.grids.len() * launch.repeats(self.values)?) as u64;
            }
        }
        Ok(bytes)
    }

    /// A port takes a buffer of its own, even where no tensor in scratch is as large.
    fn port(&self, port: &SizedPort) -> Result<Port> {
        let port = port.evaluate(self.values)?;
        let fits = memory::check_allocation(port.ty.byte_len() as u64, self.limits.allocation_bytes);
        fits.map_err(|error| error.within(format_args!("{:?}", port.name)))?;
        Ok(port)
    }

    fn copy_inputs(&mut self, recorder: &mut Recorder<'a>) -> Result<()> {
        for (position, input) in (0..).zip(&self.schedule.inputs) {
            let port = self.port(&input.port).map_err(|error| error.within("input"))?;
            let from = Region { space: Space::Input(position), offset: 0, len: port.ty.byte_len() as u64 };
            if let Some((place, name)) = input.tensor.and_then(|tensor| self.placed(tensor)).filter(|_| from.len > 0) {
                recorder.copy_parts(from, place, name, [from, start_of(place, from.len)]);
            }
            self.plan.function.inputs.push(port);
        }
        if let Some((place, name)) = self.schedule.generator.and_then(|[state, _]| self.placed(state)) {
            recorder.copy(GENERATOR, start_of(place, GENERATOR.len), name);
        }
        Ok(())
    }

    /// Zeroes what must start as zeros, and writes the spilled parameters, all under the barrier of the uploads.
    fn initialise(
        &self,
        phase: &Phase,
        memory: &PhaseMemory,
        dispatches: &mut [Bound],
        recorder: &mut Recorder<'a>,
    ) -> Result<()> {
        let mut zero = |room: Region, zeroed: Region, tensor: &'a str| {
            let touch = Touch { region: whole_words(room), writes: true, tensor };
            recorder.record(PipelineStage::Transfer, &[touch], Command::Zero(zeroed));
        };
        for &tensor in &phase.zeroed {
            if let Some((place, name)) = self.placed(tensor) {
                zero(place, self.zeroed_part(tensor, place)?, name);
            }
        }
        if let Some(status) = memory.status {
            zero(status, status, "status");
        }
        for (to, words) in dispatches.iter_mut().filter_map(|bound| bound.spilled.take()) {
            let touch = Touch { region: to, writes: true, tensor: "parameters" };
            recorder.record(PipelineStage::Transfer, &[touch], Command::Write { to, words });
        }
        Ok(())
    }

    /// The words of its place that a tensor fills.
    pub(super) fn zeroed_part(&self, tensor: TensorId, place: Region) -> Result<Region> {
        let bytes = self.values.bytes(self.schedule.tensors[tensor.index()].bytes)?;
        Ok(whole_words(start_of(place, bytes)))
    }

    /// Returns the host's reads of them.
    fn copy_outputs(&mut self, memory: &PhaseMemory, recorder: &mut Recorder<'a>) -> Result<Vec<Touch<'a>>> {
        let mut reads = Vec::new();
        for (position, output) in (0..).zip(&self.schedule.outputs) {
            let port = self.port(&output.port).map_err(|error| error.within("output"))?;
            let to = Region { space: Space::Output(position), offset: 0, len: port.ty.byte_len() as u64 };
            if let Some((backing, start)) = output.source.filter(|_| to.len > 0) {
                let (whole, name) =
                    self.locate(backing, memory).ok_or_else(|| error!(Template, "nothing writes {:?}", port.name))?;
                let start = self.values.bytes(start)?;
                ensure!(start + to.len <= whole.len, Invalid, "output {:?} runs past its tensor", port.name);
                let from = Region { offset: whole.offset + start, len: to.len, ..whole };
                reads.push(recorder.copy_parts(whole, to, name, [from, to]));
            }
            self.plan.function.outputs.push(port);
        }
        if let Some((place, name)) = self.schedule.generator.and_then(|[_, next]| self.placed(next)) {
            reads.push(recorder.copy(start_of(place, GENERATOR.len), GENERATOR, name));
        }
        Ok(reads)
    }

    /// Where a tensor lies, and its name.
    fn placed(&self, tensor: TensorId) -> Option<(Region, &'a str)> {
        Some((self.plan.places[tensor.index()]?, &self.schedule.tensors[tensor.index()].name))
    }

    /// As [`placed`](Self::placed). A weight has no end here: it is alone in its buffer, whose end the checker knows.
    pub(super) fn locate(&self, backing: Backing, memory: &PhaseMemory) -> Option<(Region, &'a str)> {
        match backing {
            Backing::Tensor(tensor) => self.placed(tensor),
            Backing::Weight(index) => {
                Some((Region { space: Space::Weight(index), offset: 0, len: u64::MAX / 2 }, "a weight"))
            }
            Backing::Status(fault) => {
                let (status, skipped) = (memory.status?, u64::from(fault) * ALIGNMENT);
                let len = status.len.checked_sub(skipped)?;
                Some((Region { offset: status.offset + skipped, len, ..status }, "status"))
            }
        }
    }
}

/// The first `len` bytes of `place`, as far as it has them.
fn start_of(place: Region, len: u64) -> Region {
    Region { len: len.min(place.len), ..place }
}

fn whole_words(region: Region) -> Region {
    Region { len: region.len.next_multiple_of(4), ..region }
}
