//! Copies each output whose elements do not follow one another, since a transfer takes one range of bytes.

use super::PassContext;
use crate::{
    Result,
    build::Builder,
    ir::{Graph, Label},
};

pub(super) fn copy_outputs(graph: Graph, context: &PassContext) -> Result<Graph> {
    let mut b = Builder::for_pass(graph, context.ops);
    for position in 0..b.outputs.len() {
        let (name, id) = b.outputs[position].clone();
        if !b.access(id).view.is_contiguous() {
            b.label = Label { name: name.into(), op: "Copy".into() };
            b.graph.outputs[position].1 = b.copy(id)?;
        }
    }
    Ok(b.graph)
}
