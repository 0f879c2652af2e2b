//! Cuts a stage that depends on many sizes from data.
//!
//! Each such size may be 0, small or large, and every combination needs a variant. A detector has a size for each class,
//! but works on one class at a time until it concatenates them. Stages of a size or two each then need few variants in all.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    StageGraph,
    ahead::AheadCompiler,
    cover::{Arrival, usual_arrival},
    split::Splitter,
};
use crate::{
    Result,
    build::known_results,
    compiler::Tracer,
    ir::Size,
    model::{DeclaredDim, ModelNode, Subgraph},
    module::steps::{StageCall, Step},
};

/// The most sizes from data in a stage that can be cut.
const MAX_SIZES: usize = 2;

/// For each tensor, the sizes from data that it depends on.
type Dependence<'a> = HashMap<String, BTreeSet<&'a str>>;

impl AheadCompiler<'_, '_> {
    /// A call of the nodes that depend on no more sizes than the first does, and a call of the rest. `choices` has the
    /// arrivals of each input.
    pub fn narrowed(
        &self,
        call: &StageCall<StageGraph>,
        choices: &[Vec<Arrival>],
    ) -> Result<Option<Vec<Step<StageGraph>>>> {
        let (model, free) = self.model(&call.stage, &usual_arrival(choices))?;
        let names = free.dims.iter().map(|dim| dim.name.as_str());
        let from_data = Vec::from_iter(names.filter(|&name| self.sizes.is_after(0, &DeclaredDim::Named(name.into()))));
        if from_data.len() <= MAX_SIZES {
            return Ok(None);
        }
        let mut dependence = Dependence::new();
        for (input, own) in call.inputs.iter().zip(choices) {
            let axes = Vec::from_iter(own.iter().take(1).flat_map(|arrival| arrival.shapes.values().flatten()));
            let is_axis = |name: &&str| axes.contains(&&DeclaredDim::Named((*name).into()));
            dependence.insert(input.clone(), from_data.iter().copied().filter(is_axis).collect());
        }
        let graph = with_binary_concats(&call.stage.graph, &mut dependence);

        // What follows from shapes must be worked out again where it is needed. Any sizes that fit show what that is.
        let (options, bindings) = (&self.options, &self.options.only_function());
        let tracer = Tracer { model: &model, options, bindings, free: &free, ..*self.tracer };
        let known_at = |value: usize| {
            let sizes = free.dims.iter().map(|dim| Size::from(value.clamp(*dim.range.start(), *dim.range.end())));
            known_results(&model, &tracer.bindings_at(&Vec::from_iter(sizes))?, &tracer.compiler.ops)
        };
        let Ok(known) = known_at(2).or_else(|_| known_at(1)) else { return Ok(None) };
        Ok(cut(&graph, call, &known, &dependence))
    }
}

fn cut(
    graph: &Subgraph,
    call: &StageCall<StageGraph>,
    known: &HashSet<String>,
    dependence: &Dependence,
) -> Option<Vec<Step<StageGraph>>> {
    let computed =
        Vec::from_iter(graph.nodes.iter().flat_map(ModelNode::results).filter(|&name| !known.contains(name)));
    let fewest = &dependence[*computed.first()?];
    let (at_start, mut later) = (Splitter::new(graph, &call.stage.awaited), Splitter::new(graph, &call.stage.awaited));
    let (first, rest): (Vec<&str>, Vec<&str>) = computed.iter().partition(|&&name| dependence[name].is_subset(fewest));
    later.given.extend(first);
    let rest_call = later.call(&call.outputs).filter(|_| !rest.is_empty())?;
    let outputs = call.outputs.iter().filter(|name| later.given.contains(name.as_str()));
    let first_call = at_start.call(&Vec::from_iter(rest_call.reads().into_iter().chain(outputs).cloned()))?;
    Some(vec![first_call, rest_call])
}

/// `graph` with each Concat of many sizes as a chain that takes one part at a time. Completes `dependence` for it.
fn with_binary_concats(graph: &Subgraph, dependence: &mut Dependence) -> Subgraph {
    let mut nodes = Vec::new();
    for node in &graph.nodes {
        let is_wide = node.op == "Concat" && sizes_read(node, dependence).len() > MAX_SIZES;
        for link in if is_wide { chain(node) } else { vec![node.clone()] } {
            let sizes = sizes_read(&link, dependence);
            dependence.extend(link.results().map(|name| (name.to_owned(), sizes.clone())));
            nodes.push(link);
        }
    }
    Subgraph { nodes, ..graph.clone() }
}

fn sizes_read<'a>(node: &ModelNode, dependence: &Dependence<'a>) -> BTreeSet<&'a str> {
    node.reads().into_iter().filter_map(|name| dependence.get(name)).flatten().copied().collect()
}

fn chain(concat: &ModelNode) -> Vec<ModelNode> {
    let ([first, middle @ .., last], [result]) = (&concat.inputs[..], &concat.outputs[..]) else {
        return vec![concat.clone()];
    };
    let link = |parts: [&String; 2], output: &String| ModelNode {
        name: concat.label().name.to_string(),
        inputs: parts.map(String::clone).into(),
        outputs: vec![output.clone()],
        ..concat.clone()
    };
    let (mut links, mut so_far) = (Vec::new(), first.clone());
    for (position, part) in middle.iter().enumerate() {
        let longer = format!("{result}#parts{position}");
        links.push(link([&so_far, part], &longer));
        so_far = longer;
    }
    links.push(link([&so_far, last], result));
    links
}
