//! Bounds what a small model can expand to, and sees the excess coming where it can.

use foldhash::HashMap;

use super::MAX_DEPTH;
use crate::{
    Model, Result,
    ir::{Attr, Def, Graph},
    model::Subgraph,
};

/// The most nodes once functions are inlined and loops unrolled.
const MAX_NODES: usize = 1_000_000;
/// The host computes constants of this many bytes, and of [`FOLDS_OF_EACH`] times those that it is given. Kernels
/// compute any more, at load.
const FOLDED_BYTES: usize = 64 << 20;
const FOLDS_OF_EACH: usize = 8;
/// A result this small is shape arithmetic, and always folds.
const FREE_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct Budget {
    nodes: usize,
    foldable_bytes: usize,
}

impl Budget {
    pub fn new(graph: &Graph) -> Budget {
        let constants = graph.values().filter(|value| matches!(value.def, Def::Constant(_)));
        let mut budget = Budget { nodes: 0, foldable_bytes: FOLDED_BYTES };
        constants.for_each(|value| budget.earn(value.ty.example().byte_len()));
        budget
    }

    /// The nodes built so far.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    pub fn spend_nodes(&mut self, count: usize) -> Result<()> {
        self.nodes += count;
        self.foresee_nodes(0)
    }

    pub fn foresee_nodes(&self, count: usize) -> Result<()> {
        let fits = self.nodes.saturating_add(count) <= MAX_NODES;
        ensure!(fits, Limit, "functions and loops expand to over {MAX_NODES} nodes");
        Ok(())
    }

    /// Counts a constant that the model gives.
    pub fn earn(&mut self, bytes: usize) {
        self.foldable_bytes = self.foldable_bytes.saturating_add(bytes.saturating_mul(FOLDS_OF_EACH));
    }

    pub fn can_fold(&self, bytes: usize) -> bool {
        bytes <= self.foldable_bytes.max(FREE_BYTES)
    }

    pub fn spend_bytes(&mut self, bytes: usize) {
        self.foldable_bytes = self.foldable_bytes.saturating_sub(bytes);
    }
}

/// The nodes of a model with its functions inlined.
pub(super) fn inlined_nodes(model: &Model) -> usize {
    count(model, &model.graph, &mut HashMap::default(), 0)
}

/// What nests too deep counts as nothing, and is refused when it is built.
fn count<'a>(model: &'a Model, graph: &'a Subgraph, known: &mut HashMap<&'a str, usize>, depth: usize) -> usize {
    let mut total = graph.nodes.len();
    for call in graph.nodes.iter().filter(|_| depth < MAX_DEPTH) {
        if let Some(function) = model.functions.get(&call.op) {
            if !known.contains_key(call.op.as_str()) {
                known.insert(&call.op, 0);
                let own = count(model, &function.body, known, depth + 1);
                known.insert(&call.op, own);
            }
            total = total.saturating_add(known[call.op.as_str()]);
        }
        for attr in call.attrs.values() {
            if let Attr::Graph(inner) = attr {
                total = total.saturating_add(count(model, inner, known, depth + 1));
            }
        }
    }
    total
}
