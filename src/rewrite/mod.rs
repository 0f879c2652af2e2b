//! Passes that turn a graph into a better one. Every edit goes through [`rewrite`].

mod attention;
mod cut;
mod pattern;
mod precision;
mod siblings;

use foldhash::HashMap;

pub(crate) use attention::fuse_attention;
pub(crate) use cut::cut_to_fit;
pub(crate) use pattern::match_patterns;
pub(crate) use precision::halve;
pub(crate) use siblings::merge_siblings;

use crate::{
    Result,
    build::Builder,
    graph::{Def, Graph, Operation, ValueId},
    ops::Ops,
};

/// Offers each operation, in order and with its inputs already rewritten, to `rule`. The rule either builds values
/// to stand for the operation's outputs, or returns `None` to keep it, with any changes that it made.
pub(crate) fn rewrite(
    mut graph: Graph,
    ops: &Ops,
    mut rule: impl FnMut(&mut Builder, &mut Operation) -> Result<Option<Vec<ValueId>>>,
) -> Result<Graph> {
    let (operations, outputs) = (std::mem::take(&mut graph.operations), std::mem::take(&mut graph.outputs));
    let mut builder = Builder::new(graph, ops);
    let mut replaced = HashMap::default();
    for operation in operations {
        let mut operation = Operation::clone(&operation);
        builder.label = operation.label.clone();
        for input in operation.inputs.iter_mut().flatten() {
            *input = current(&mut builder, &replaced, *input)?;
        }
        match rule(&mut builder, &mut operation).map_err(|error| error.within(&operation.label))? {
            Some(values) => replaced.extend(operation.outputs.into_iter().zip(values)),
            None => builder.keep(operation),
        }
    }
    for (name, id) in outputs {
        let id = current(&mut builder, &replaced, id)?;
        builder.graph.outputs.push((name, id));
    }
    builder.graph.prune();
    Ok(builder.graph)
}

/// What stands for `id` now. A replacement has the same elements in the same order, but perhaps another shape.
fn current(builder: &mut Builder, replaced: &HashMap<ValueId, ValueId>, id: ValueId) -> Result<ValueId> {
    let (access, shape) = (builder.access(id), builder.shape(id).to_vec());
    match (replaced.get(&access.base), &builder[id].def) {
        (Some(&new), Def::View(_)) => builder.view(new, &access.view, &shape),
        (Some(&new), _) => builder.reshape(new, &shape),
        (None, _) => Ok(id),
    }
}
