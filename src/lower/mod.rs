//! Compiles each launch's shader, and makes of it the tasks that the planner orders.

mod overflow;

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexSet;
use rayon::prelude::*;

use self::overflow::Overflows;
use crate::{
    Result, Shader,
    ir::{Graph, Label, ValueId},
    launch::Launch,
    module::Fault,
    shader::{Formula, Shaders, Storage},
    target::Limits,
};

/// Shaders are compiled this many at a time, so that the first mistake is both found soon and always the same.
const BATCH: usize = 256;

/// One dispatch.
pub(crate) struct Task {
    pub launch: Arc<CompiledLaunch>,
    /// Which iteration of its pass it is.
    pub step: usize,
    pub groups: [u32; 3],
    /// How many of those have work, where the grid is wrapped and the kernel must be told.
    pub working_groups: Option<u32>,
}

/// What the iterations of a launch share.
pub(crate) struct CompiledLaunch {
    pub label: Label,
    /// The model's nodes that it computes, in whole or in part.
    pub nodes: Vec<Label>,
    pub kernel_name: String,
    pub shader: Shader,
    pub subgroup_size: Option<u32>,
    /// Those of the whole operation, which count for the first iteration.
    pub flops: u64,
    pub zeroed: Vec<ValueId>,
    /// What each of its status words means.
    pub faults: Vec<Fault>,
    /// Whether it depends on weights alone, and so runs once, at load.
    pub runs_at_load: bool,
}

struct LaunchCompiler<'a> {
    graph: &'a Graph,
    shaders: &'a Shaders,
    limits: &'a Limits,
    precomputed: HashSet<ValueId>,
    overflows: Overflows<'a>,
}

pub(crate) fn lower(graph: &Graph, launches: &[Launch], shaders: &Shaders, limits: &Limits) -> Result<Vec<Task>> {
    let (precomputed, overflows) = (precomputed(graph, launches), Overflows::new(graph, launches));
    let (lowering, mut tasks) = (LaunchCompiler { graph, shaders, limits, precomputed, overflows }, Vec::new());
    for batch in launches.chunks(BATCH) {
        let lowered: Vec<Result<Vec<Task>>> = batch.par_iter().map(|launch| lowering.tasks(launch)).collect();
        for (launch, lowered) in batch.iter().zip(lowered) {
            tasks.extend(lowered.map_err(|error| error.within(launch.label()))?);
        }
    }
    Ok(tasks)
}

/// The values that depend on weights alone, and that one dispatch computes.
fn precomputed(graph: &Graph, launches: &[Launch]) -> HashSet<ValueId> {
    let mut values = HashSet::default();
    for launch in launches.iter().filter(|launch| launch.is_alone) {
        if launch.sources().all(|source| graph.is_constant(source.base) || values.contains(&source.base)) {
            values.extend(launch.writes.iter().map(|write| write.destination.base));
        }
    }
    values
}

impl LaunchCompiler<'_> {
    fn tasks(&self, launch: &Launch) -> Result<Vec<Task>> {
        let (compiled, limits) = (Arc::new(self.compile(launch)?), self.limits.workgroup_count);
        let mut tasks = Vec::new();
        for (step, grid) in (launch.first_step..).zip(&launch.grids) {
            let (groups, is_wrapped) = grid.counts(compiled.shader.workgroup_size(), limits)?;
            ensure!(
                !is_wrapped || compiled.shader.usage().allows_wrapped_grid(),
                Limit,
                "its workgroups are past the target's {}; only a template that uses THREAD_INDEX or GROUP_INDEX, in \
                 place of GLSL's own variables, can have more",
                limits[0]
            );
            tasks.push(Task { launch: compiled.clone(), step, groups, working_groups: grid.working_groups(limits) });
        }
        Ok(tasks)
    }

    fn compile(&self, launch: &Launch) -> Result<CompiledLaunch> {
        let (op, label) = (&launch.operation.op, launch.label());
        let node = launch.node(self.graph, self.limits, |value| self.storage(value));
        let own_fault = op.fault().map(|fault| Fault::new(format!("{label}: {fault}")));
        let zeroed = launch.writes.iter().filter(|write| write.is_zeroed);
        Ok(CompiledLaunch {
            label: label.clone(),
            nodes: self.nodes(launch),
            kernel_name: format!("{}/{}", op.name, launch.choice),
            shader: self.shaders.compile(node, &launch.template, &serde_json::Value::Null)?,
            subgroup_size: launch.subgroup_size,
            flops: launch.flops,
            zeroed: zeroed.map(|write| write.value).collect(),
            faults: own_fault.into_iter().chain(self.overflows.fault(launch)).collect(),
            runs_at_load: launch.writes.iter().any(|write| self.precomputed.contains(&write.destination.base)),
        })
    }

    fn storage(&self, value: ValueId) -> Storage {
        if self.graph.is_constant(value) {
            Storage::Weight
        } else if self.precomputed.contains(&value) {
            Storage::Precomputed
        } else {
            Storage::Scratch
        }
    }

    fn nodes(&self, launch: &Launch) -> Vec<Label> {
        let loads = launch.reads.iter().map(|read| &read.load).flat_map(Formula::operations);
        let epilogues = launch.writes.iter().map(|write| &write.epilogue).flat_map(Formula::operations);
        let operations = loads.chain([&launch.operation]).chain(epilogues);
        let nodes: IndexSet<&Label> = operations.flat_map(|operation| self.graph.nodes_of(&operation.label)).collect();
        nodes.into_iter().cloned().collect()
    }
}
