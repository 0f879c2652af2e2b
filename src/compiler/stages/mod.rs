//! Models whose shapes or control flow depend on their data, as stages and the steps that call them.
//!
//! No list says which nodes need a split. Building a stage fails with what each such node [waits for](crate::build::Blocked),
//! and the stage is then [`split`]. A session does that as it runs; for a module it is all done [`ahead`].

mod ahead;
mod cover;
mod forms;
mod narrow;
mod outline;
mod results;
mod scan;
mod split;
mod subgraphs;

pub(super) use ahead::staged_functions;

use crate::{
    Model,
    build::Bindings,
    model::{Declared, Subgraph},
    module::{AwaitedInputs, steps::StageCall},
};

/// A straight-line part of a model.
#[derive(Clone)]
pub(crate) struct StageGraph {
    /// Only the names of its inputs count.
    graph: Subgraph,
    pub awaited: AwaitedInputs,
}

impl StageGraph {
    /// All of `model`, with the inputs that `bindings` fix as constants, and with the outputs that they choose.
    pub fn whole(model: &Model, bindings: &Bindings) -> StageGraph {
        let mut graph = model.graph.clone();
        graph.inputs.retain(|input| !bindings.constants.contains_key(&input.name));
        graph.constants.extend(bindings.constants.clone());
        if !bindings.outputs.is_empty() {
            graph.outputs = bindings.outputs.iter().map(|name| Declared::named(name)).collect();
        }
        StageGraph { graph, awaited: AwaitedInputs::new() }
    }

    /// A call of `graph`, which knows the values of those of `awaited` that are its inputs.
    fn call(graph: Subgraph, awaited: &AwaitedInputs) -> StageCall<StageGraph> {
        let names = |ports: &[Declared]| Vec::from_iter(ports.iter().map(|port| port.name.clone()));
        let (inputs, outputs) = (names(&graph.inputs), names(&graph.outputs));
        let awaited = inputs.iter().filter_map(|name| Some((name.clone(), awaited.get(name)?.clone()))).collect();
        StageCall { stage: StageGraph { graph, awaited }, inputs, outputs }
    }
}
