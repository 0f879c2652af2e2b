//! Gives attention the extents of its mask, with which its kernels skip the keys that the mask hides, and read the mask
//! only at their edges.
//!
//! The device finds them, so it does not matter how a causal, windowed or padding mask was made. Layers that share a
//! mask share its extents, and those of a constant mask are found once, at load.

use super::{EXTENTS, Inputs, LENGTHS, POSITIONS, SINKS, has_attention, input, set_input};
use crate::{
    DType, Result,
    ir::{Graph, attrs},
    passes::{PassContext, rewrite},
};

/// With fewer keys there is hardly a block to skip. The most are those that `ks.MaskExtents` takes.
const KEYS: std::ops::RangeInclusive<i64> = 257..=1 << 20;
/// Finding extents reads the mask once more, which pays if each of its elements serves so many scores.
const MIN_USES: i64 = 4;

pub(in crate::passes) fn find_mask_extents(graph: Graph, context: &PassContext) -> Result<Graph> {
    if !has_attention(&graph) {
        return Ok(graph);
    }
    rewrite(graph, context.ops, |b, operation| {
        let has = |position: usize| input(operation, position).is_some();
        let Some(Inputs { q, mask: Some(mask), .. }) = Inputs::of(b, operation) else { return Ok(None) };
        let distinct = b.without_repeats(&[mask])?[0];
        let (&[batch, heads, queries, keys], [rows @ .., distinct_keys]) = (b.dims(mask), b.dims(distinct)) else {
            return Ok(None);
        };
        let pays = b.is_known(distinct) || b.numel(mask).example() / MIN_USES >= b.numel(distinct).example();
        if has(EXTENTS) || !KEYS.contains(&keys.example()) || !distinct_keys.is(keys) || !pays {
            return Ok(None);
        }
        // The key that the mask favours most may be one that the window or the lengths hide, or lie below a sink.
        let margin = if has(LENGTHS) || has(POSITIONS) || has(SINKS) { 0.0 } else { margin_for(b.dtype(q)) };
        let shape = [rows, &[4.into()]].concat();
        let matrix = b.reshape(distinct, &[b.numel(distinct) / keys, keys])?;
        let extents = b.op("ks.MaskExtents", &[matrix], attrs! { margin: margin })?;
        let extents = b.reshape(extents, &shape)?;
        set_input(operation, EXTENTS, b.broadcast(extents, &[batch, heads, queries, 4.into()])?);
        Ok(None)
    })
}

/// How far below the rest a mask must put a key for no score of this type to bring it back. Exporters hide keys with
/// the type's lowest number, which is just beyond this.
fn margin_for(scores: DType) -> f64 {
    if scores == DType::F16 { 65000.0 } else { 1e30 }
}
