//! Cuts a stage that depends on many sizes into stages that depend on few.
//!
//! Each free size may be 0, 1 or more, and most combinations need a variant. A detector has a count for each class, but
//! works on one class at a time until it concatenates them. The cuts are those that leave the least to compile.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{StageGraph, ahead::AheadCompiler, cover::Arrival, split::Splitter};
use crate::{
    Result,
    build::{Bindings, survey},
    ir::Size,
    model::{DeclaredDim, ModelNode, Subgraph},
    module::{
        Symbol,
        steps::{StageCall, Step},
    },
    size::Trace,
};

/// A Concat of more sizes becomes a chain.
const FEW_SIZES: usize = 2;
/// Each size multiplies the variants by about this: for 0, for 1, and for its magnitudes.
const VARIANTS_PER_SIZE: f64 = 8.0;
/// In nodes: what a variant costs beside its own, and what one more submit in each run is worth.
const VARIANT_COST: f64 = 50.0;
const STAGE_COST: f64 = 2000.0;
/// The sizes at which shapes are looked for.
const EXAMPLES: [usize; 3] = [32, 2, 1];

/// An axis that is not constant.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct FreeAxis {
    text: String,
    symbols: Vec<usize>,
    is_symbol: bool,
}

/// A stage's tensors, at some sizes.
struct Shapes {
    axes: HashMap<String, Vec<FreeAxis>>,
    /// Each stage works these out again, from the shapes of others.
    known: HashSet<String>,
}

impl AheadCompiler<'_, '_> {
    /// The calls that take the place of `call`, if any would be better.
    pub fn narrowed(&self, call: &StageCall<StageGraph>, arrival: &Arrival) -> Result<Option<Vec<Step<StageGraph>>>> {
        let (_, free) = self.model(&call.stage, arrival)?;
        let is_from_data = |name: &String| self.sizes.is_after(0, &DeclaredDim::Named(name.clone()));
        if !free.dims.iter().any(|dim| is_from_data(&dim.name)) {
            return Ok(None);
        }
        let mut stage = call.stage.clone();
        let Some(mut shapes) = self.shapes(&stage, arrival)? else { return Ok(None) };
        let is_wide = |node: &ModelNode| node.op == "Concat" && shapes.count_sizes(node.reads()) > FEW_SIZES;
        if stage.graph.nodes.iter().any(is_wide) {
            let links = |node: &ModelNode| if is_wide(node) { chain(node) } else { vec![node.clone()] };
            stage.graph.nodes = stage.graph.nodes.iter().flat_map(links).collect();
            let Some(with_links) = self.shapes(&stage, arrival)? else { return Ok(None) };
            shapes = with_links;
        }
        let declared = stage.declared(&arrival.forms)?;
        let is_computed = |node: &&ModelNode| node.results().any(|name| !shapes.known.contains(name));
        let computed = Vec::from_iter(stage.graph.nodes.iter().filter(is_computed));
        let starts = cheapest_starts(&computed, &shapes.sources(&declared), &shapes);
        Ok((starts.len() > 1).then(|| calls(&stage, &computed, &starts, &call.outputs)))
    }

    /// `None` if the stage cannot be built at any of the [`EXAMPLES`].
    fn shapes(&self, stage: &StageGraph, arrival: &Arrival) -> Result<Option<Shapes>> {
        let (model, free) = self.model(stage, arrival)?;
        let names = Vec::from_iter(model.graph.definitions().map(|(name, _)| name));
        for example in EXAMPLES {
            let (trace, mut symbols) = (Trace::begin(), Vec::new());
            for dim in &free.dims {
                let max = *dim.range.end().max(&1) as i64;
                symbols.push(
                    trace.symbol(Symbol { name: dim.name.clone(), min: 1, max, example: max.min(example as i64) }, 1),
                );
            }
            let bindings = Bindings { free_shapes: free.shapes(&symbols)?, ..self.options.only_function() };
            let Ok(found) = survey(&model, &bindings, &names, &self.tracer.compiler.ops) else { continue };
            if names.iter().zip(&found.types).any(|(&name, ty)| ty.is_none() && !found.known.contains(name)) {
                continue;
            }
            let axis = |size: &Size| FreeAxis {
                text: size.to_string(),
                symbols: size.symbols(),
                is_symbol: symbols.iter().any(|symbol| symbol.is(*size)),
            };
            let mut axes = HashMap::new();
            for (&name, ty) in names.iter().zip(&found.types) {
                let sizes = ty.iter().flat_map(|ty| ty.dims()).filter(|size| size.is_symbolic());
                axes.insert(name.to_owned(), sizes.map(axis).collect());
            }
            return Ok(Some(Shapes { axes, known: found.known }));
        }
        Ok(None)
    }
}

impl Shapes {
    /// How many free dimensions a stage with these inputs has.
    fn count_sizes(&self, inputs: Vec<&str>) -> usize {
        count_sizes(&inputs.into_iter().filter_map(|name| self.axes.get(name)).flatten().collect())
    }

    /// For each name, the tensors that a stage must be given to have it: itself, unless it is worked out from others.
    fn sources<'g>(&self, graph: &'g Subgraph) -> HashMap<&'g str, BTreeSet<&'g str>> {
        let mut sources =
            HashMap::from_iter(graph.inputs.iter().map(|input| (&*input.name, BTreeSet::from([&*input.name]))));
        for node in &graph.nodes {
            let read: BTreeSet<&str> =
                node.reads().into_iter().filter_map(|name| sources.get(name)).flatten().copied().collect();
            let own = |name: &'g str| if self.known.contains(name) { read.clone() } else { BTreeSet::from([name]) };
            sources.extend(node.results().map(|name| (name, own(name))));
        }
        sources
    }
}

/// An expression of axes that are among these adds no dimension.
fn count_sizes(axes: &BTreeSet<&FreeAxis>) -> usize {
    let symbols = Vec::from_iter(axes.iter().filter(|axis| axis.is_symbol).flat_map(|axis| &axis.symbols));
    axes.iter().filter(|axis| axis.is_symbol || !axis.symbols.iter().all(|symbol| symbols.contains(&symbol))).count()
}

/// The place in `nodes` at which each stage starts.
fn cheapest_starts(nodes: &[&ModelNode], sources: &HashMap<&str, BTreeSet<&str>>, shapes: &Shapes) -> Vec<usize> {
    let places: HashMap<&str, usize> =
        nodes.iter().enumerate().flat_map(|(place, node)| node.results().map(move |name| (name, place))).collect();
    let mut reads = Vec::new();
    for node in nodes {
        let names = node.reads().into_iter().filter_map(|name| sources.get(name)).flatten();
        reads.push(Vec::from_iter(names.map(|&name| (places.get(name).copied(), &shapes.axes[name]))));
    }

    // For the nodes before each place: the least cost, and where the last stage then starts.
    let mut best = vec![(f64::INFINITY, 0); nodes.len() + 1];
    best[0].0 = 0.0;
    for start in 0..nodes.len() {
        let (mut axes, mut variants) = (BTreeSet::new(), 1.0);
        for end in start + 1..=nodes.len() {
            let (count, inputs) = (axes.len(), reads[end - 1].iter().filter(|(place, _)| *place < Some(start)));
            axes.extend(inputs.flat_map(|&(_, axes)| axes));
            if axes.len() > count {
                variants = VARIANTS_PER_SIZE.powi(count_sizes(&axes) as i32);
            }
            let cost = best[start].0 + STAGE_COST + variants * (VARIANT_COST + (end - start) as f64);
            if cost < best[end].0 {
                best[end] = (cost, start);
            }
        }
    }
    let earlier = |&end: &usize| (end > 0).then(|| best[end].1);
    let mut starts = Vec::from_iter(std::iter::successors(earlier(&nodes.len()), earlier));
    starts.reverse();
    starts
}

fn calls(stage: &StageGraph, nodes: &[&ModelNode], starts: &[usize], outputs: &[String]) -> Vec<Step<StageGraph>> {
    let (mut steps, mut needed) = (Vec::new(), outputs.to_vec());
    for &start in starts.iter().rev() {
        let mut splitter = Splitter::new(&stage.graph, &stage.awaited);
        splitter.given.extend(nodes[..start].iter().flat_map(|node| node.results()));
        if let Some(call) = splitter.call(&needed) {
            needed.retain(|name| !call.outputs().contains(name));
            needed.extend(call.reads().into_iter().cloned());
            steps.push(call);
        }
    }
    steps.reverse();
    steps
}

/// Nodes that do what `concat` does, one part at a time.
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
