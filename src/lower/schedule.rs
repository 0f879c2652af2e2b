//! Writes compiled launches as a [`Schedule`], which knows nothing of the graph.

use std::{collections::BTreeSet, ops::Range};

use bytes::Bytes;
use foldhash::HashMap;

use super::{CompiledLaunch, Owners, Store};
use crate::{
    Result, Tensor,
    ir::{Graph, Size, ValueId},
    launch::Grid,
    module::{
        ALIGNMENT, Backing, Generator, ModuleKernel, Phase, Schedule, ScheduledBinding, ScheduledInput,
        ScheduledLaunch, ScheduledOutput, ScheduledTensor, ScheduledWindow, SizeId, SizeTable, SizedPort, Spilled,
        TensorId, Word, Workgroups,
    },
    shader::{Interface, ParameterValue, STEP, Slot, Storage, WORKING_GROUPS},
    size::blame,
    spelling::suggestion,
    tensor::Rope,
};

/// A schedule, and what its parts were made from.
pub(crate) struct Scheduled<'a> {
    pub schedule: Schedule,
    pub sizes: SizeTable,
    /// The value behind each tensor, in order.
    pub values: Vec<ValueId>,
    /// Behind each of [`Schedule::launches`].
    pub launches: Vec<&'a CompiledLaunch>,
}

struct Scheduler<'a, 's> {
    graph: &'a Graph,
    store: &'s mut Store,
    sizes: SizeTable,
    owners: Owners,
    values: Vec<ValueId>,
    launches: Vec<&'a CompiledLaunch>,
}

/// Adds the kernels and weights that the schedule uses to `store`.
pub(crate) fn schedule<'a>(
    graph: &'a Graph,
    launches: &'a [CompiledLaunch],
    store: &mut Store,
) -> Result<Scheduled<'a>> {
    let memories = launches.iter().flat_map(|launch| &launch.shader.interface.memories);
    let owners = Owners::new(graph, memories.filter(|memory| memory.written).filter_map(|memory| memory.value));
    let (constants, values): (Vec<ValueId>, _) =
        values_in_memory(graph, launches, &owners).into_iter().partition(|&value| graph.is_constant(value));
    store.expect(constants.iter().filter_map(|&value| Some(graph.constant_base(value)?.rope())).collect(), &graph.memo);
    let mut scheduler = Scheduler { graph, store, sizes: SizeTable::default(), owners, values, launches: Vec::new() };
    let (state, inputs): (Vec<ValueId>, Vec<_>) =
        graph.inputs.iter().partition(|&&id| *graph[id].name == *Generator::NAME);
    let (next, outputs): (Vec<_>, Vec<_>) = graph.outputs.iter().partition(|(name, _)| name == Generator::NAME);
    let both = state.first().zip(next.first()).map(|(&state, &&(_, next))| [state, graph.base(next)]);
    let schedule = Schedule {
        generator: both.and_then(|[state, next]| Some([scheduler.tensor(state)?, scheduler.tensor(next)?])),
        inputs: inputs.iter().map(|&input| scheduler.input(input)).collect(),
        tensors: scheduler.tensors(),
        setup: scheduler.phase(launches.iter().filter(|launch| launch.runs_at_load))?,
        run: scheduler.phase(launches.iter().filter(|launch| !launch.runs_at_load))?,
        outputs: outputs.iter().map(|(name, output)| scheduler.output(name, *output)).collect(),
    };
    let Scheduler { sizes, values, launches, .. } = scheduler;
    Ok(Scheduled { schedule, sizes, values, launches })
}

/// The values that need a place, in order.
fn values_in_memory(graph: &Graph, launches: &[CompiledLaunch], owners: &Owners) -> BTreeSet<ValueId> {
    let mut values = BTreeSet::from_iter(graph.outputs.iter().map(|&(_, output)| graph.base(output)));
    for launch in launches {
        values.extend(launch.shader.interface.memories.iter().filter_map(|memory| memory.value));
    }
    values.into_iter().map(|value| owners.of(value)).collect()
}

impl<'a> Scheduler<'a, '_> {
    fn size(&mut self, size: Size) -> SizeId {
        size.export(&mut self.sizes)
    }

    fn tensor(&self, value: ValueId) -> Option<TensorId> {
        self.values.binary_search(&self.owners.of(value)).ok().map(|index| TensorId(index as u32))
    }

    fn tensors(&mut self) -> Vec<ScheduledTensor> {
        let mut tensors = Vec::new();
        for value in self.values.clone() {
            let value = &self.graph[value];
            tensors.push(ScheduledTensor { name: value.name.clone(), bytes: self.size(value.ty.bytes()) });
        }
        tensors
    }

    fn port(&mut self, name: &str, value: ValueId) -> SizedPort {
        let ty = &self.graph[value].ty;
        let shape = ty.dims().iter().map(|&size| self.size(size)).collect();
        SizedPort { name: name.to_owned(), dtype: ty.dtype(), shape }
    }

    fn input(&mut self, value: ValueId) -> ScheduledInput {
        ScheduledInput { port: self.port(&self.graph[value].name, value), tensor: self.tensor(value) }
    }

    fn output(&mut self, name: &str, value: ValueId) -> ScheduledOutput {
        let (graph, port) = (self.graph, self.port(name, value));
        if graph[value].ty.is_empty() {
            return ScheduledOutput { port, source: None };
        }
        let access = graph.access(value);
        let backing = match graph.constant_base(access.base) {
            Some(constant) => Some(Backing::Weight(self.store.weight(constant.rope(), &graph.memo))),
            None => self.tensor(access.base).map(Backing::Tensor),
        };
        let start = self.size(access.view.offset() * port.dtype.size());
        ScheduledOutput { port, source: backing.map(|backing| (backing, start)) }
    }

    fn phase(&mut self, launches: impl Iterator<Item = &'a CompiledLaunch>) -> Result<Phase> {
        let (mut phase, mut zeroed, mut first_fault) = (Phase::default(), BTreeSet::new(), 0);
        for launch in launches {
            blame(&launch.label);
            // Only the iterations of one pass share status words, since sharing one takes a barrier.
            if launch.first_step == 0 {
                first_fault = phase.faults.len() as u32;
                phase.faults.extend_from_slice(&launch.faults);
            }
            zeroed.extend(launch.zeroed.iter().filter_map(|&value| self.tensor(value)));
            if launch.grids.iter().any(|grid| !grid.is_empty()) {
                phase.launches.push(self.launch(launch, first_fault).map_err(|error| error.within(&launch.label))?);
                self.launches.push(launch);
            }
        }
        phase.zeroed = Vec::from_iter(zeroed);
        Ok(phase)
    }

    fn launch(&mut self, launch: &CompiledLaunch, first_fault: u32) -> Result<ScheduledLaunch> {
        let (interface, reflection) = (&launch.shader.interface, launch.shader.reflection());
        let (mut bindings, mut offsets) = (Vec::new(), HashMap::default());
        for (number, slot) in (0..).zip(&interface.slots) {
            if slot.parts.is_empty() || !reflection.bindings.iter().any(|binding| binding.binding == number) {
                continue;
            }
            for (window, &(place, _)) in (0..).zip(&slot.parts).filter(|(_, (_, window))| *window == 0) {
                let memory = &interface.memories[place];
                let (first, element_bytes) = (self.size(memory.first), memory.element_bytes as u32);
                offsets.insert(place, Word::Offset { binding: bindings.len() as u32, window, first, element_bytes });
            }
            let (reads, writes) = reflection.access(number);
            let is_exact = interface.is_plain && interface.memories[slot.parts[0].0].value.is_some();
            let windows = self.windows(interface, slot, first_fault)?;
            bindings.push(ScheduledBinding { slot: number, reads, writes, is_exact, windows });
        }
        let bound = interface.slots.len() + usize::from(!interface.spilled.is_empty());
        if let Some(stray) =
            reflection.bindings.iter().find(|binding| binding.set != 0 || binding.binding as usize >= bound)
        {
            bail!(
                Template,
                "`{}` is no operand: the {bound} inputs and outputs are bound in order, in set 0",
                stray.name
            );
        }

        let mut push = vec![Word::Bits(0); reflection.push_constant_bytes.div_ceil(4) as usize];
        for constant in &reflection.push_constants {
            ensure!(constant.size == 4, Template, "the push constant `{}` must be one 32-bit number", constant.name);
            push[constant.offset as usize / 4] = self.word(&constant.name, interface, &offsets)?;
        }
        let words: Vec<Word> =
            interface.spilled.iter().map(|name| self.word(name, interface, &offsets)).collect::<Result<_>>()?;

        let binary = launch.shader.binary();
        let kernel = self.store.kernel(ModuleKernel {
            name: launch.kernel_name.clone(),
            words: binary.words.clone(),
            subgroup_size: launch.subgroup_size,
            reflected: binary.reflection.clone().into(),
        });
        Ok(ScheduledLaunch {
            label: launch.label.to_string(),
            nodes: launch.nodes.iter().map(|label| label.name.to_string()).collect(),
            kernel,
            bindings,
            push,
            spilled: (!words.is_empty()).then_some(Spilled { slot: interface.slots.len() as u32, words }),
            first_step: launch.first_step as u32,
            grids: launch.grids.iter().map(|&grid| self.workgroups(launch, grid)).collect(),
            repeat: launch.repeat.map(|count| self.size(count)),
            flops: self.size(launch.flops),
        })
    }

    /// `offsets` has the word for each memory that is bound.
    fn word(&mut self, name: &str, interface: &Interface, offsets: &HashMap<usize, Word>) -> Result<Word> {
        let Some(parameter) = interface.parameters.iter().find(|parameter| parameter.name == name) else {
            let nearest = suggestion(name, interface.parameters.iter().map(|parameter| &parameter.name));
            bail!(Template, "the push constant `{name}` is not the name of a size{nearest}");
        };
        Ok(match parameter.value {
            _ if name == STEP => Word::Step,
            _ if name == WORKING_GROUPS => Word::Groups,
            ParameterValue::Unsigned(value) | ParameterValue::Signed(value) => Word::Size(self.size(value)),
            ParameterValue::Float(value) => Word::Bits(value.to_bits()),
            ParameterValue::Offset(memory) => offsets.get(&memory).copied().unwrap_or(Word::Bits(0)),
        })
    }

    fn workgroups(&mut self, launch: &CompiledLaunch, grid: Grid) -> Workgroups {
        let may_wrap = launch.shader.usage().allows_wrapped_grid();
        match grid {
            Grid::Threads(count) => {
                let threads = launch.shader.workgroup_size().iter().product::<u32>().max(1);
                Workgroups::Line { count: self.size(count.div_ceil(threads)), indices_each: threads, may_wrap }
            }
            Grid::Groups(count) => {
                // Only the wrapped form of a kernel turns spare workgroups away.
                let may_wrap = may_wrap && launch.wraps_grid;
                Workgroups::Line { count: self.size(count), indices_each: 1, may_wrap }
            }
            Grid::Exactly(counts) => Workgroups::Exactly(counts.map(|count| self.size(count))),
        }
    }

    fn windows(&mut self, interface: &Interface, slot: &Slot, first_fault: u32) -> Result<Vec<ScheduledWindow>> {
        let first = &interface.memories[slot.parts[0].0];
        ensure!(
            !interface.is_plain || first.windows.len() == 1,
            Unsupported,
            "`{}` is empty or past the binding limit, which only generated bindings handle",
            first.name
        );
        if slot.parts.iter().all(|&(place, _)| interface.memories[place].storage == Storage::Weight) {
            return self.weight_windows(interface, &slot.parts);
        }
        let mut windows = Vec::new();
        for &(place, window) in &slot.parts {
            let memory = &interface.memories[place];
            let backing = match memory.value {
                None => Backing::Status(first_fault),
                Some(value) => match (self.tensor(value), self.graph.constant_base(value)) {
                    (Some(tensor), _) => Backing::Tensor(tensor),
                    (None, Some(_)) => {
                        windows.extend(self.weight_windows(interface, &[(place, window)])?);
                        continue;
                    }
                    (None, None) => bail!(Internal, "`{}` is neither a tensor nor a constant", memory.name),
                },
            };
            windows.push(self.window(backing, memory.windows[window].clone(), memory.written));
        }
        Ok(windows)
    }

    /// Constants that share a slot become one weight, which is padded to hold all of each window.
    fn weight_windows(&mut self, interface: &Interface, parts: &[(usize, usize)]) -> Result<Vec<ScheduledWindow>> {
        let mut pieces: Vec<(Option<ValueId>, &Tensor, Range<Size>)> = Vec::new();
        for &(place, window) in parts {
            let memory = &interface.memories[place];
            let constant = memory.value.and_then(|value| self.graph.constant_base(value));
            let constant = constant.ok_or_else(|| error!(Invalid, "`{}` is not constant", memory.name))?;
            pieces.push((memory.value, constant, memory.windows[window].clone()));
        }
        let (first, constant, _) = pieces[0];
        let len = constant.rope().len() as u64;
        let is_one_weight =
            pieces.iter().all(|(value, _, bytes)| *value == first && bytes.end <= len.next_multiple_of(16));
        let (bytes, mut ranges) = match is_one_weight {
            true => (constant.rope().clone(), pieces.into_iter().map(|(_, _, bytes)| bytes).collect()),
            false => join(pieces.into_iter().map(|(_, constant, bytes)| (constant.rope(), bytes))),
        };
        if interface.is_plain {
            // The planner knows no weight's length, which an exact binding must have.
            ranges[0].end = ranges[0].start + len;
        }
        let weight = Backing::Weight(self.store.weight(&bytes, &self.graph.memo));
        Ok(ranges.into_iter().map(|bytes| self.window(weight, bytes, false)).collect())
    }

    fn window(&mut self, of: Backing, bytes: Range<Size>, is_written: bool) -> ScheduledWindow {
        ScheduledWindow { of, start: self.size(bytes.start), end: self.size(bytes.end), is_written }
    }
}

/// These windows of constants, one after another, and where each then lies.
fn join<'a>(windows: impl Iterator<Item = (&'a Rope, Range<Size>)>) -> (Rope, Vec<Range<Size>>) {
    static ZEROS: [u8; 2 * ALIGNMENT as usize] = [0; _];
    let (mut pieces, mut ranges, mut start) = (Vec::new(), Vec::new(), 0);
    for (constant, bytes) in windows {
        // A window that depends on a free dimension may lie anywhere in its constant.
        let first = bytes.start.constant().unwrap_or(0) as usize;
        let end = bytes.end.constant().map_or(constant.len().next_multiple_of(32), |end| end as usize);
        let padded = (end - first).next_multiple_of(ALIGNMENT as usize);
        pieces.extend(constant.pieces_between(first, end));
        pieces.push(Bytes::from_static(&ZEROS[..padded - (constant.len().min(end) - first)]));
        ranges.push(bytes.start - first + start..bytes.end - first + start);
        start += padded;
    }
    (Rope::join(pieces), ranges)
}
