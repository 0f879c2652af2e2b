//! The one way in which passes edit a graph: they build it anew, operation by operation.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    Result,
    build::Builder,
    ir::{Def, Graph, Operation, ValueId},
    ops::Ops,
    size::blame,
};

/// Offers each operation, in order and with its inputs already rewritten, to `rule`. The rule either builds values
/// to stand for the operation's outputs, or returns `None` to keep it, with any changes that it made.
pub(super) fn rewrite(
    graph: Graph,
    ops: &Ops,
    mut rule: impl FnMut(&mut Builder, &mut Operation) -> Result<Option<Vec<ValueId>>>,
) -> Result<Graph> {
    let (mut rewriter, operations) = Rewriter::new(Builder::for_pass(graph, ops));
    for operation in operations {
        let mut operation = rewriter.updated(&operation)?;
        match rule(&mut rewriter.builder, &mut operation).map_err(|error| error.within(&operation.label))? {
            Some(values) => rewriter.replaced.extend(operation.outputs.into_iter().zip(values)),
            None => rewriter.builder.keep(operation),
        }
    }
    rewriter.finish()
}

/// A graph that has its values, and is getting its operations back.
pub(super) struct Rewriter<'a> {
    pub builder: Builder<'a>,
    /// What stands for each old result. It has the same elements in the same order, but perhaps another shape.
    pub replaced: HashMap<ValueId, ValueId>,
}

impl<'a> Rewriter<'a> {
    /// Takes the operations out of the builder's graph.
    pub fn new(mut builder: Builder<'a>) -> (Rewriter<'a>, Vec<Arc<Operation>>) {
        let operations = std::mem::take(&mut builder.graph.operations);
        (Rewriter { builder, replaced: HashMap::default() }, operations)
    }

    /// `operation` on what now stands for its inputs. What is built next gets its label.
    pub fn updated(&mut self, operation: &Operation) -> Result<Operation> {
        let mut operation = operation.clone();
        self.builder.label = operation.label.clone();
        blame(&operation.label);
        for input in operation.inputs.iter_mut().flatten() {
            *input = self.current(*input)?;
        }
        Ok(operation)
    }

    /// What stands for `id` now.
    pub fn current(&mut self, id: ValueId) -> Result<ValueId> {
        let b = &mut self.builder;
        let Some(&new) = self.replaced.get(&b.base(id)) else { return Ok(id) };
        let shape = b.dims(id).to_vec();
        match b[id].def.clone() {
            Def::View(access) => b.view(new, &access.view, &shape),
            _ => b.reshape(new, &shape),
        }
    }

    pub fn finish(mut self) -> Result<Graph> {
        for position in 0..self.builder.outputs.len() {
            self.builder.graph.outputs[position].1 = self.current(self.builder.outputs[position].1)?;
        }
        self.builder.graph.prune();
        Ok(self.builder.graph)
    }
}
