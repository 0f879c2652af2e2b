//! Writes attention as two matmuls and a softmax, where no kernel of its own fits or that is faster.

use super::{EXTENTS, Inputs, SINKS, has_attention, input};
use crate::{
    DType, Result,
    ir::Graph,
    passes::{PassContext, rewrite},
};

/// The most channels of a head that the kernels hold in registers.
const MAX_CHANNELS: usize = 256;
/// Unless its keys are split, attention for a few queries is one long workgroup for each key head: too few to fill a
/// large device.
const FEW_QUERIES: usize = 8;
const MANY_KEYS: usize = 256;
const FEW_KEY_HEADS: usize = 128;

pub(in crate::passes) fn expand_attention(graph: Graph, context: &PassContext) -> Result<Graph> {
    if !has_attention(&graph) {
        return Ok(graph);
    }
    rewrite(graph, context.ops, |b, operation| {
        if Inputs::of(b, operation).is_none_or(|inputs| has_kernel(b, &inputs) && !is_starved(b, &inputs)) {
            return Ok(None);
        }
        let inputs = (0..EXTENTS).chain([SINKS]).map(|position| input(operation, position)).collect();
        b.apply("ks.UnfusedAttention", inputs, operation.attrs.clone(), 1).map(Some)
    })
}

/// One kernel takes all of these on any target.
fn has_kernel(graph: &Graph, &Inputs { q, k, v, mask }: &Inputs) -> bool {
    let has_doubles = [q, k, v].into_iter().chain(mask).any(|id| graph.dtype(id) == DType::F64);
    let (keys, depth, width) = (graph.dims(k)[2], graph.dims(k)[3], graph.dims(v)[3]);
    !has_doubles && keys > 0 && depth > 0 && depth.max(width) <= MAX_CHANNELS
}

/// Whether the kernel that splits the keys takes heads of this size.
pub(super) fn can_split(graph: &Graph, &Inputs { k, v, .. }: &Inputs) -> bool {
    let fits = |channels: i64| channels % 4 == 0 && (1..=MAX_CHANNELS as i64).contains(&channels);
    [k, v].iter().all(|&x| graph.dims(x)[3].constant().is_some_and(fits))
}

fn is_starved(graph: &Graph, inputs @ &Inputs { q, k, .. }: &Inputs) -> bool {
    let (q, k) = (graph[q].ty.example().shape(), graph[k].ty.example().shape());
    let (queries, key_heads, keys) = (q[2], k[0] * k[1], k[2]);
    queries < FEW_QUERIES && keys > MANY_KEYS && key_heads < FEW_KEY_HEADS && !can_split(graph, inputs)
}
