//! The passes that make `ks.Attention`, unmake it, and prepare its mask and its cache.

mod cache;
mod expand;
mod extents;
mod find;
mod fuse;

pub(super) use cache::{attend_to_caches, fuse_cache_writes};
pub(super) use expand::expand_attention;
pub(super) use extents::find_mask_extents;
pub(super) use find::find_attention;

use crate::{
    ir::{Graph, Operation, ValueId},
    ops::Primitive,
};

/// The inputs of an operation that computes attention.
#[derive(Clone, Copy)]
struct Inputs {
    q: ValueId,
    k: ValueId,
    v: ValueId,
    mask: Option<ValueId>,
}

/// The places among those inputs of the ones that only some passes look at.
const MASK: usize = 3;
const LENGTHS: usize = 4;
const POSITIONS: usize = 5;
const EXTENTS: usize = 6;
const SINKS: usize = 7;

impl Inputs {
    fn of(graph: &Graph, operation: &Operation) -> Option<Inputs> {
        let [Some(q), Some(k), Some(v), ref rest @ ..] = operation.inputs[..] else { return None };
        let is_attention =
            operation.op.computes(Primitive::Attention) && [q, k, v].iter().all(|&factor| graph.rank(factor) == 4);
        is_attention.then(|| Inputs { q, k, v, mask: rest.first().copied().flatten() })
    }
}

fn input(operation: &Operation, position: usize) -> Option<ValueId> {
    operation.inputs.get(position).copied().flatten()
}

fn set_input(operation: &mut Operation, position: usize, value: ValueId) {
    operation.inputs.resize(operation.inputs.len().max(position + 1), None);
    operation.inputs[position] = Some(value);
}

fn has_attention(graph: &Graph) -> bool {
    graph.operations.iter().any(|operation| operation.op.computes(Primitive::Attention))
}
