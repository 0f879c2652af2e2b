//! Recognises a gated unit: the activation of one value, times another.

use crate::{
    ir::{Attr, Graph, Operation, ValueId},
    ops::Primitive,
};

pub(super) struct Gating {
    /// As the attribute `gate` of `ks.PackedMatVec` names it.
    pub activation: &'static str,
    pub gate: ValueId,
    pub other: ValueId,
    /// The operations that compute the activation.
    pub steps: Vec<Operation>,
}

impl Gating {
    /// The gated unit whose result `product` gives, if it is one.
    pub fn of(graph: &Graph, product: &Operation) -> Option<Gating> {
        factors(product)?.into_iter().find_map(|[activated, other]| {
            let (activation, gate, steps) = activation(graph, activated)?;
            Some(Gating { activation, gate, other, steps })
        })
    }
}

/// The factors of a product, in both orders.
pub(super) fn factors(operation: &Operation) -> Option<[[ValueId; 2]; 2]> {
    let &[Some(a), Some(b)] = &operation.inputs[..] else { return None };
    operation.op.computes(Primitive::Mul).then_some([[a, b], [b, a]])
}

/// The operation whose whole result `id` is.
pub(super) fn whole_producer(graph: &Graph, id: ValueId) -> Option<&Operation> {
    graph.producer(id).filter(|_| graph.is_whole(id)).map(AsRef::as_ref)
}

/// Which activation `id` is, of what, and by which operations.
fn activation(graph: &Graph, id: ValueId) -> Option<(&'static str, ValueId, Vec<Operation>)> {
    let last = whole_producer(graph, id)?;
    let name = if last.op.computes(Primitive::Swish) && last.attrs.get("alpha") == Some(&Attr::Float(1.0)) {
        "silu"
    } else if last.op.computes(Primitive::Gelu) {
        if last.attrs.get("approximate") == Some(&"tanh".into()) { "gelu_tanh" } else { "gelu" }
    } else {
        return factors(last)?.into_iter().find_map(|[x, share]| {
            let sigmoid = whole_producer(graph, share).filter(|share| share.op.computes(Primitive::Sigmoid))?;
            let is_own = graph.access(sigmoid.inputs[0]?) == graph.access(x);
            is_own.then(|| ("silu", x, vec![sigmoid.clone(), last.clone()]))
        });
    };
    Some((name, last.inputs[0]?, vec![last.clone()]))
}
