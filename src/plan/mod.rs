//! Turns a schedule and the values of its sizes into a function: orders dispatches, places tensors, and derives
//! descriptor sets and barriers.
//!
//! Reusing memory makes hazards, and each barrier costs microseconds. So dispatches are first sorted into as few
//! barrier intervals as their dependencies allow, and memory is then reused only across intervals, where it is free.
//!
//! A fixed function is planned when it is generated, and a variant of a free one whenever it meets a new shape.

mod barriers;
mod bind;
mod carried;
mod grid;
mod memory;
mod occupancy;
mod order;
mod phase;
mod refit;
#[cfg(all(test, feature = "compiler"))]
mod tests;
mod variant;

use std::collections::HashMap;

use bytes::Bytes;

use self::phase::PhaseKind;
#[cfg(feature = "compiler")]
pub(crate) use self::variant::examples;
pub(crate) use self::{
    order::Task,
    variant::{VariantPlanner, at_example, verify, verify_variants},
};
use crate::{
    Result,
    module::{Descriptor, Function, PoolTotals, Region, Schedule, SizeValues},
    target::Limits,
};

/// How tensors are laid out, for kernels that run alone and for tests of the planner.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    /// No two tensors share bytes.
    pub no_reuse: bool,
    /// Unused bytes on each side of each tensor, in multiples of [`ALIGNMENT`](crate::module::ALIGNMENT).
    pub guard_blocks: u64,
    /// An input or an output of at least this many bytes is [`lendable`](Function::lendable).
    pub least_lendable_bytes: Option<u64>,
}

/// Where the parameters go that do not fit the push constants.
pub(crate) enum Spill<'a> {
    /// Into a weight, which this adds to the module and numbers.
    ToWeights(&'a mut dyn FnMut(Bytes) -> u32),
    /// Into the phase's own memory, by commands at its start. A new shape then needs no memory of its own.
    ByCommands,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub function: Function,
    /// The task behind each dispatch, in the order of the setup's commands and then of the run's.
    pub tasks: Vec<Task>,
    /// Where each of the schedule's tensors lies, with any room that it has to grow.
    pub places: Vec<Option<Region>>,
    /// The most bytes that are live in any barrier interval of a run: no placing could take less scratch.
    pub most_live: u64,
}

/// Plans both phases of `schedule`, whose indices must be in range.
pub(crate) fn plan(
    schedule: &Schedule,
    values: &SizeValues,
    limits: &Limits,
    layout: Layout,
    spill: Spill,
) -> Result<Plan> {
    let (setup, run) = order::order(schedule);
    let mut planner = Planner { layout, spill, ..Planner::new(schedule, values, limits) };
    planner.add_phase(PhaseKind::Setup, &setup)?;
    planner.add_phase(PhaseKind::Run, &run)?;
    Ok(planner.finish())
}

struct Planner<'a, 's> {
    schedule: &'a Schedule,
    values: &'a SizeValues,
    limits: &'a Limits,
    layout: Layout,
    spill: Spill<'s>,
    /// The sizes of scratch buffers that are there already. The tensors spread over them, and descriptors cover all the
    /// room that each thus gets, so that larger sizes can be [refitted](refit) too.
    ample_scratch: &'a [u64],
    plan: Plan,
    sets: HashMap<Vec<Descriptor>, u32>,
}

impl<'a> Planner<'a, '_> {
    fn new(schedule: &'a Schedule, values: &'a SizeValues, limits: &'a Limits) -> Self {
        let plan = Plan { places: vec![None; schedule.tensors.len()], ..Plan::default() };
        let (layout, spill) = (Layout::default(), Spill::ByCommands);
        Planner { schedule, values, limits, layout, spill, ample_scratch: &[], plan, sets: HashMap::new() }
    }

    fn set_number(&mut self, set: Vec<Descriptor>) -> u32 {
        let sets = &mut self.plan.function.sets;
        *self.sets.entry(set).or_insert_with_key(|set| {
            sets.push(set.clone());
            sets.len() as u32 - 1
        })
    }

    fn finish(mut self) -> Plan {
        let sets = &self.plan.function.sets;
        let count = |uniform: bool| sets.iter().flatten().filter(|binding| binding.uniform == uniform).count() as u32;
        self.plan.function.pool =
            PoolTotals { sets: sets.len() as u32, storage_buffers: count(false), uniform_buffers: count(true) };
        self.plan
    }
}
