//! A reference graph built on its op's example, and the op's arguments that an overlay of it suggests.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{private_results, product::ProductTerm, unify::Overlay};
use crate::{
    Result,
    build::{Args, Builder},
    ir::{Attr, Attrs, Def, Graph, Size, ValueId, ValueType, row_major},
    ops::{AttrKind, ExampleInput, Op, OpGraph, Ops},
};

/// The most lists of inputs that one overlay suggests.
const MAX_SUGGESTIONS: usize = 16;

pub(super) struct PatternOutline<'a> {
    pub op: &'a Arc<Op>,
    reference: &'a OpGraph,
    pub graph: Graph,
    pub private: HashSet<ValueId>,
    /// The output that is computed last.
    pub root: usize,
    /// The unlikely number that each float attribute was given, by which it is known in the graph.
    pub markers: Vec<(String, f64)>,
    inputs: Vec<Option<ValueId>>,
    attrs: Attrs,
}

impl<'a> PatternOutline<'a> {
    pub fn new(op: &'a Arc<Op>, reference: &'a OpGraph, fixed: &Attrs, ops: &Ops) -> Result<PatternOutline<'a>> {
        let example = op.example()?.ok_or_else(|| op.error("`match` needs an `example`"))?;
        let attrs = op.complete_attrs(example.attrs.into_iter().chain(fixed.clone()).collect())?;
        let floats = op.attrs.iter().filter(|(_, decl)| decl.kind == AttrKind::Float && decl.one_of.is_empty());
        let free = floats.map(|(name, _)| name).filter(|name| attrs.contains_key(*name) && !fixed.contains_key(*name));
        let markers: Vec<_> = free.zip(45..).map(|(name, k)| (name.clone(), f64::from(2 * k + 1) / 256.0)).collect();

        let mut b = Builder::new(Graph::default(), ops);
        let mut declare = |operand: ExampleInput| match operand {
            ExampleInput::Given(ty) => b.graph.add_value("".into(), ty, Def::Input),
            ExampleInput::Known(tensor) => b.add_constant(tensor),
        };
        let inputs = example.inputs.into_iter().map(|operand| operand.map(&mut declare)).collect();
        let (graph, private) = Default::default();
        let mut outline = PatternOutline { op, reference, graph, private, root: 0, markers, inputs, attrs };
        let args = outline.args(outline.inputs.clone(), outline.markers.iter().cloned());
        let outputs = outline.build(&mut b, &args)?;

        let last = (0..outputs.len()).max_by_key(|&output| b.base(outputs[output]));
        outline.root =
            last.filter(|_| outputs.iter().all(|&output| b.producer(output).is_some())).ok_or_else(|| {
                op.origin
                    .file
                    .error(op.origin.file.line_at(reference.offset), "a graph to `match` must compute each output")
            })?;
        b.graph.outputs = outputs.iter().map(|&output| (String::new(), output)).collect();
        b.graph.prune();
        (outline.private, outline.graph) = (private_results(&b.graph), b.graph);
        Ok(outline)
    }

    pub fn args(&self, inputs: Vec<Option<ValueId>>, bound: impl Iterator<Item = (String, f64)>) -> Args {
        let attrs = self.attrs.clone().into_iter().chain(bound.map(|(name, value)| (name, Attr::Float(value))));
        let outputs = self.graph.outputs.len();
        Args::new(self.op, inputs, attrs.collect(), outputs)
    }

    /// The outputs of the reference graph for `args`.
    pub fn build(&self, b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
        b.op_graph(self.reference, args)
    }

    /// Lists of inputs for the op, made in the model's graph from what `overlay` found, and shaped like the example's.
    pub fn suggest_inputs(&self, b: &mut Builder, overlay: &Overlay) -> Vec<Vec<Option<ValueId>>> {
        let mut lists = vec![Vec::new()];
        for &input in &self.inputs {
            let mut choices: Vec<Option<ValueId>> = match input.map(|id| (id, &self.graph[id].def)) {
                None => vec![None],
                Some((_, Def::Constant(tensor))) => vec![Some(b.add_constant(tensor.clone()))],
                Some((id, _)) => (overlay.uses.iter().filter(|(ours, _)| ours.access.base == id))
                    .filter_map(|(ours, theirs)| recover(b, self.graph.fixed_shape(id), ours, theirs).map(Some))
                    .collect(),
            };
            choices.sort();
            choices.dedup();
            let longer = lists.iter().flat_map(|list| choices.iter().map(|&choice| [&list[..], &[choice]].concat()));
            lists = longer.take(MAX_SUGGESTIONS).collect();
        }
        lists.retain(|list| self.resembles_example(b, list));
        lists
    }

    /// A graph broadcasts and takes any type, and a kernel may not. So sizes and types that are equal in the example
    /// must be equal here, and a kernel meets other types only if its entry lists `types`.
    fn resembles_example(&self, graph: &Graph, inputs: &[Option<ValueId>]) -> bool {
        let (mut sizes, mut types) = (HashMap::default(), HashMap::default());
        let mut resembles = |ours: &ValueType, theirs: &ValueType| {
            (ours.dtype() == theirs.dtype() || self.op.types.is_some() || self.op.is_elementwise())
                && *types.entry(ours.dtype()).or_insert(theirs.dtype()) == theirs.dtype()
                && ours
                    .example()
                    .shape()
                    .iter()
                    .zip(theirs.dims())
                    .all(|(&k, &size)| sizes.entry(k).or_insert(size).is(size))
        };
        let mut pairs = self.inputs.iter().flatten().zip(inputs.iter().flatten());
        pairs.all(|(&ours, &theirs)| resembles(&self.graph[ours].ty, &graph[theirs].ty))
    }
}

/// `ours` is an input of `shape`, transposed and broadcast. Undoes the same on `theirs`.
fn recover(b: &mut Builder, shape: &[usize], ours: &ProductTerm, theirs: &ProductTerm) -> Option<ValueId> {
    // Leading axes merge, or are added, until the ranks agree.
    let mut aligned = [&vec![Size::ONE; ours.shape.len()][..], &theirs.shape].concat();
    let merged: Size = aligned.drain(..theirs.shape.len()).product();
    if let Some(first) = aligned.first_mut() {
        *first *= merged;
    }
    let (our_strides, their_strides) = (ours.access.view.strides(&ours.shape)?, row_major(&aligned));
    let place = |(&size, stride): (&usize, Size)| {
        let axis = (0..aligned.len()).find(|&axis| ours.shape[axis] == size && our_strides[axis] == stride);
        if size == 1 { Some((Size::ONE, Size::ZERO)) } else { axis.map(|axis| (aligned[axis], their_strides[axis])) }
    };
    let (sizes, strides): (Vec<_>, Vec<_>) = shape.iter().zip(row_major(shape)).map(place).collect::<Option<_>>()?;
    let operand = b.view(theirs.access.base, &theirs.access.view, &theirs.shape).ok()?;
    let input = b.strided(operand, &sizes, &strides, 0).ok()?;
    (b.base(input) == theirs.access.base).then_some(input)
}
