//! The passes that make `ks.Attention`, unmake it and prepare its mask.

mod expand;
mod extents;
mod find;
mod fuse;

pub(super) use expand::expand_attention;
pub(super) use extents::find_mask_extents;
pub(super) use find::find_attention;

use crate::{
    ir::{Graph, Operation, ValueId},
    ops::Primitive,
};

/// The inputs of an operation that computes attention.
struct Inputs {
    q: ValueId,
    k: ValueId,
    v: ValueId,
    mask: Option<ValueId>,
}

/// The places among those inputs of the ones that only some passes look at.
const LENGTHS: usize = 4;
const POSITIONS: usize = 5;
const EXTENTS: usize = 6;

impl Inputs {
    fn of(graph: &Graph, operation: &Operation) -> Option<Inputs> {
        let [Some(q), Some(k), Some(v), ref rest @ ..] = operation.inputs[..] else { return None };
        let is_attention =
            operation.op.computes(Primitive::Attention) && [q, k, v].iter().all(|&factor| graph.rank(factor) == 4);
        is_attention.then(|| Inputs { q, k, v, mask: rest.first().copied().flatten() })
    }
}

fn has_attention(graph: &Graph) -> bool {
    graph.operations.iter().any(|operation| operation.op.computes(Primitive::Attention))
}
