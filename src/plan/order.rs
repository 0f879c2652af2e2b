//! All of a plan that no size affects: the order of the dispatches, and how long each tensor lives.

use std::ops::RangeInclusive;

use crate::module::{Phase, Schedule, TensorId};

/// One dispatch: a launch of its phase, and one of that launch's grids.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Task {
    pub launch: usize,
    pub grid: usize,
}

/// A phase's tasks, sorted into the fewest barrier intervals: as many as the longest chain of dependencies.
pub(super) struct PhaseOrder {
    pub tasks: Vec<Task>,
    /// The tensors that the phase places, and the intervals in which each is live.
    pub lifetimes: Vec<(TensorId, RangeInclusive<usize>)>,
    /// The interval of the copies out. That of the copies in is 0.
    pub end: usize,
}

/// The orders of the setup and of a run.
pub(super) fn order(schedule: &Schedule) -> (PhaseOrder, PhaseOrder) {
    let count = schedule.tensors.len();
    let mut is_output = vec![false; count];
    let outputs = schedule.outputs.iter().filter_map(|output| output.source?.0.tensor());
    for tensor in outputs.chain(schedule.generator.map(|[_, next]| next)) {
        is_output[tensor.index()] = true;
    }
    let mut outlives_setup = is_output.clone();
    for (tensor, _) in schedule.run.launches.iter().flat_map(|launch| launch.tensors()) {
        outlives_setup[tensor.index()] = true;
    }

    let setup = PhaseOrder::new(&schedule.setup, &[], &outlives_setup);
    let inputs = schedule.inputs.iter().filter_map(|input| input.tensor);
    let uploads = Vec::from_iter(inputs.chain(schedule.generator.map(|[state, _]| state)));
    let mut run = PhaseOrder::new(&schedule.run, &uploads, &is_output);
    run.lifetimes.retain(|(tensor, _)| setup.lifetimes.binary_search_by_key(tensor, |&(placed, _)| placed).is_err());
    (setup, run)
}

impl PhaseOrder {
    /// `is_kept` says of each tensor whether it must outlive the phase's dispatches.
    fn new(phase: &Phase, uploads: &[TensorId], is_kept: &[bool]) -> PhaseOrder {
        let mut tasks = intervals(phase, is_kept.len());
        tasks.sort_by_key(|&(_, interval)| interval);
        let end = tasks.last().map_or(0, |&(_, interval)| interval) + 1;

        let mut live: Vec<Option<(usize, usize)>> = vec![None; is_kept.len()];
        for &(task, interval) in &tasks {
            for (tensor, _) in phase.launches[task.launch].tensors() {
                live[tensor.index()].get_or_insert((interval, interval)).1 = interval;
            }
        }
        // Uploads and zeroing all come first, under one barrier.
        for tensor in uploads.iter().chain(&phase.zeroed) {
            let span = &mut live[tensor.index()];
            if is_kept[tensor.index()] || span.is_some() {
                span.get_or_insert_default().0 = 0;
            }
        }

        let mut lifetimes = Vec::new();
        for (index, span) in live.into_iter().enumerate() {
            if let Some((first, last)) = span {
                lifetimes.push((TensorId(index as u32), first..=if is_kept[index] { end } else { last }));
            }
        }
        PhaseOrder { tasks: tasks.into_iter().map(|(task, _)| task).collect(), lifetimes, end }
    }
}

/// Each task with its interval, from 1. A task runs as late as it can, so that its result is live for the least time.
fn intervals(phase: &Phase, tensor_count: usize) -> Vec<(Task, usize)> {
    // For each tensor, the greatest height of a later task that reads it, and of one that writes it.
    let mut later = vec![[0; 2]; tensor_count];
    let mut heights = Vec::new();
    for (number, launch) in phase.launches.iter().enumerate().rev() {
        for grid in (0..launch.grids.len()).rev() {
            let below = |(tensor, is_written): (TensorId, bool)| -> usize {
                let [readers, writers]: [usize; 2] = later[tensor.index()];
                if is_written { readers.max(writers) } else { writers }
            };
            let height = 1 + launch.tensors().map(below).max().unwrap_or(0);
            for (tensor, is_written) in launch.tensors() {
                let highest = &mut later[tensor.index()][usize::from(is_written)];
                *highest = (*highest).max(height);
            }
            heights.push((Task { launch: number, grid }, height));
        }
    }
    let count = heights.iter().map(|&(_, height)| height).max().unwrap_or(0);
    heights.into_iter().rev().map(|(task, height)| (task, count + 1 - height)).collect()
}
