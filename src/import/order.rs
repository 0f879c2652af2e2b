//! Checks that each name is defined once, and puts nodes in an order that defines it before its use.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use super::node_place;
use crate::{
    Result,
    model::{ModelNode, Subgraph},
    spelling::nearest,
};

/// Each name that a graph defines, with the index of the node that makes it, if one does.
type Definitions<'a> = HashMap<&'a str, Option<usize>>;

/// Whether a graph may read names that it does not define.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nesting {
    Outermost,
    Nested,
}

/// Sorts the nodes, whose own subgraphs are sorted already. Nodes that are in order stay as they are.
pub(super) fn sort(mut graph: Subgraph, scope: Nesting) -> Result<Subgraph> {
    let defined = definitions(&graph)?;
    if scope == Nesting::Outermost {
        check_reads(&graph, &defined)?;
    }
    let makers = |node: &ModelNode| node.reads().into_iter().filter_map(|name| *defined.get(name)?).collect();
    let makers: Vec<Vec<usize>> = graph.nodes.iter().map(makers).collect();
    let order = topological_order(&makers).map_err(|on_cycle| {
        error!(Invalid, "{} depends on its own output; a graph may have no cycle", place(&graph.nodes[on_cycle]))
    })?;
    graph.nodes = order.into_iter().map(|index| std::mem::take(&mut graph.nodes[index])).collect();
    Ok(graph)
}

fn place(node: &ModelNode) -> String {
    node_place(&node.name, &node.op, &node.outputs)
}

fn definitions(graph: &Subgraph) -> Result<Definitions<'_>> {
    let mut defined = Definitions::new();
    for (name, maker) in graph.definitions() {
        if defined.insert(name, maker).is_some() {
            let again = maker.map(|index| format!(", the second time by {}", place(&graph.nodes[index])));
            bail!(Invalid, "{name:?} is defined twice{}; give each tensor its own name", again.unwrap_or_default());
        }
    }
    Ok(defined)
}

fn check_reads(graph: &Subgraph, defined: &Definitions) -> Result<()> {
    let undefined = |name: &str| {
        let hint = nearest(name, graph.definitions().map(|(name, _)| name));
        let hint = hint.map(|near| format!("; did you mean {near:?}?")).unwrap_or_default();
        error!(Invalid, "{name:?} is not an input, a constant or a node's output{hint}")
    };
    for node in &graph.nodes {
        if let Some(name) = node.reads().into_iter().find(|name| !defined.contains_key(name)) {
            return Err(undefined(name).within(place(node)));
        }
    }
    match graph.outputs.iter().find(|output| !defined.contains_key(output.name.as_str())) {
        Some(output) => Err(undefined(&output.name).within("the outputs")),
        None => Ok(()),
    }
}

/// Always takes the earliest node whose `makers` are done. Fails with a node that lies on a cycle.
fn topological_order(makers: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let mut readers = vec![Vec::new(); makers.len()];
    for (reader, makers) in makers.iter().enumerate() {
        makers.iter().for_each(|&maker| readers[maker].push(reader));
    }
    let mut waiting: Vec<usize> = makers.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> = (0..makers.len()).filter(|&node| waiting[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(makers.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &reader in &readers[node] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    let Some(mut stuck) = waiting.iter().position(|&count| count > 0) else { return Ok(order) };
    // A stuck node may only lie downstream of a cycle. Following stuck makers comes round to one that is on it.
    let mut seen = vec![false; makers.len()];
    while !std::mem::replace(&mut seen[stuck], true) {
        stuck = makers[stuck].iter().copied().find(|&maker| waiting[maker] > 0).unwrap_or(stuck);
    }
    Err(stuck)
}
