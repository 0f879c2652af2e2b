//! Lets attention read a cache where it lies, and write the newest key and value there itself.

use super::{Inputs, LENGTHS, MASK, POSITIONS, SINKS, expand::can_split, has_attention, input, set_input};
use crate::{
    DType, Result,
    build::{Builder, Cached},
    ir::{Attr, Graph, Operation, ValueId, attrs},
    ops::Primitive,
    passes::{PassContext, rewrite, rewrite::Rewriter},
};

/// Attention over the latest rows of two whole caches becomes attention over those caches, up to their length.
pub(in crate::passes) fn attend_to_caches(graph: Graph, context: &PassContext) -> Result<Graph> {
    if !graph.operations.iter().any(|operation| operation.op.computes(Primitive::LatestRows)) {
        return Ok(graph);
    }
    rewrite(graph, context.ops, |b, operation| {
        let Some(Inputs { k, v, mask, .. }) = Inputs::of(b, operation) else { return Ok(None) };
        let whole_cache = |x: ValueId| Cached::behind(b, x).filter(|cached| b.dims(cached.cache) == b.dims(x));
        let (Some(keys), Some(values)) = (whole_cache(k), whole_cache(v)) else { return Ok(None) };
        if keys.ends != values.ends || !b.numel(keys.ends).is(1) || input(operation, LENGTHS).is_some() {
            return Ok(None);
        }
        if let Some(mask) = mask {
            set_input(operation, MASK, keys.unpad(b, mask)?);
        }
        if let Some(positions) = input(operation, POSITIONS) {
            let from_end = b.with_number("Sub", positions, b.dims(k)[2].fixed() as f64)?;
            set_input(operation, POSITIONS, b.op("Add", &[from_end, keys.ends], attrs! {})?);
        }
        (operation.inputs[1], operation.inputs[2]) = (Some(keys.cache), Some(values.cache));
        set_input(operation, LENGTHS, keys.ends);
        Ok(None)
    })
}

/// Makes one `ks.AppendAttention` of the writes of one key and one value, and of the attention that ends with them.
pub(in crate::passes) fn fuse_cache_writes(graph: Graph, context: &PassContext) -> Result<Graph> {
    if !has_attention(&graph) || !graph.operations.iter().any(|operation| operation.op.computes(Primitive::WriteRows)) {
        return Ok(graph);
    }
    let (mut rewriter, operations) = Rewriter::new(Builder::for_pass(graph, context.ops));
    for operation in operations {
        let operation = rewriter.updated(&operation)?;
        match fused(&mut rewriter.builder, &operation).map_err(|error| error.within(&operation.label))? {
            Some(replacements) => rewriter.replaced.extend(replacements),
            None => rewriter.builder.keep(operation),
        }
    }
    rewriter.finish()
}

/// What stands for the attention's result, and for those of the two writes.
fn fused(b: &mut Builder, operation: &Operation) -> Result<Option<Vec<(ValueId, ValueId)>>> {
    let (Some(inputs), Some(lengths)) = (Inputs::of(b, operation), input(operation, LENGTHS)) else { return Ok(None) };
    let Inputs { q, k, v, mask } = inputs;
    let (Some([past_k, new_k]), Some([past_v, new_v])) = (appended(b, k, lengths), appended(b, v, lengths)) else {
        return Ok(None);
    };
    let sinks = input(operation, SINKS);
    let has_doubles = [q, k, v].into_iter().chain(mask).chain(sinks).any(|id| b.dtype(id) == DType::F64);
    if has_doubles || !can_split(b, &inputs) || !b.dims(q)[2].is(1) || k == v {
        return Ok(None);
    }
    let required = [q, new_k, new_v, past_k, past_v, lengths].map(Some);
    let operands = [&required[..], &[mask, input(operation, POSITIONS), sinks]].concat();
    let results = b.apply("ks.AppendAttention", operands, operation.attrs.clone(), 3)?;
    Ok(Some([operation.outputs[0], k, v].into_iter().zip(results).collect()))
}

/// A cache and one row, where `x` is that cache with that row written just before `lengths`.
fn appended(graph: &Graph, x: ValueId, lengths: ValueId) -> Option<[ValueId; 2]> {
    let write = graph.producer(x).filter(|write| write.op.computes(Primitive::WriteRows) && write.outputs == [x])?;
    let [Some(cache), Some(rows), Some(places)] = write.inputs[..] else { return None };
    let is_last_row = write.attrs["place"] == Attr::from("end") && places == lengths && graph.dims(rows)[2].is(1);
    is_last_row.then_some([cache, rows])
}
