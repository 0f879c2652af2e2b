//! Makes steps of a graph in which some nodes wait for a run.
//!
//! One stage computes what all those nodes read, the nodes that are control flow become steps, and another stage does
//! the rest. What the host works out from constants and shapes is worked out again by each stage that needs it, so it
//! stays known there.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::{
    program::{Block, Sizes, Step},
    scan,
    stage::Stage,
    subgraphs::{branch, repeat},
};
use crate::{
    Result,
    build::{Blocked, Wait},
    model::{Declared, ModelNode, Subgraph},
};

/// A graph, and the names in it that steps before the present one provide.
pub(super) struct Splitter<'a> {
    pub graph: &'a Subgraph,
    given: HashSet<&'a str>,
    pub sizes: &'a Sizes,
}

/// A graph that is ready to be split.
struct PreparedGraph<'a> {
    /// With the nodes that cut counted results and that arrange a Scan's sequences.
    graph: Subgraph,
    sizes: Sizes,
    /// What the first stage must compute.
    needed_first: Vec<String>,
    /// The position of each node that becomes a step.
    control: Vec<(usize, &'a Wait)>,
}

/// The steps that do what `graph` does. The values of its inputs among `sizes` are known to it.
pub(super) fn split(graph: &Subgraph, sizes: &Sizes, blocked: &Blocked) -> Result<Block<Stage>> {
    // Some waits end with no new stage. Those come first, so that all the other nodes can share the next split.
    let more_sizes = with_awaited_inputs(graph, sizes, blocked);
    if more_sizes.len() > sizes.len() || blocked.nodes.values().any(|wait| matches!(wait, Wait::Callee(_))) {
        return Ok(block_of(&with_callees_inlined(graph, blocked), &more_sizes));
    }

    let PreparedGraph { graph, sizes, needed_first, control } = prepare(graph, sizes, blocked)?;
    let (first_nodes, _) = graph.needed(needed_first.iter().map(String::as_str), |_| false);
    let (at_start, mut later) = (Splitter::new(&graph, &sizes), Splitter::new(&graph, &sizes));
    later
        .given
        .extend(first_nodes.iter().flat_map(|node| node.results()).filter(|name| !blocked.known.contains(*name)));

    let mut steps = Vec::new();
    for &(position, wait) in &control {
        let node = &graph.nodes[position];
        let step = match wait {
            Wait::If => branch(&later, node),
            Wait::Loop => repeat(&later, node),
            _ => scan::step(&later, node),
        };
        steps.push(step.map_err(|error| error.within(node.label()))?);
        later.given.extend(node.results());
    }
    let outputs = Vec::from_iter(graph.outputs.iter().map(|output| output.name.clone()));
    steps.extend(later.call(&outputs));
    let mut block = Block { steps, outputs };
    let crossing = Vec::from_iter(block.reads_from(0).into_iter().cloned());
    block.steps.splice(0..0, at_start.call(&crossing));
    Ok(block)
}

/// `sizes`, and the graph's own inputs whose values are waited for.
fn with_awaited_inputs(graph: &Subgraph, sizes: &Sizes, blocked: &Blocked) -> Sizes {
    let mut sizes = sizes.clone();
    for node in &graph.nodes {
        if let Some(Wait::Operands(names)) = blocked.wait_of(node) {
            let inputs = names.iter().filter(|&name| graph.inputs.iter().any(|input| input.name == *name));
            sizes.extend(inputs.map(|name| (name.clone(), node.label())));
        }
    }
    sizes
}

fn prepare<'a>(graph: &Subgraph, sizes: &Sizes, blocked: &'a Blocked) -> Result<PreparedGraph<'a>> {
    let (mut nodes, mut more_sizes, mut needed_first, mut control) =
        (Vec::new(), sizes.clone(), Vec::new(), Vec::new());
    for node in &graph.nodes {
        let (mut node, mut after) = (node.clone(), Vec::new());
        match blocked.wait_of(&node) {
            None | Some(Wait::Callee(_)) => {}
            // Its other operands come first too, as it may turn out to wait for them next.
            Some(Wait::Operands(names)) => {
                more_sizes.extend(names.iter().map(|name| (name.clone(), node.label())));
                let computed = node.reads().into_iter().filter(|name| !blocked.known.contains(*name));
                needed_first.extend(computed.map(str::to_owned));
            }
            Some(Wait::Counts(are_counted)) => {
                after = cut_after(&mut node, are_counted);
                more_sizes.extend(node.counts.iter().flatten().map(|count| (count.clone(), node.label())));
                needed_first.extend(node.results().map(str::to_owned));
            }
            Some(wait @ (Wait::If | Wait::Loop | Wait::Scan)) => {
                if matches!(wait, Wait::Scan) {
                    after =
                        scan::along_first_axes(&mut node, &mut nodes).map_err(|error| error.within(node.label()))?;
                }
                // Even what is known, since that may come from the shape of something that is not.
                needed_first.extend(node.reads().into_iter().map(str::to_owned));
                control.push((nodes.len(), wait));
            }
        }
        nodes.push(node);
        nodes.extend(after);
    }
    let gains = more_sizes.len() > sizes.len() || !control.is_empty();
    ensure!(gains, Internal, "a stage waits for what it has already");
    Ok(PreparedGraph { graph: Subgraph { nodes, ..graph.clone() }, sizes: more_sizes, needed_first, control })
}

/// The block that has all of `graph` as its one stage.
pub(super) fn block_of(graph: &Subgraph, sizes: &Sizes) -> Block<Stage> {
    let outputs = Vec::from_iter(graph.outputs.iter().map(|output| output.name.clone()));
    Block { steps: Vec::from_iter(Splitter::new(graph, sizes).call(&outputs)), outputs }
}

impl<'a> Splitter<'a> {
    fn new(graph: &'a Subgraph, sizes: &'a Sizes) -> Self {
        Splitter { graph, given: graph.inputs.iter().map(|input| input.name.as_str()).collect(), sizes }
    }

    /// The part of the graph that computes `names` from those that are given, which are its inputs. It has no outputs.
    pub fn part(&self, names: &[&str]) -> Subgraph {
        let (nodes, read) = self.graph.needed(names.iter().copied(), |name| self.given.contains(name));
        let mut inputs = Vec::from_iter(read.iter().copied().filter(|name| self.given.contains(name)));
        inputs.sort_unstable();
        Subgraph {
            inputs: inputs.into_iter().map(Declared::named).collect(),
            constants: self.graph.constants.iter().filter(|(name, _)| read.contains(name.as_str())).cloned().collect(),
            nodes: nodes.into_iter().cloned().collect(),
            outputs: Vec::new(),
        }
    }

    /// The call that computes those of `names` that are not given, if there are any.
    fn call(&self, names: &[String]) -> Option<Step<Stage>> {
        let names: IndexSet<&str> =
            names.iter().map(String::as_str).filter(|name| !self.given.contains(name)).collect();
        let declared = |name: &&str| {
            let stated = self.graph.outputs.iter().find(|output| output.name == *name);
            stated.cloned().unwrap_or_else(|| Declared::named(name))
        };
        let outputs = Vec::from_iter(names.iter().map(declared));
        let graph = Subgraph { outputs, ..self.part(&Vec::from_iter(names)) };
        (!graph.outputs.is_empty()).then(|| Step::StageCall(Stage::call(graph, self.sizes)))
    }
}

fn with_callees_inlined(graph: &Subgraph, blocked: &Blocked) -> Subgraph {
    let mut inlined = graph.clone();
    for node in std::mem::take(&mut inlined.nodes) {
        match blocked.wait_of(&node) {
            Some(Wait::Callee(body)) => {
                inlined.constants.extend(body.constants.iter().cloned());
                inlined.nodes.extend(body.nodes.iter().cloned());
            }
            _ => inlined.nodes.push(node),
        }
    }
    inlined
}

/// Makes `node` give its counted outputs whole and with their counts, and returns the nodes that cut them.
fn cut_after(node: &mut ModelNode, are_counted: &[bool]) -> Vec<ModelNode> {
    node.name = node.label().name.to_string();
    node.counts.resize(node.outputs.len(), None);
    let mut cuts = Vec::new();
    for ((output, count), is_counted) in node.outputs.iter_mut().zip(&mut node.counts).zip(are_counted) {
        if !is_counted || count.is_some() {
            continue;
        }
        let (whole, counted) = (format!("{output}#whole"), format!("{output}#count"));
        let cut = ModelNode::new("ks.Cut", vec![whole.clone(), counted.clone()], output);
        cuts.push(ModelNode { name: node.name.clone(), ..cut });
        (*output, *count) = (whole, Some(counted));
    }
    cuts
}
