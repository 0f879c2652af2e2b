//! Serves smaller sizes from a plan that has passed its check.
//!
//! Its tensors keep their places, and so its descriptors and barriers stay as they were checked. Only grids, parameters and
//! the lengths of copies change, which takes a fraction of the time of planning.

use super::{Plan, Planner, order::PhaseOrder, phase::PhaseMemory};
use crate::{
    module::{Command, Function, Region, Schedule, ScheduledLaunch, SizeValues, Space},
    target::Limits,
};

/// The plan of a run, for some sizes.
pub(super) struct RoomyPlan {
    plan: Plan,
    memory: PhaseMemory,
}

impl RoomyPlan {
    /// `None` if other sizes could need other commands or descriptors, even in the same places.
    pub fn new(plan: Plan, memory: PhaseMemory, schedule: &Schedule, order: &PhaseOrder) -> Option<RoomyPlan> {
        let depends_on_sizes = |launch: &ScheduledLaunch| {
            launch.repeat.is_some()
                || launch.spilled.is_some()
                || launch.bindings.iter().any(|binding| binding.is_exact)
        };
        let Function { inputs, outputs, carried, .. } = &plan.function;
        let has_all_commands =
            plan.tasks.len() == order.tasks.len() && inputs.iter().chain(outputs).all(|port| !port.ty.is_empty());
        let moves_operands = memory.buffer_sizes.len() > memory.first_spare;
        let is_general = has_all_commands && !moves_operands && carried.is_empty();
        (is_general && !schedule.run.launches.iter().any(depends_on_sizes)).then_some(RoomyPlan { plan, memory })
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

        let mut tasks = self.plan.tasks.iter();
        for command in &mut function.commands {
            match command {
                Command::Dispatch(dispatch) => {
                    let (task, set) = (tasks.next()?, &function.sets[dispatch.set as usize]);
                    planner.rebind(dispatch, &schedule.run.launches[task.launch], task.grid, set, &self.memory)?;
                }
                Command::Copy { from, to } => match (from.space, to.space) {
                    (Space::Input(input), _) => shorten([from, to], function.inputs[input as usize].ty.byte_len())?,
                    (_, Space::Output(output)) => {
                        let (backing, start) = schedule.outputs[output as usize].source?;
                        if planner.locate(backing, &self.memory)?.0.offset + values.bytes(start).ok()? != from.offset {
                            return None;
                        }
                        shorten([from, to], function.outputs[output as usize].ty.byte_len())?;
                    }
                    _ => {}
                },
                Command::Zero(_) | Command::Write { .. } | Command::Barrier { .. } | Command::Submit => {}
            }
        }
        Some(function)
    }
}

/// Fails if the ends of a copy would have to grow, or to vanish.
fn shorten(ends: [&mut Region; 2], len: usize) -> Option<()> {
    for end in ends {
        end.len = Some(len as u64).filter(|len| (1..=end.len).contains(len))?;
    }
    Some(())
}
