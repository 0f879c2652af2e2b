//! Merges copies and concats that only rearrange the rows of one tensor into one gather.
//!
//! A roll along two axes and then a cut into windows is three such moves, since no view can wrap around.

use std::sync::Arc;

use foldhash::HashMap;

use super::{PassContext, rewrite::Rewriter};
use crate::{
    Result, Tensor,
    build::Builder,
    ir::{Access, Graph, Operation, ValueId, View, attrs},
    ops::Primitive,
};

/// Shorter rows would cost a gather nearly as much in indices as in data.
const LEAST_ROW_BYTES: usize = 32;
/// The host works out an index for each row.
const MOST_ROWS: usize = 1 << 20;

/// What the moves that end in one value amount to.
#[derive(Clone, Copy)]
struct Chain {
    source: ValueId,
    /// They keep together each aligned run of this many elements.
    row: usize,
    moves: usize,
}

/// A gather that stands for a chain.
struct Gather {
    chain: Chain,
    rows: Vec<i32>,
    /// The view of its result that is the chain's.
    view: View,
}

pub(super) fn merge_moves(graph: Graph, context: &PassContext) -> Result<Graph> {
    let mut gathers = Moves::find(&graph).gathers();
    if gathers.is_empty() {
        return Ok(graph);
    }
    let (mut rewriter, operations) = Rewriter::new(Builder::for_pass(graph, context.ops));
    for operation in operations {
        let operation = rewriter.updated(&operation)?;
        let result = operation.outputs[0];
        let Some(Gather { chain, rows, view }) = gathers.remove(&result) else {
            rewriter.builder.keep(operation);
            continue;
        };
        let source = rewriter.current(chain.source)?;
        let b = &mut rewriter.builder;
        let table = b.reshape(source, &[1, b.fixed_len(source) / chain.row, chain.row])?;
        let rows = b.add_constant(Tensor::new([rows.len()], &rows)?);
        let gathered = b.op("ks.Gather", &[table, rows], attrs! {})?;
        let shape = b.fixed_shape(result).to_vec();
        let replacement = b.view(gathered, &view, &shape)?;
        rewriter.replaced.insert(result, replacement);
    }
    rewriter.finish()
}

struct Moves<'a> {
    graph: &'a Graph,
    readers: Vec<Vec<Arc<Operation>>>,
    uses: Vec<usize>,
    /// By the value that each ends in. One that a longer chain took in is no longer here.
    chains: HashMap<ValueId, Chain>,
}

impl<'a> Moves<'a> {
    fn find(graph: &'a Graph) -> Moves<'a> {
        let mut moves = Moves { graph, readers: graph.readers(), uses: graph.use_counts(), chains: HashMap::default() };
        for operation in &graph.operations {
            let Some(chain) = moves.chain_through(operation) else { continue };
            for input in operation.given_inputs().map(|input| graph.base(input)) {
                if input != chain.source {
                    moves.chains.remove(&input);
                }
            }
            moves.chains.insert(operation.outputs[0], chain);
        }
        moves
    }

    /// The chain that ends in `operation`, if that is a move whose inputs all come from one tensor.
    fn chain_through(&self, operation: &Operation) -> Option<Chain> {
        let graph = self.graph;
        if !operation.op.computes(Primitive::Copy) && !operation.op.computes(Primitive::Concat) {
            return None;
        }
        // The host lists the rows.
        if operation.operands().any(|id| graph.is_symbolic(id) || graph.is_symbolic(graph.base(id))) {
            return None;
        }
        let mut uses_here: HashMap<ValueId, usize> = HashMap::default();
        for input in operation.given_inputs() {
            *uses_here.entry(graph.base(input)).or_default() += 1;
        }
        let mut before = uses_here.into_iter().map(|(base, uses)| match self.chains.get(&base) {
            Some(&chain) if uses == self.uses[base.index()] => chain,
            _ => Chain { source: base, row: graph.fixed_len(base), moves: 0 },
        });
        let mut chain = before.next().filter(|chain| !graph.is_constant(chain.source))?;
        for other in before {
            if other.source != chain.source {
                return None;
            }
            chain = Chain { row: gcd(chain.row, other.row), moves: chain.moves + other.moves, ..chain };
        }
        for input in operation.given_inputs() {
            chain.row = gcd(chain.row, longest_row(&graph.access(input).view));
            if operation.op.computes(Primitive::Concat) {
                chain.row = gcd(chain.row, *graph.fixed_shape(input).last()?);
            }
        }
        chain.moves += 1;
        self.has_fit_rows(chain, operation.outputs[0]).then_some(chain)
    }

    fn has_fit_rows(&self, chain: Chain, result: ValueId) -> bool {
        let row_bytes = chain.row * self.graph.dtype(result).size();
        row_bytes >= LEAST_ROW_BYTES && self.graph.fixed_len(result) / chain.row <= MOST_ROWS
    }

    /// The gathers that save a dispatch, by the value that each stands for.
    fn gathers(&self) -> HashMap<ValueId, Gather> {
        let mut gathers = HashMap::default();
        for (&result, &chain) in &self.chains {
            let whole = View::whole(self.graph.fixed_len(result));
            let (chain, order, view) = self.with_readers_order(result, chain).unwrap_or((chain, whole.clone(), whole));
            if chain.moves > 1 {
                let row_at = |start: usize| (self.trace(result, order.locate(start), chain.source) / chain.row) as i32;
                let rows = (0..order.len().fixed() as usize).step_by(chain.row).map(row_at).collect();
                gathers.insert(result, Gather { chain, rows, view });
            }
        }
        gathers
    }

    /// If the only reader of `result` wants it in an order that has no strides, and so would need a copy: the chain
    /// with that move too, the order, and the view that undoes it.
    fn with_readers_order(&self, result: ValueId, chain: Chain) -> Option<(Chain, View, View)> {
        let graph = self.graph;
        let reader = self.readers[result.index()].first().filter(|_| self.uses[result.index()] == 1)?;
        let input = reader.given_inputs().find(|&input| graph.base(input) == result && !graph.is_symbolic(input))?;
        let order = graph.access(input).view;
        let undone =
            order.inverse(graph.fixed_len(result)).filter(|_| order.strides(graph.fixed_shape(input)).is_none())?;
        let chain = Chain { row: gcd(chain.row, longest_row(&order)), moves: chain.moves + 1, ..chain };
        self.has_fit_rows(chain, result).then_some((chain, order, undone))
    }

    /// Where in `source` the element `index` of `value` comes from.
    fn trace(&self, mut value: ValueId, mut index: usize, source: ValueId) -> usize {
        let graph = self.graph;
        while let Some(operation) = graph.producer(value).filter(|_| value != source) {
            // A copy is like a concat of one part.
            let width = |id: ValueId| graph.fixed_shape(id).last().copied().unwrap_or(1);
            let (line, mut column) = (index / width(value), index % width(value));
            for part in operation.given_inputs() {
                if column < width(part) {
                    let Access { base, view } = graph.access(part);
                    (value, index) = (base, view.locate(line * width(part) + column));
                    break;
                }
                column -= width(part);
            }
        }
        index
    }
}

/// The greatest width for which `view` [keeps runs](View::keeps_runs_of).
fn longest_row(view: &View) -> usize {
    match view.axes().split_last() {
        Some((inner, outer)) if inner.stride == 1 => {
            let strides = outer.iter().map(|axis| axis.stride.fixed().unsigned_abs() as usize);
            strides.fold(gcd(inner.size.fixed() as usize, view.offset().fixed() as usize), gcd)
        }
        _ => 1,
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
