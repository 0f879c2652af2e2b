//! Compiles each launch's shader, and writes the launches as a schedule for the planner.

mod overflow;
mod owners;
mod schedule;
mod store;

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexSet;
use rayon::prelude::*;

use self::{overflow::Overflows, owners::Owners};
pub(crate) use self::{
    schedule::{Scheduled, schedule},
    store::Store,
};
use crate::{
    Result, Shader,
    ir::{Graph, Label, Size, ValueId},
    launch::{Grid, Launch},
    module::Fault,
    shader::{Formula, Shaders, Storage},
    size::blame,
};

/// Shaders are compiled this many at a time, so that the first mistake is both found soon and always the same.
const BATCH: usize = 256;

pub(crate) struct CompiledLaunch {
    pub label: Label,
    /// The model's nodes that it computes, in whole or in part.
    pub nodes: Vec<Label>,
    pub kernel_name: String,
    pub shader: Shader,
    /// The name of the value in each of the shader's memories.
    pub tensors: Vec<Option<Arc<str>>>,
    pub subgroup_size: Option<u32>,
    /// Which iteration of its pass the first grid is.
    pub first_step: usize,
    pub grids: Vec<Grid>,
    /// How many times its one grid is dispatched, if that depends on a symbol.
    pub repeat: Option<Size>,
    pub wraps_grid: bool,
    /// Those of the whole operation, which count for the first iteration.
    pub flops: Size,
    pub zeroed: Vec<ValueId>,
    /// What each of its status words means.
    pub faults: Vec<Fault>,
    /// Whether it depends on weights alone, and so runs once, at load.
    pub runs_at_load: bool,
}

struct LaunchCompiler<'a> {
    graph: &'a Graph,
    shaders: &'a Shaders,
    owners: Owners,
    precomputed: HashSet<ValueId>,
    overflows: Overflows<'a>,
}

pub(crate) fn lower(graph: &Graph, launches: &[Launch], shaders: &Shaders) -> Result<Vec<CompiledLaunch>> {
    let owners = Owners::new(graph, launches.iter().flat_map(|launch| &launch.writes).map(|it| it.destination.base));
    let (precomputed, overflows) = (precomputed(graph, launches, &owners), Overflows::new(graph, launches));
    let (lowering, mut compiled) = (LaunchCompiler { graph, shaders, owners, precomputed, overflows }, Vec::new());
    for batch in launches.chunks(BATCH) {
        let lowered: Vec<Result<CompiledLaunch>> = batch.par_iter().map(|launch| lowering.compile(launch)).collect();
        for (launch, lowered) in batch.iter().zip(lowered) {
            compiled.push(lowered.map_err(|error| error.within(launch.label()))?);
        }
    }
    Ok(compiled)
}

/// The values that depend on weights alone, that one dispatch computes, and that none updates.
fn precomputed(graph: &Graph, launches: &[Launch], owners: &Owners) -> HashSet<ValueId> {
    let mut values = HashSet::default();
    for launch in launches.iter().filter(|launch| launch.may_run_at_load && !launch.is_symbolic()) {
        let is_updated = launch.writes.iter().any(|write| owners.is_shared(write.destination.base));
        if !is_updated && launch.sources().all(|source| graph.is_constant(source.base) || values.contains(&source.base))
        {
            values.extend(launch.writes.iter().map(|write| write.destination.base));
        }
    }
    values
}

impl LaunchCompiler<'_> {
    fn compile(&self, launch: &Launch) -> Result<CompiledLaunch> {
        let (op, label) = (&launch.operation.op, launch.label());
        blame(label);
        let node = launch.node(self.graph, |value| self.storage(value));
        let own_fault = op.fault().map(|fault| Fault::new(format!("{label}: {fault}")));
        let zeroed = launch.writes.iter().filter(|write| write.is_zeroed);
        let shader = self.shaders.compile(node, &launch.template, &serde_json::Value::Null)?;
        let values = shader.interface.memories.iter().map(|memory| memory.value);
        Ok(CompiledLaunch {
            label: label.clone(),
            nodes: self.nodes(launch),
            kernel_name: format!("{}/{}", op.name, launch.choice),
            tensors: values.map(|value| Some(self.graph[value?].name.clone())).collect(),
            shader,
            subgroup_size: launch.subgroup_size,
            first_step: launch.first_step,
            grids: launch.grids.clone(),
            repeat: launch.repeat,
            wraps_grid: launch.wraps_grid,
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
        } else if self.owners.is_carried(value) {
            Storage::Carried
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
