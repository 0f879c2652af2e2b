//! Serves other sizes from a plan that has passed its check.
//!
//! Its tensors keep their places, and so its descriptors and barriers stay as they were checked. Only grids, parameters and
//! the lengths of transfers change, which takes a fraction of the time of planning.

use super::{Plan, Planner, order::PhaseOrder, phase::PhaseMemory};
use crate::{
    module::{Backing, Command, Function, Port, Region, Schedule, ScheduledLaunch, SizeValues, Space, TensorId},
    target::Limits,
};

/// The plan of a run, for some sizes.
pub(super) struct RoomyPlan {
    plan: Plan,
    memory: PhaseMemory,
}

impl RoomyPlan {
    /// `None` if other sizes could need other commands or descriptors, even in the same places.
    pub fn new(mut plan: Plan, memory: PhaseMemory, schedule: &Schedule, order: &PhaseOrder) -> Option<RoomyPlan> {
        // Only dumps read the notes, which would be a third of what each shape allocates.
        for command in &mut plan.function.commands {
            if let Command::Barrier { hazard, .. } = command {
                hazard.clear();
            }
        }
        let Function { inputs, outputs, carried, .. } = &plan.function;
        let read = inputs.iter().zip(&schedule.inputs).filter(|(_, input)| input.tensor.is_some());
        let has_all_copies = read.map(|(port, _)| port).chain(outputs).all(|port| !port.ty.is_empty());
        let has_all_commands = has_all_copies && plan.tasks.len() == order.tasks.len();
        let moves_operands = memory.buffer_sizes.len() > memory.first_spare;
        let is_general = has_all_commands && !moves_operands && carried.is_empty();
        (is_general && can_be_refitted(schedule)).then_some(RoomyPlan { plan, memory })
    }

    pub fn scratch(&self) -> &[u64] {
        &self.plan.function.scratch
    }

    /// The function for `values`, if they fit.
    pub fn refit(&self, schedule: &Schedule, values: &SizeValues, limits: &Limits) -> Option<Function> {
        for (tensor, place) in schedule.tensors.iter().zip(&self.plan.places) {
            if place.is_some_and(|place| !values.bytes(tensor.bytes).is_ok_and(|bytes| bytes <= place.len)) {
                return None;
            }
        }
        let mut planner = Planner::new(schedule, values, limits);
        planner.plan.places.clone_from(&self.plan.places);
        let mut function = self.plan.function.clone();
        function.inputs =
            schedule.inputs.iter().map(|input| input.port.evaluate(values).ok()).collect::<Option<_>>()?;
        function.outputs =
            schedule.outputs.iter().map(|output| output.port.evaluate(values).ok()).collect::<Option<_>>()?;

        let place = |tensor: TensorId| self.plan.places[tensor.index()];
        let mut zeroed = schedule.run.zeroed.iter().filter_map(|&tensor| Some((tensor, place(tensor)?)));
        let mut tasks = self.plan.tasks.iter();
        for command in &mut function.commands {
            match command {
                Command::Dispatch(dispatch) => {
                    let (task, set) = (tasks.next()?, &function.sets[dispatch.set as usize]);
                    planner.rebind(dispatch, &schedule.run.launches[task.launch], task.grid, set, &self.memory)?;
                }
                Command::Copy { from, to } => match (from.space, to.space) {
                    (Space::Input(input), _) => {
                        let room = place(schedule.inputs[input as usize].tensor?)?;
                        *to = part(room, 0, &function.inputs[input as usize])?;
                        from.len = to.len;
                    }
                    (_, Space::Output(output)) => {
                        let (backing, start) = schedule.outputs[output as usize].source?;
                        // Only the checker knows where a weight ends, so no more is read there than it has seen.
                        let room = match backing {
                            Backing::Weight(_) => Region { offset: 0, len: from.offset + from.len, ..*from },
                            _ => planner.locate(backing, &self.memory)?.0,
                        };
                        *from = part(room, values.bytes(start).ok()?, &function.outputs[output as usize])?;
                        to.len = from.len;
                    }
                    _ => {}
                },
                // The status words come last, and are the same for all sizes.
                Command::Zero(region) => {
                    if let Some((tensor, place)) = zeroed.next() {
                        *region = planner.zeroed_part(tensor, place).ok()?;
                    }
                }
                Command::Write { .. } | Command::Barrier { .. } | Command::Submit => {}
            }
        }
        Some(function)
    }
}

/// Whether its commands and descriptors can be the same for many sizes.
pub(super) fn can_be_refitted(schedule: &Schedule) -> bool {
    let depends_on_sizes = |launch: &ScheduledLaunch| {
        launch.repeat.is_some() || launch.spilled.is_some() || launch.bindings.iter().any(|binding| binding.is_exact)
    };
    !schedule.run.launches.iter().any(depends_on_sizes)
}

/// The bytes of `port`, from `start` in `room`. Fails if they are past that, or if their copy would vanish.
fn part(room: Region, start: u64, port: &Port) -> Option<Region> {
    let part = Region { offset: room.offset + start, len: port.ty.byte_len() as u64, ..room };
    (part.len > 0 && room.contains(part)).then_some(part)
}
