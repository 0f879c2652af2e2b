//! Makes steps of If and Loop, and blocks of their subgraphs.

use indexmap::IndexSet;

use super::{
    StageGraph,
    outline::TensorOutline,
    split::{Splitter, block_of},
};
use crate::{
    Result, TensorType,
    model::{Attr, Declared, ModelNode, Subgraph},
    module::steps::{Block, Carried, Condition, If, Loop, Step, Trips},
};

pub(super) fn branch(around: &Splitter, node: &ModelNode) -> Result<Step<StageGraph>> {
    let mut captured = IndexSet::new();
    let mut block = |name: &str| {
        let graph = subgraph(around, node, name)?;
        ensure!(graph.inputs.is_empty(), Invalid, "its `{name}` has inputs");
        check_outputs(node, graph.outputs.len())?;
        let (block, own) = closed(around, &graph);
        captured.extend(own);
        Ok(block)
    };
    let (then, otherwise) = (block("then_branch")?, block("else_branch")?);
    let condition = operand(node, 0).ok_or_else(|| error!(Invalid, "it has no condition"))?;
    let (captured, outputs) = (Vec::from_iter(captured), node.outputs.clone());
    Ok(Step::If(If { node: node.label().to_string(), condition, then, otherwise, captured, outputs }))
}

pub(super) fn repeat(around: &Splitter, node: &ModelNode) -> Result<Step<StageGraph>> {
    let (body, initial) = (subgraph(around, node, "body")?, node.inputs.get(2..).unwrap_or_default());
    let ([counter, condition, carried @ ..], Some(stacked)) = (&body.inputs[..], body.outputs.get(1 + initial.len()..))
    else {
        bail!(Invalid, "its body has too few inputs or outputs");
    };
    ensure!(
        carried.len() == initial.len(),
        Invalid,
        "its body carries {} values, not {}",
        carried.len(),
        initial.len()
    );
    check_outputs(node, body.outputs.len() - 1)?;
    let (block, captured) = closed(around, &body);
    Ok(Step::Loop(Loop {
        node: node.label().to_string(),
        trips: operand(node, 0).map_or(Trips::Unlimited, Trips::Count),
        counter: counter.name.clone(),
        condition: Some(Condition { name: condition.name.clone(), initial: operand(node, 1) }),
        carried: carried_values(carried, initial),
        stacked: stacked.iter().map(stated_type).collect(),
        body: block,
        captured,
        outputs: node.outputs.clone(),
    }))
}

/// A subgraph as a block, and the names that this reads from around it. The constants that it reads from there, and
/// what the host works out from them, are taken into it.
pub(super) fn closed(around: &Splitter, graph: &Subgraph) -> (Block<StageGraph>, Vec<String>) {
    let mut whole = around.part(&graph.captured());
    let captured = Vec::from_iter(whole.inputs.iter().map(|input| input.name.clone()));
    let mut awaited = around.awaited.clone();
    awaited.retain(|name, _| captured.contains(name));
    whole.inputs.extend(graph.inputs.iter().cloned());
    whole.constants.extend(graph.constants.iter().cloned());
    whole.nodes.extend(graph.nodes.iter().cloned());
    whole.outputs = graph.outputs.iter().map(|output| Declared::named(&output.name)).collect();
    (block_of(&whole, &awaited), captured)
}

/// With no name of its own that would hide one from around it.
pub(super) fn subgraph(around: &Splitter, node: &ModelNode, name: &str) -> Result<Subgraph> {
    match node.attrs.get(name) {
        Some(Attr::Graph(graph)) => Ok(graph.apart_from(around.graph)),
        _ => bail!(Invalid, "the attribute `{name}` is missing"),
    }
}

fn operand(node: &ModelNode, position: usize) -> Option<String> {
    node.inputs.get(position).filter(|name| !name.is_empty()).cloned()
}

pub(super) fn check_outputs(node: &ModelNode, given: usize) -> Result<()> {
    let wanted = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    ensure!(wanted <= given, Invalid, "it has {wanted} outputs, and its subgraph gives {given}");
    Ok(())
}

pub(super) fn carried_values(inputs: &[Declared], initial: &[String]) -> Vec<Carried> {
    let pairs = inputs.iter().zip(initial);
    pairs.map(|(input, initial)| Carried { name: input.name.clone(), initial: initial.clone() }).collect()
}

pub(super) fn stated_type(output: &Declared) -> Option<TensorType> {
    TensorOutline { dtype: output.dtype?, axes: output.shape.clone()? }.least_type()
}
