//! Orders dispatches, places tensors, and derives descriptor sets and barriers.
//!
//! Reusing memory makes hazards, and each barrier costs microseconds. So dispatches are first sorted into as few
//! barrier intervals as their dependencies allow, and memory is then reused only across intervals, where it is free.

mod barriers;
mod bind;
mod memory;
mod occupancy;
mod order;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use barriers::{Recorder, Stage, Touch};
use bind::Bound;
pub(crate) use store::Store;

use crate::{
    Result, Target,
    ir::{Graph, ValueId},
    lower::Task,
    module::{ALIGNMENT, Command, Descriptor, Dispatch, Function, Generator, ModuleKernel, Port, Region, Space},
    shader::Interface,
};

impl Task {
    /// The values that it binds, and whether it writes each.
    fn values(&self) -> impl Iterator<Item = (ValueId, bool)> + '_ {
        let Interface { slots, memories, .. } = &self.launch.shader.interface;
        let bound = slots.iter().flat_map(|slot| &slot.parts).map(|&(memory, _)| &memories[memory]);
        bound.filter_map(|memory| Some((memory.value?, memory.written)))
    }
}

/// How tensors are laid out, for tests of kernels and of the planner.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    /// No two tensors share bytes.
    pub no_reuse: bool,
    /// Unused bytes on each side of each tensor, in multiples of [`ALIGNMENT`].
    pub guard_blocks: u64,
}

pub(crate) struct Plan {
    pub function: Function,
    /// The task behind each dispatch, in the order of the commands.
    pub order: Vec<usize>,
    /// Where each tensor lies.
    pub places: BTreeMap<ValueId, Region>,
    /// The most bytes that are live in any barrier interval of a run: no placing could take less scratch.
    pub most_live: u64,
}

struct Planner<'a> {
    graph: &'a Graph,
    target: &'a Target,
    store: &'a mut Store,
    layout: Layout,
    function: Function,
    most_live: u64,
    order: Vec<usize>,
    places: BTreeMap<ValueId, Region>,
    sets: HashMap<Vec<Descriptor>, u32>,
    is_setup: bool,
    /// The number of this phase's first buffer that holds no tensor, and is there for [`bind::Moved`] operands.
    first_spare: usize,
}

pub(crate) fn plan(graph: &Graph, tasks: &[Task], target: &Target, layout: Layout, store: &mut Store) -> Result<Plan> {
    let port = |name: &str, id: ValueId| {
        (name != Generator::NAME).then(|| Port { name: name.to_owned(), ty: graph[id].ty.clone() })
    };
    let function = Function {
        inputs: graph.inputs.iter().filter_map(|&id| port(&graph[id].name, id)).collect(),
        outputs: graph.outputs.iter().filter_map(|(name, id)| port(name, *id)).collect(),
        ..Function::default()
    };
    let (order, places, sets) = Default::default();
    let mut planner = Planner {
        graph,
        most_live: 0,
        target,
        store,
        layout,
        function,
        order,
        places,
        sets,
        is_setup: true,
        first_spare: 0,
    };
    let outputs = graph.outputs.iter().map(|&(_, id)| graph.base(id));
    let read_by_runs =
        tasks.iter().filter(|task| !task.launch.runs_at_load).flat_map(Task::values).map(|(value, _)| value);
    planner.function.setup = planner.phase(tasks, true, &outputs.clone().chain(read_by_runs).collect())?;
    planner.function.commands = planner.phase(tasks, false, &outputs.collect())?;

    let Planner { mut function, order, places, most_live, .. } = planner;
    let bindings =
        |uniform: bool| function.sets.iter().flatten().filter(|binding| binding.uniform == uniform).count() as u32;
    (function.pool.storage_buffers, function.pool.uniform_buffers) = (bindings(false), bindings(true));
    function.pool.sets = function.sets.len() as u32;
    Ok(Plan { function, order, places, most_live })
}

/// Where a graph's input or output lies: in `space`, unless it is the generator's state.
fn port_space(name: &str, space: Space) -> Space {
    if name == Generator::NAME { Space::Generator } else { space }
}

impl Planner<'_> {
    /// The commands of the setup, or of a run. The values in `kept` must outlive them.
    fn phase(&mut self, all: &[Task], is_setup: bool, kept: &HashSet<ValueId>) -> Result<Vec<Command>> {
        let (numbers, tasks): (Vec<usize>, Vec<&Task>) =
            all.iter().enumerate().filter(|(_, task)| task.launch.runs_at_load == is_setup).unzip();
        self.is_setup = is_setup;
        let intervals = order::intervals(&tasks);
        let (reported, status_offsets) = self.list_faults(&tasks);
        let status = self.place_tensors(&tasks, &intervals, kept, reported.len)?;

        let mut recorder = Recorder::default();
        for (position, &id) in self.graph.inputs.iter().enumerate().filter(|_| !is_setup) {
            if let Some(&place) = self.places.get(&id) {
                let space = port_space(&self.graph[id].name, Space::Input(position as u32));
                let from = Region { space, offset: 0, ..place };
                recorder.copy(from, place, &self.graph[id].name);
            }
        }
        let zeroed: BTreeMap<ValueId, Region> = tasks
            .iter()
            .flat_map(|task| &task.launch.zeroed)
            .filter_map(|id| Some((*id, *self.places.get(id)?)))
            .collect();
        let zeroed = zeroed.into_iter().map(|(id, region)| (region, self.graph[id].name.clone()));
        for (region, tensor) in zeroed.chain(status.map(|region| (region, "status".into()))) {
            let region = Region { len: region.len.next_multiple_of(4), ..region };
            recorder.record(Stage::Transfer, &[Touch { region, writes: true, tensor }], Command::Zero(region));
        }

        let mut by_interval: Vec<usize> = (0..tasks.len()).collect();
        by_interval.sort_by_key(|&index| intervals[index]);
        for index in by_interval {
            let task = tasks[index];
            let words = status.map(|status| Region { offset: status.offset + status_offsets[index], ..status });
            if task.groups.contains(&0) {
                continue;
            }
            let Bound { set, push, touches, moved } =
                self.bind(task, words).map_err(|error| error.within(&task.launch.label))?;
            let dispatch = self.dispatch(task, set, push, &touches);
            moved.iter().for_each(|operand| operand.fetch(&mut recorder));
            recorder.record(Stage::Compute, &touches, Command::Dispatch(dispatch));
            moved.iter().for_each(|operand| operand.put_back(&mut recorder));
            self.order.push(numbers[index]);
        }

        let mut for_host = Vec::from_iter(status.map(|status| recorder.copy(status, reported, "status")));
        for (position, (name, id)) in
            self.graph.outputs.iter().enumerate().filter(|(_, (_, id))| !is_setup && self.graph.len(*id) > 0)
        {
            let (access, ty) = (self.graph.access(*id), &self.graph[*id].ty);
            let whole = self.place_of(access.base).ok_or_else(|| error!(Template, "nothing writes {name:?}"))?;
            let (offset, len) =
                (whole.offset + (access.view.offset() * ty.dtype().size()) as u64, ty.byte_len() as u64);
            let to = Region { space: port_space(name, Space::Output(position as u32)), offset: 0, len };
            for_host.push(recorder.copy(Region { offset, len, ..whole }, to, &self.graph[access.base].name));
        }
        recorder.order_before(Stage::Host, &for_host);
        Ok(recorder.commands)
    }

    /// Adds the tasks' faults to the function. Returns where the host finds their words, and the offset of each task's
    /// first word there. Only the iterations of one pass share words, since sharing one takes a barrier.
    fn list_faults(&mut self, tasks: &[&Task]) -> (Region, Vec<u64>) {
        let start = self.function.status_len();
        let (mut offsets, mut offset) = (Vec::new(), 0);
        for task in tasks {
            if task.step == 0 {
                offset = self.function.status_len() - start;
                self.function.faults.extend_from_slice(&task.launch.faults);
            }
            offsets.push(offset);
        }
        (Region { space: Space::Status, offset: start, len: self.function.status_len() - start }, offsets)
    }

    /// Gives a place to each value that the phase writes or uploads, and returns that of its status words.
    fn place_tensors(
        &mut self,
        tasks: &[&Task],
        intervals: &[usize],
        kept: &HashSet<ValueId>,
        status_bytes: u64,
    ) -> Result<Option<Region>> {
        let end = intervals.iter().max().unwrap_or(&0) + 1;
        let mut live: BTreeMap<ValueId, (usize, usize)> = BTreeMap::new();
        for (task, &interval) in tasks.iter().zip(intervals) {
            for (value, _) in
                task.values().filter(|(value, _)| !self.graph.is_constant(*value) && !self.places.contains_key(value))
            {
                let (first, last) = live.entry(value).or_insert((interval, interval));
                (*first, *last) = (interval.min(*first), interval.max(*last));
            }
        }
        // Uploads and zeroing all come first, under one barrier.
        let uploads = self.graph.inputs.iter().filter(|id| !self.is_setup && self.graph.len(**id) > 0);
        for &value in uploads.chain(tasks.iter().flat_map(|task| &task.launch.zeroed)) {
            if kept.contains(&value) || live.contains_key(&value) {
                live.entry(value).or_default().0 = 0;
            }
        }
        let guard = self.layout.guard_blocks * ALIGNMENT;
        let request = |(value, &(first, last)): (&ValueId, &(usize, usize))| memory::Request {
            bytes: self.graph[*value].ty.byte_len() as u64 + 2 * guard,
            live: if self.layout.no_reuse { 0..=end } else { first..=if kept.contains(value) { end } else { last } },
        };
        let status = (status_bytes > 0).then_some(memory::Request { bytes: status_bytes, live: 0..=end });
        let requests: Vec<_> = live.iter().map(request).chain(status).collect();
        let (places, sizes) = memory::place(&requests, self.target.limits.allocation_bytes)?;

        self.most_live = memory::most_live(&requests, end);
        self.first_spare = sizes.len();
        let (buffers, space) = self.buffers();
        *buffers = sizes;
        for (&value, &(buffer, offset)) in live.keys().zip(&places) {
            let len = self.graph[value].ty.byte_len() as u64;
            self.places.insert(value, Region { space: space(buffer), offset: offset + guard, len });
        }
        Ok(places.get(live.len()).map(|&(buffer, offset)| Region { space: space(buffer), offset, len: status_bytes }))
    }

    /// Where a value that has memory of its own lies.
    fn place_of(&mut self, value: ValueId) -> Option<Region> {
        let Some(tensor) = self.graph.constant_base(value) else { return self.places.get(&value).copied() };
        let space = Space::Weight(self.store.weight(tensor.shared_bytes(), &self.graph.memo));
        Some(Region { space, offset: 0, len: tensor.bytes().len() as u64 })
    }

    /// The sizes of the buffers that this phase writes, and their space.
    fn buffers(&mut self) -> (&mut Vec<u64>, fn(u32) -> Space) {
        match self.is_setup {
            true => (&mut self.function.state, Space::State),
            false => (&mut self.function.scratch, Space::Scratch),
        }
    }

    fn dispatch(&mut self, task: &Task, set: Vec<Descriptor>, push: Vec<u32>, touches: &[Touch]) -> Dispatch {
        let set = *self.sets.entry(set).or_insert_with_key(|set| {
            self.function.sets.push(set.clone());
            self.function.sets.len() as u32 - 1
        });
        let (name, words) = (task.launch.kernel_name.clone(), task.launch.shader.binary().words.clone());
        let reflected = task.launch.shader.binary().reflection.clone().into();
        let kernel =
            self.store.kernel(ModuleKernel { name, words, subgroup_size: task.launch.subgroup_size, reflected });
        let bytes = touches.iter().map(|touch| touch.region.len).sum();
        let nodes = task.launch.nodes.iter().map(|label| label.name.to_string()).collect();
        let flops = if task.step == 0 { task.launch.flops } else { 0 };
        Dispatch { nodes, kernel, set, push, groups: task.groups, flops, bytes }
    }
}
