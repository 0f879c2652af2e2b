//! Finds `softmax(scale * q k^T + mask) v` written out, however an exporter scales, caps, masks, casts and guards it.

use std::sync::Arc;

use super::fuse::fuse;
use crate::{
    DType, Result,
    ir::{Attr, Graph, Label, Operation, ValueId},
    ops::Primitive,
    passes::{PassContext, rewrite},
};

/// More operations than ever lie between the two matmuls.
const MAX_STEPS: usize = 16;
/// Such as a bias for positions, a window and padding.
const MAX_MASKS: usize = 3;

pub(in crate::passes) fn find_attention(graph: Graph, context: &PassContext) -> Result<Graph> {
    if !graph.operations.iter().any(|operation| operation.op.computes(Primitive::Softmax)) {
        return Ok(graph);
    }
    let uses = graph.use_counts();
    rewrite(graph, context.ops, |b, operation| {
        let Some(found) = AttentionFinder::attention(b, &uses, operation) else { return Ok(None) };
        let labels = labels_from(b, &found.scores.matmul, operation, MAX_STEPS).unwrap_or_default();
        if labels.iter().any(|label| context.keeps_f32(label)) {
            return Ok(None);
        }
        let y = fuse(b, found, operation)?;
        b.graph.note_merge(operation.label.clone(), &labels);
        Ok(Some(vec![y]))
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

/// What lies before the matmul of the weights and the values.
pub(super) struct Found {
    pub scores: Scores,
    /// In the order in which they apply.
    pub masks: Vec<Mask>,
    /// Weights that are NaN become zeros.
    pub is_guarded: bool,
}

/// `softcap * tanh(scale * matmul / softcap)`, or just `scale * matmul` where `softcap` is 0.
pub(super) struct Scores {
    pub matmul: Arc<Operation>,
    pub scale: f64,
    pub softcap: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Mask {
    Added(ValueId),
    /// Where `condition` is `hides`, the score is replaced by `fill`, which is far below any other.
    Filled {
        condition: ValueId,
        hides: bool,
        fill: f64,
    },
}

struct AttentionFinder<'a> {
    graph: &'a Graph,
    uses: &'a [usize],
    /// The type of the values.
    dtype: DType,
}

impl<'a> AttentionFinder<'a> {
    fn attention(graph: &'a Graph, uses: &'a [usize], last: &Operation) -> Option<Found> {
        let [Some(weights), Some(v)] = last.inputs[..] else { return None };
        if !last.op.computes(Primitive::Matmul) {
            return None;
        }
        let finder = AttentionFinder { graph, uses, dtype: graph.dtype(v) };
        let guarded = finder.guarded(finder.uncast(weights));
        let softmax = match guarded {
            Some(weights) => graph.producer(weights)?,
            None => finder.source(finder.uncast(weights), 1)?,
        };
        if !softmax.op.computes(Primitive::Softmax) || softmax.attrs["log"] != Attr::Int(0) {
            return None;
        }
        let logits = softmax.inputs[0]?;
        let (scores, masks) = finder.masked_scores(logits, MAX_MASKS)?;
        let fits = graph.dims(scores.matmul.outputs[0]) == graph.dims(weights)
            && graph.dims(logits).get(1) == graph.dims(weights).last()
            && scores.matmul.given_inputs().all(|factor| graph.dtype(factor) == finder.dtype);
        fits.then_some(Found { scores, masks, is_guarded: guarded.is_some() })
    }

    /// The operation whose whole result `id` is, if that result has just so many readers.
    fn source(&self, id: ValueId, readers: usize) -> Option<&'a Arc<Operation>> {
        let is_private = self.graph.is_whole(id) && self.uses.get(self.graph.base(id).index()) == Some(&readers);
        self.graph.producer(id).filter(|_| is_private)
    }

    /// What `id` is a conversion of, between the values' type and f32, in which the kernels compute anyway.
    fn uncast(&self, mut id: ValueId) -> ValueId {
        let is_harmless = |id: ValueId| match self.graph.dtype(id) {
            DType::F32 => self.dtype != DType::F64,
            dtype => dtype == self.dtype,
        };
        while let Some(cast) = self.source(id, 1)
            && (cast.op.computes(Primitive::Cast) || cast.op.computes(Primitive::StoreAs))
            && let Some(from) = cast.inputs[0].filter(|&from| is_harmless(from) && is_harmless(id))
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

    fn masked_scores(&self, logits: ValueId, most_masks: usize) -> Option<(Scores, Vec<Mask>)> {
        let source = self.source(self.uncast(logits), 1)?;
        let masked = |before: ValueId, mask: Mask| {
            let (scores, mut masks) = self.masked_scores(before, most_masks.checked_sub(1)?)?;
            masks.push(mask);
            Some((scores, masks))
        };
        match (source.op.properties.computes, &source.inputs[..]) {
            (Some(Primitive::Add), &[Some(a), Some(b)]) => {
                masked(a, Mask::Added(b)).or_else(|| masked(b, Mask::Added(a)))
            }
            (Some(Primitive::Where), &[Some(condition), Some(if_true), Some(if_false)]) => {
                let filled = |before: ValueId, fill: ValueId, hides: bool| {
                    masked(before, Mask::Filled { condition, hides, fill: self.hiding_number(fill)? })
                };
                filled(if_false, if_true, true).or_else(|| filled(if_true, if_false, false))
            }
            _ => Some((self.scores(logits)?, Vec::new())),
        }
    }

    /// The number that `id` is, if it is so low that adding a score to it would change nothing.
    fn hiding_number(&self, id: ValueId) -> Option<f64> {
        let fill = number(self.graph, id)?;
        match self.graph.dtype(id) {
            // No score of f16 lies below this one either.
            DType::F16 if fill == half::f16::MIN.to_f64() => Some(f32::MIN.into()),
            DType::F64 => None,
            _ => Some(fill).filter(|&fill| fill <= -1e30),
        }
    }

    /// Follows `id` back through factors and at most one tanh to a matmul.
    fn scores(&self, mut id: ValueId) -> Option<Scores> {
        let (mut scale, mut softcap) = (1.0, 0.0);
        for _ in 0..MAX_STEPS {
            let source = self.source(self.uncast(id), 1)?;
            if source.op.computes(Primitive::Matmul) {
                return is_moderate(scale).then(|| Scores { matmul: source.clone(), scale, softcap });
            }
            if source.op.computes(Primitive::Tanh) && softcap == 0.0 && scale > 0.0 && is_moderate(scale) {
                (id, softcap) = (source.inputs[0]?, scale);
            } else {
                let (x, factor) = scaling(self.graph, source)?;
                (id, scale) = (x, scale * factor);
            }
        }
        None
    }
}

fn number(graph: &Graph, id: ValueId) -> Option<f64> {
    graph.splat(&graph.access(id)).map(|value| value.float())
}

/// Whether a factor is far enough from the ends of f32's range that a few like it can be multiplied in any order.
fn is_moderate(factor: f64) -> bool {
    (1e-9..1e9).contains(&factor.abs())
}

/// `x` and a moderate factor, where `operation` is their product.
pub(super) fn scaling(graph: &Graph, operation: &Operation) -> Option<(ValueId, f64)> {
    let scaling = match (operation.op.properties.computes?, &operation.inputs[..], operation.attrs.get("factor")) {
        (Primitive::Scale, &[Some(x)], Some(&Attr::Float(factor))) => Some((x, factor)),
        (Primitive::Mul, &[Some(a), Some(b)], _) => Some(a).zip(number(graph, b)).or(Some(b).zip(number(graph, a))),
        (Primitive::Div, &[Some(a), Some(b)], _) => Some(a).zip(number(graph, b).map(f64::recip)),
        _ => None,
    };
    scaling.filter(|&(_, factor)| is_moderate(factor))
}
