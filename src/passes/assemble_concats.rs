//! Makes a view of a concat whose parts are computed one from another, as in a dense block or across a U-Net's skip.
//!
//! Each part is copied to its columns as soon as it exists, and its other readers find it there. That leaves the copy
//! as its only reader, which `fuse` then drops. A concat of parts that lie side by side already needs no copy at all.

use foldhash::{HashMap, HashSet};

use super::{PassContext, rewrite::Rewriter};
use crate::{
    Result,
    build::Builder,
    ir::{Access, Def, Graph, Operation, Size, ValueId, View},
    ops::Primitive,
    target::Limits,
};

/// Rows must start as the matmuls want them, or those would copy them again.
const ROW_ALIGNMENT: usize = 8;
/// Bounds the work for a concat of concats, which an unrolled loop nests as deep as it has turns.
const MOST_PARTS: usize = 256;

/// Rows of `width` neighbouring elements, that lie `pitch` apart in `base`.
#[derive(Clone, Copy)]
struct Block {
    base: ValueId,
    offset: Size,
    pitch: Size,
    width: Size,
}

struct Placer<'a> {
    graph: &'a mut Graph,
    limits: &'a Limits,
    /// For each result that depends on the graph's inputs, its operation's place. The others are computed at load.
    places: HashMap<ValueId, usize>,
    /// The columns that each part goes to.
    homes: HashMap<ValueId, Access>,
    /// The elements that stand for each concat.
    views: HashMap<ValueId, Access>,
}

pub(super) fn assemble_concats(mut graph: Graph, context: &PassContext) -> Result<Graph> {
    let concats = graph.operations.iter().filter(|operation| operation.op.computes(Primitive::Concat));
    let results = Vec::from_iter(concats.map(|concat| concat.outputs[0]));
    if results.is_empty() || !context.ops.find("Copy")?.computes(Primitive::Copy) {
        return Ok(graph);
    }
    let mut placer = Placer::new(&mut graph, &context.target.limits);
    // The last concat of a dense block has all the parts of those before it.
    results.into_iter().rev().for_each(|result| placer.place(result));
    let Placer { homes, views, .. } = placer;
    if views.is_empty() {
        return Ok(graph);
    }

    let (mut rewriter, operations) = Rewriter::new(Builder::for_pass(graph, context.ops));
    for operation in operations {
        let result = operation.outputs[0];
        if let Some(elements) = views.get(&result) {
            rewriter.builder.label = operation.label.clone();
            stand_in(&mut rewriter, result, elements)?;
        } else {
            let kept = rewriter.updated(&operation)?;
            rewriter.builder.keep(kept);
        }
        for &part in &operation.outputs {
            let Some(columns) = homes.get(&part) else { continue };
            let computed = rewriter.current(part)?;
            let at_home = stand_in(&mut rewriter, part, columns)?;
            rewriter.builder.keep(Operation::copy(context.ops, operation.label.clone(), computed, at_home)?);
        }
    }
    rewriter.finish()
}

/// Lets a view of `elements` stand for `value` from here on.
fn stand_in(rewriter: &mut Rewriter, value: ValueId, elements: &Access) -> Result<ValueId> {
    let (base, shape) = (rewriter.current(elements.base)?, rewriter.builder.dims(value).to_vec());
    let view = rewriter.builder.view(base, &elements.view, &shape)?;
    rewriter.replaced.insert(value, view);
    Ok(view)
}

impl<'a> Placer<'a> {
    fn new(graph: &'a mut Graph, limits: &'a Limits) -> Self {
        let mut places = HashMap::default();
        for (place, operation) in graph.operations.iter().enumerate() {
            let varies = |base: ValueId| matches!(graph[base].def, Def::Input) || places.contains_key(&base);
            if operation.given_inputs().any(|input| varies(graph.base(input))) {
                places.extend(operation.outputs.iter().map(|&output| (output, place)));
            }
        }
        Placer { graph, limits, places, homes: HashMap::default(), views: HashMap::default() }
    }

    /// Finds a view for the result of a concat, if it can have one.
    fn place(&mut self, result: ValueId) {
        let &[rows, pitch] = self.graph.dims(result) else { return };
        let Some(blocks) = self.blocks(result, rows) else { return };
        if let [only] = blocks[..] {
            self.views.insert(result, only.access(rows));
        } else if self.can_assemble(result, rows, &blocks) {
            let (name, ty) = (self.graph[result].name.clone(), self.graph[result].ty.clone());
            let (base, mut offset) = (self.graph.add_value(name, ty, Def::Assembled), Size::ZERO);
            for Block { base: part, width, .. } in blocks {
                self.homes.insert(part, Block { base, offset, pitch, width }.access(rows));
                offset += width;
            }
            self.views.insert(result, self.graph.access(base));
        }
    }

    /// Where the parts of `result` will lie, with those of any concat among them. Neighbours make one block.
    fn blocks(&self, result: ValueId, rows: Size) -> Option<Vec<Block>> {
        let (graph, mut blocks, mut pending) = (&*self.graph, Vec::<Block>::new(), vec![result]);
        for _ in 0..MOST_PARTS {
            let Some(part) = pending.pop() else { return Some(blocks) };
            if graph[part].ty.is_empty() || graph.dtype(part) != graph.dtype(result) {
                return None;
            }
            if let Some(concat) = graph.producer(part).filter(|producer| producer.op.computes(Primitive::Concat))
                && graph.is_whole(part)
                && matches!(graph.dims(graph.base(part)), [height, _] if height.is(rows))
            {
                pending.extend(concat.inputs.iter().rev().flatten());
                continue;
            }
            let block = self.block(part)?;
            match blocks.last_mut() {
                Some(last) if last.is_just_before(&block) => last.width += block.width,
                _ => blocks.push(block),
            }
        }
        None
    }

    fn block(&self, part: ValueId) -> Option<Block> {
        let Access { mut base, mut view } = self.graph.access(part);
        if let Some(columns) = self.homes.get(&base) {
            (base, view) = (columns.base, view.through(&columns.view)?);
        }
        let shape = self.graph.dims(part);
        let (&[_, width], &[pitch, step]) = (shape, &view.strides(shape)?[..]) else { return None };
        step.is(1).then_some(Block { base, offset: view.offset(), pitch, width })
    }

    /// Writers of one tensor run one after another. That adds no barrier if each has to wait for the last anyway.
    fn can_assemble(&self, result: ValueId, rows: Size, blocks: &[Block]) -> bool {
        let as_part = |block: &Block| {
            let is_whole = block.access(rows).view.is_whole(self.graph.numel(block.base));
            let is_aligned = block.width.exact_div(ROW_ALIGNMENT).is_some();
            self.places.get(&block.base).filter(|_| is_whole && is_aligned).map(|&place| (place, block.base))
        };
        let Some(mut parts) = blocks.iter().map(as_part).collect::<Option<Vec<_>>>() else { return false };
        parts.sort();
        self.limits.can_interleave(self.graph[result].ty.example().byte_len())
            && parts.windows(2).all(|pair| self.waits_for(pair[1].1, pair[0].1))
    }

    /// Whether a kernel lies on a way from `earlier` to `later`. Elementwise work alone would fuse into the concat.
    fn waits_for(&self, later: ValueId, earlier: ValueId) -> bool {
        let (mut dependent, mut waiting) = (HashSet::from_iter([earlier]), HashSet::default());
        for operation in &self.graph.operations[self.places[&earlier] + 1..=self.places[&later]] {
            let reads = |values: &HashSet<_>| operation.given_inputs().any(|id| values.contains(&self.graph.base(id)));
            if reads(&dependent) {
                dependent.extend(&operation.outputs);
                if reads(&waiting) || !operation.op.is_elementwise() {
                    waiting.extend(&operation.outputs);
                }
            }
        }
        waiting.contains(&later)
    }
}

impl Block {
    fn is_just_before(&self, next: &Block) -> bool {
        self.base == next.base && self.pitch.is(next.pitch) && (self.offset + self.width).is(next.offset)
    }

    fn access(&self, rows: Size) -> Access {
        Access { base: self.base, view: View::new(&[rows, self.width], &[self.pitch, Size::ONE], self.offset) }
    }
}
