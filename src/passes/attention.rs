//! Finds `softmax(scale * q k^T + mask) v`, however an exporter scales, casts and guards it, and makes it one kernel.

use std::sync::Arc;

use super::{PassContext, rewrite};
use crate::{
    DType, Result,
    build::Builder,
    ir::{Attr, Graph, Label, Operation, ValueId, attrs},
    ops::Primitive,
    select::Selector,
};

/// A few queries against many keys leave the fused kernel too few workgroups, and do better as two products.
const FEW_QUERIES: usize = 8;
const MANY_KEYS: usize = 256;
/// More operations than ever lie between the two products.
const MAX_STEPS: usize = 10;

pub(super) fn find_attention(graph: Graph, context: &PassContext) -> Result<Graph> {
    let (ops, selector) = (context.ops, Selector::new(context.ops, context.target, context.pushes_sizes));
    let is_fast = |graph: &Graph, fused: &Operation| {
        let choice = selector.problem(graph, fused).and_then(|problem| problem.default_choice());
        choice.is_ok_and(|choice| !choice.kernel.needs.is_empty())
    };
    let is_halved = |operation: &Operation| operation.given_inputs().any(|id| graph.dtype(id) == DType::F16);
    if !graph.operations.iter().any(|operation| operation.op.computes(Primitive::Matmul) && is_halved(operation)) {
        return Ok(graph);
    }
    let uses = graph.use_counts();
    rewrite(graph, ops, |b, operation| {
        let Some(found) = (Finder { graph: b, uses: &uses }).attention(operation) else { return Ok(None) };
        let labels = labels_from(b, &found.scores, operation, MAX_STEPS).unwrap_or_default();
        let y = found.build(b, operation)?;
        match b.producer(y) {
            Some(fused) if is_fast(b, fused) && b.dtype(y) == b.dtype(operation.outputs[0]) => {
                b.graph.note_merge(operation.label.clone(), &labels);
                Ok(Some(vec![y]))
            }
            _ => Ok(None),
        }
    })
}

/// The labels along a way of at most `steps` from `first` to `last`.
fn labels_from(graph: &Graph, first: &Operation, last: &Operation, steps: usize) -> Option<Vec<Label>> {
    let mut labels = Vec::new();
    if last.outputs != first.outputs {
        let (steps, mut earlier) = (steps.checked_sub(1)?, last.given_inputs());
        labels = earlier.find_map(|id| labels_from(graph, first, graph.producer(graph.base(id))?, steps))?;
    }
    labels.push(last.label.clone());
    Some(labels)
}

struct Attention {
    /// The product of the queries and the keys.
    scores: Arc<Operation>,
    scale: f64,
    mask: Option<ValueId>,
    zero_masked: bool,
}

struct Finder<'a> {
    graph: &'a Graph,
    uses: &'a [usize],
}

impl Finder<'_> {
    fn attention(&self, last: &Operation) -> Option<Attention> {
        let graph = self.graph;
        let [Some(weights), Some(v)] = last.inputs[..] else { return None };
        if !last.op.computes(Primitive::Matmul) || graph.dtype(v) != DType::F16 {
            return None;
        }
        let guarded = self.guarded(self.uncast(weights));
        let softmax = match guarded {
            Some(weights) => graph.producer(weights)?,
            None => self.source(self.uncast(weights), 1)?,
        };
        let rows = softmax.inputs[0]
            .filter(|_| softmax.op.computes(Primitive::Softmax) && softmax.attrs["log"] == Attr::Int(0))?;

        let masked = self.source(self.uncast(rows), 1).filter(|add| add.op.computes(Primitive::Add));
        let sides = match masked.map(|add| &add.inputs[..]) {
            Some(&[a, b]) => vec![(a?, b), (b?, a)],
            _ => vec![(rows, None)],
        };
        let (scores, scale, mask) = sides.into_iter().find_map(|(scores, mask)| {
            let (scores, scale) = self.scores(scores)?;
            Some((scores.clone(), scale, mask))
        })?;
        let &[.., queries, keys] = graph.shape(weights) else { return None };
        let fits = graph.shape(scores.outputs[0]) == graph.shape(weights)
            && graph.shape(rows)[1] == keys
            && scores.given_inputs().all(|factor| graph.dtype(factor) == DType::F16)
            && graph.len(weights) < 1 << 31
            && (queries >= FEW_QUERIES || keys <= MANY_KEYS);
        fits.then_some(Attention { scores, scale, mask, zero_masked: guarded.is_some() })
    }

    /// The operation whose whole result `id` is, if that result has just so many readers.
    fn source(&self, id: ValueId, readers: usize) -> Option<&Arc<Operation>> {
        let is_private = self.graph.is_whole(id) && self.uses.get(self.graph.base(id).index()) == Some(&readers);
        self.graph.producer(id).filter(|_| is_private)
    }

    /// What `id` is a conversion of, between f16 and f32.
    fn uncast(&self, mut id: ValueId) -> ValueId {
        let is_float = |id: &ValueId| matches!(self.graph.dtype(*id), DType::F16 | DType::F32);
        while let Some(cast) =
            self.source(id, 1).filter(|cast| cast.op.computes(Primitive::Cast) || cast.op.computes(Primitive::StoreAs))
            && let Some(from) = cast.inputs[0].filter(is_float)
        {
            id = from;
        }
        id
    }

    /// `x`, where `id` is `x` with zeros for its NaNs.
    fn guarded(&self, id: ValueId) -> Option<ValueId> {
        let choice = self.source(id, 1).filter(|choice| choice.op.computes(Primitive::Where))?;
        let [Some(condition), Some(zero), Some(x)] = choice.inputs[..] else { return None };
        let test = self.source(condition, 1).filter(|test| test.op.computes(Primitive::IsNan))?;
        let is_guard =
            self.graph.access(test.inputs[0]?) == self.graph.access(x) && number(self.graph, zero) == Some(0.0);
        self.source(x, 2).filter(|_| is_guard).map(|_| x)
    }

    /// The product that `id` is a multiple of, and the factor.
    fn scores(&self, id: ValueId) -> Option<(&Arc<Operation>, f64)> {
        let source = self.source(self.uncast(id), 1)?;
        if source.op.computes(Primitive::Matmul) {
            return Some((source, 1.0));
        }
        let (x, factor) = scaling(self.graph, source)?;
        // Only one step back, so that a long chain of factors cannot make this recurse far.
        self.source(self.uncast(x), 1)
            .filter(|product| product.op.computes(Primitive::Matmul))
            .map(|product| (product, factor))
    }
}

fn number(graph: &Graph, id: ValueId) -> Option<f64> {
    graph.splat(&graph.access(id)).map(|value| value.float())
}

/// `x` and a finite factor, where `operation` is their product.
fn scaling(graph: &Graph, operation: &Operation) -> Option<(ValueId, f64)> {
    let scaling = match (operation.op.properties.computes?, &operation.inputs[..], operation.attrs.get("factor")) {
        (Primitive::Scale, &[Some(x)], Some(&Attr::Float(factor))) => Some((x, factor)),
        (Primitive::Mul, &[Some(a), Some(b)], _) => Some(a).zip(number(graph, b)).or(Some(b).zip(number(graph, a))),
        (Primitive::Div, &[Some(a), Some(b)], _) => Some(a).zip(number(graph, b).map(f64::recip)),
        _ => None,
    };
    scaling.filter(|(_, factor)| (*factor as f32).is_normal())
}

impl Attention {
    /// The result of `last`, which multiplies the weights by the values.
    fn build(mut self, b: &mut Builder, last: &Operation) -> Result<ValueId> {
        let shape = b.shape(self.scores.outputs[0]).to_vec();
        let (batch, matrix) = shape.split_at(shape.len() - 2);
        let heads = batch.last().copied().unwrap_or(1);
        let leading = [batch.iter().product::<usize>() / heads, heads];

        let is_transposed = |product: &Operation| product.attrs["b_transposed"] != Attr::Int(0);
        let factors: Vec<ValueId> = self.scores.given_inputs().chain(last.given_inputs().skip(1)).collect();
        let swaps = [false, !is_transposed(&self.scores), is_transposed(last)];
        let mut operands = Vec::new();
        for (position, (mut x, swap)) in factors.into_iter().zip(swaps).enumerate() {
            let (view, own) = (b.access(x).view, b.shape(x).to_vec());
            let scaled = b.producer(x).and_then(|source| scaling(b, source));
            if let Some((unscaled, factor)) = scaled.filter(|(from, _)| position < 2 && b.dtype(*from) == DType::F16) {
                (x, self.scale) = (b.view(unscaled, &view, &own)?, self.scale * factor);
            }
            x = b.reshape(x, &[&leading, &own[batch.len()..]].concat())?;
            operands.push(if swap { b.move_axis(x, 3, 2)? } else { x });
        }
        operands.extend(self.mask.map(|mask| b.reshape(mask, &[&leading, matrix].concat())).transpose()?);
        let y = b.op("ks.Attention", &operands, attrs! { scale: self.scale, zero_masked: self.zero_masked })?;
        b.transpose(y, &[0, 2, 1, 3])
    }
}
