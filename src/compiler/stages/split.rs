//! Makes steps of a graph in which some nodes wait for a run.
//!
//! One stage computes what all those nodes read, the nodes that are control flow become steps, and another stage does
//! the rest. What the host works out from constants and shapes is worked out again by each stage that needs it, so it
//! stays known there.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::{
    StageGraph,
    cover::MAX_SIGNED_INTEGERS,
    scan,
    subgraphs::{branch, repeat},
};
use crate::{
    Result,
    build::{Blocked, Wait},
    model::{Declared, Half, ModelNode, NamedCount, Subgraph, attrs},
    module::{
        Awaited, AwaitedInputs,
        steps::{Block, Step},
    },
};

/// A graph, and the names in it that steps before the present one provide.
pub(super) struct Splitter<'a> {
    pub graph: &'a Subgraph,
    pub given: HashSet<&'a str>,
    pub awaited: &'a AwaitedInputs,
}

/// A graph that is ready to be split.
struct PreparedGraph<'a> {
    /// With the nodes that cut counted results and that arrange a Scan's sequences.
    graph: Subgraph,
    awaited: AwaitedInputs,
    /// What the first stage must compute.
    needed_first: Vec<String>,
    /// What follows from the awaited values by shape arithmetic.
    derived: HashSet<String>,
    /// The position of each node that becomes a step.
    control: Vec<(usize, &'a Wait)>,
}

impl StageGraph {
    /// The steps that do what this stage does.
    pub fn split(&self, blocked: &Blocked) -> Result<Block<StageGraph>> {
        // Some waits end with no new stage. Those come first, so that all the other nodes can share the next split.
        let halved = Vec::from_iter(self.graph.nodes.iter().flat_map(|node| self.halves(node, blocked)));
        if halved.len() > self.graph.nodes.len() {
            return Ok(block_of(&Subgraph { nodes: halved, ..self.graph.clone() }, &self.awaited));
        }
        let awaited = self.with_awaited_inputs(blocked);
        if awaited.len() > self.awaited.len() || blocked.nodes.values().any(|wait| matches!(wait, Wait::Callee(_))) {
            return Ok(block_of(&with_callees_inlined(&self.graph, blocked), &awaited));
        }

        let PreparedGraph { graph, awaited, needed_first, derived, control } = self.prepare(blocked)?;
        let (first_nodes, _) = graph.needed(needed_first.iter().map(String::as_str), |_| false);
        let (at_start, mut later) = (Splitter::new(&graph, &awaited), Splitter::new(&graph, &awaited));
        let is_handed_on = |name: &&str| !blocked.known.contains(*name) && !derived.contains(*name);
        later.given.extend(first_nodes.iter().flat_map(|node| node.results()).filter(is_handed_on));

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

    /// `node` itself, or its halves if its shape follows from anything but the few integers that a stage can be given.
    fn halves(&self, node: &ModelNode, blocked: &Blocked) -> Vec<ModelNode> {
        let result = node.results().next().unwrap_or_default();
        let Some(measurable) = blocked.measurable.get(result) else { return vec![node.clone()] };
        let roots = IndexSet::<String>::from_iter(self.roots(&measurable.operands, blocked, &mut HashSet::new()));
        let integers: Option<usize> = roots.iter().map(|name| blocked.short_integers.get(name)).sum();
        if integers.is_some_and(|count| (1..=MAX_SIGNED_INTEGERS).contains(&count)) {
            return vec![node.clone()];
        }
        let (name, sizes) = (node.label().name.to_string(), format!("shape({result})"));
        let half = |half: fn(Vec<usize>) -> Half| ModelNode {
            name: name.clone(),
            half: Some(half(measurable.axes.clone())),
            ..node.clone()
        };
        let (mut measures, mut computes) = (half(Half::Measures), half(Half::Computes));
        measures.outputs = vec![sizes.clone()];
        computes.inputs.push(sizes);
        vec![measures, computes]
    }

    /// What it awaits already, and those of its own inputs whose values are waited for.
    fn with_awaited_inputs(&self, blocked: &Blocked) -> AwaitedInputs {
        let mut awaited = self.awaited.clone();
        for node in &self.graph.nodes {
            if let Some(Wait::Operands(names)) = blocked.wait_of(node) {
                let roots = self.roots(names, blocked, &mut HashSet::new());
                let inputs = roots.into_iter().filter(|name| self.graph.inputs.iter().any(|input| input.name == *name));
                awaited.extend(inputs.map(|name| (name, awaited_by(node))));
            }
        }
        awaited
    }

    /// The fewest integers that `names` follow from. Reading those keeps what is known of the rest: that a shape ends in
    /// -1, or that a slice's end is 3 past its start. The names on the way join `derived`.
    fn roots(&self, names: &[String], blocked: &Blocked, derived: &mut HashSet<String>) -> Vec<String> {
        let (mut roots, mut pending) = (Vec::new(), Vec::from_iter(names.iter().map(String::as_str)));
        let is_known = |name: &str| blocked.known.contains(name) || self.graph.constants.iter().any(|it| it.0 == name);
        let length = |name: &str| blocked.short_integers.get(name).copied();
        while let Some(name) = pending.pop() {
            let producer = self.graph.nodes.iter().find(|node| node.results().eq([name]));
            let reads = producer.map(ModelNode::reads).unwrap_or_default();
            let unknown = IndexSet::<&str>::from_iter(reads.into_iter().filter(|name| !is_known(name)));
            let total: Option<usize> = unknown.iter().map(|name| length(name)).sum();
            let is_new = |name: &&str| !self.awaited.contains_key(*name);
            let is_simpler = total.is_some_and(|total| total > 0 && length(name).is_none_or(|own| total <= own));
            if !is_simpler || !unknown.iter().all(is_new) {
                roots.push(name.to_owned());
            } else if derived.insert(name.to_owned()) {
                pending.extend(unknown);
            }
        }
        roots
    }

    fn prepare<'a>(&self, blocked: &'a Blocked) -> Result<PreparedGraph<'a>> {
        let (mut nodes, mut needed_first, mut control) = (Vec::new(), Vec::new(), Vec::new());
        let (mut awaited, mut derived) = (self.awaited.clone(), HashSet::new());
        for node in &self.graph.nodes {
            let (mut node, mut after) = (node.clone(), Vec::new());
            match blocked.wait_of(&node) {
                None | Some(Wait::Callee(_)) => {}
                // Its other operands come first too, as it may turn out to wait for them next.
                Some(Wait::Operands(names)) => {
                    let roots = self.roots(names, blocked, &mut derived);
                    awaited.extend(roots.into_iter().map(|name| (name, awaited_by(&node))));
                    let computed = node.reads().into_iter().filter(|name| !blocked.known.contains(*name));
                    needed_first.extend(computed.map(str::to_owned));
                }
                Some(Wait::Counts(axes)) => {
                    after = cut_after(&mut node, axes, &mut awaited);
                    needed_first.extend(node.results().map(str::to_owned));
                }
                Some(wait @ (Wait::If | Wait::Loop | Wait::Scan)) => {
                    if matches!(wait, Wait::Scan) {
                        let arranged = scan::along_first_axes(&mut node, &mut nodes);
                        after = arranged.map_err(|error| error.within(node.label()))?;
                    }
                    // Even what is known, since that may come from the shape of something that is not.
                    needed_first.extend(node.reads().into_iter().map(str::to_owned));
                    control.push((nodes.len(), wait));
                }
            }
            nodes.push(node);
            nodes.extend(after);
        }
        let gains = awaited.len() > self.awaited.len() || !control.is_empty();
        ensure!(gains, Internal, "a stage waits for what it has already");
        // A step takes its operands as they are.
        let operands = HashSet::<&str>::from_iter(control.iter().flat_map(|&(position, _)| nodes[position].reads()));
        derived.retain(|name| !operands.contains(name.as_str()));
        let graph = Subgraph { nodes, ..self.graph.clone() };
        Ok(PreparedGraph { graph, awaited, needed_first, derived, control })
    }
}

fn awaited_by(node: &ModelNode) -> Awaited {
    Awaited { node: node.label().to_string(), counts: None }
}

/// The block that has all of `graph` as its one stage.
pub(super) fn block_of(graph: &Subgraph, awaited: &AwaitedInputs) -> Block<StageGraph> {
    let outputs = Vec::from_iter(graph.outputs.iter().map(|output| output.name.clone()));
    Block { steps: Vec::from_iter(Splitter::new(graph, awaited).call(&outputs)), outputs }
}

impl<'a> Splitter<'a> {
    pub fn new(graph: &'a Subgraph, awaited: &'a AwaitedInputs) -> Self {
        Splitter { graph, given: graph.inputs.iter().map(|input| input.name.as_str()).collect(), awaited }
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
    pub fn call(&self, names: &[String]) -> Option<Step<StageGraph>> {
        let names: IndexSet<&str> =
            names.iter().map(String::as_str).filter(|name| !self.given.contains(name)).collect();
        let declared = |name: &&str| {
            let stated = self.graph.outputs.iter().find(|output| output.name == *name);
            stated.cloned().unwrap_or_else(|| Declared::named(name))
        };
        let outputs = Vec::from_iter(names.iter().map(declared));
        let graph = Subgraph { outputs, ..self.part(&Vec::from_iter(names)) };
        (!graph.outputs.is_empty()).then(|| Step::StageCall(StageGraph::call(graph, self.awaited)))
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

/// Makes `node` give its counted outputs whole and with their counts, which join `awaited`. Returns the nodes that cut them.
fn cut_after(node: &mut ModelNode, axes: &[Option<usize>], awaited: &mut AwaitedInputs) -> Vec<ModelNode> {
    node.name = node.label().name.to_string();
    node.counts.resize(node.outputs.len(), None);
    let (by_node, mut cuts) = (awaited_by(node), Vec::new());
    for ((output, count), &axis) in node.outputs.iter_mut().zip(&mut node.counts).zip(axes) {
        let Some(axis) = axis.filter(|_| count.is_none()) else { continue };
        let (whole, name) = (format!("{output}#whole"), format!("{output}#count"));
        let cut = ModelNode::new("ks.Cut", vec![whole.clone(), name.clone()], output);
        cuts.push(ModelNode { name: node.name.clone(), attrs: attrs! { axis: axis }, ..cut });
        awaited.insert(name.clone(), Awaited { counts: Some((whole.clone(), axis)), ..by_node.clone() });
        (*output, *count) = (whole, Some(NamedCount { name, axis: Some(axis) }));
    }
    cuts
}
