//! Makes a `ks.PackedMatVec` of each packed matmul of few rows, as a language model has while it generates.
//!
//! Such a matmul takes only a few times as long as a barrier, so it takes in the RMS norm before it and the gated unit
//! after it. It is right for any number of rows, and so the choice records no guard.

use super::{
    PassContext,
    gating::{Gating, factors, whole_producer},
    rewrite,
};
use crate::{
    DType, Result,
    build::Builder,
    ir::{Access, Attr, Attrs, Graph, Label, Operation, Size, ValueId, View, attrs},
    ops::Primitive,
};

/// With more rows, tiles are faster.
const MOST_ROWS: i64 = 8;
/// The kernel sums a row in one loop.
const MOST_TERMS: i64 = 1 << 20;

pub(super) fn find_matvecs(graph: Graph, context: &PassContext) -> Result<Graph> {
    if !graph.operations.iter().any(|operation| has_few_rows(&graph, operation)) {
        return Ok(graph);
    }
    let graph = rewrite(graph, context.ops, |b, operation| Ok(gated(b, operation)?.map(|y| vec![y])))?;
    rewrite(graph, context.ops, |b, operation| match has_few_rows(b, operation) {
        true => Ok(Some(vec![matvec(b, operation, attrs! { to: b.dtype(operation.outputs[0]) }, Vec::new())?])),
        false => Ok(None),
    })
}

/// Whether it is a packed matmul of integer codes and few rows.
fn has_few_rows(graph: &Graph, matmul: &Operation) -> bool {
    let &[Some(a), _, _, _] = &matmul.inputs[..] else { return false };
    let is_few = |dims: &[Size]| dims[0].example() <= MOST_ROWS && dims[1].example() <= MOST_TERMS;
    matmul.op.computes(Primitive::PackedMatmul) && is_few(graph.dims(a))
}

/// The result of `product`, if that gates one half of a matmul's columns by the other.
fn gated(b: &mut Builder, product: &Operation) -> Result<Option<ValueId>> {
    let Some(Gating { activation, gate, other, steps }) = Gating::of(b, product) else { return Ok(None) };
    let Some(matmul) = b.producer(gate).filter(|matmul| has_few_rows(b, matmul)).cloned() else { return Ok(None) };
    let (base, dtype) = (b.base(gate), b.dtype(product.outputs[0]));
    let (rows, columns) = (b.dims(base)[0], b.dims(base)[1]);
    let half = |which: usize| {
        let view = View::new(&[rows, columns / 2], &[columns, Size::ONE], columns / 2 * which);
        Access { base, view }
    };
    let has_gates = |&which: &usize| b.access(gate) == half(which) && b.access(other) == half(1 - which);
    let Some(gates) = (0..2).find(has_gates).filter(|_| columns.is_multiple_of(2)) else { return Ok(None) };
    let labels = steps.into_iter().map(|step| step.label).chain([product.label.clone()]).collect();
    matvec(b, &matmul, attrs! { gate: activation, gates: gates, to: dtype }, labels).map(Some)
}

/// `matmul` as a matvec with these `attrs`, which also computes the nodes `after`.
fn matvec(b: &mut Builder, matmul: &Operation, mut attrs: Attrs, after: Vec<Label>) -> Result<ValueId> {
    let (mut inputs, mut labels) = (Vec::from_iter(matmul.given_inputs()), Vec::new());
    if let Some(norm) = RmsNorm::before(b, inputs[0]) {
        let (rows, shape) = (b.access(inputs[0]).view, b.dims(inputs[0]).to_vec());
        inputs[0] = b.view(norm.x, &rows, &shape)?;
        inputs.push(match norm.gain {
            Some(gain) => b.strided(gain, &shape[1..], &[1], 0)?,
            None => b.filled(DType::F32, &shape[1..], 1.0)?,
        });
        attrs.insert("epsilon".to_owned(), norm.epsilon);
        labels = norm.labels;
    }
    labels.extend([matmul.label.clone()].into_iter().chain(after));
    if labels.len() > 1 {
        b.graph.note_merge(b.label.clone(), &labels);
    }
    attrs.extend(matmul.attrs.clone());
    b.op("ks.PackedMatVec", &inputs, attrs)
}

struct RmsNorm {
    x: ValueId,
    /// It has the shape of the result, and repeats one row.
    gain: Option<ValueId>,
    epsilon: Attr,
    labels: Vec<Label>,
}

impl RmsNorm {
    /// The norm of whose rows the matrix `a` has some.
    fn before(graph: &Graph, a: ValueId) -> Option<RmsNorm> {
        let (Access { base, view }, depth) = (graph.access(a), graph.dims(a)[1]);
        let strides = view.strides(graph.dims(a))?;
        let has_whole_rows =
            strides[1].is(1) && [strides[0], view.offset()].iter().all(|at| at.exact_div(depth).is_some());
        let scaled = unconverted(graph, base);
        let last = whole_producer(graph, scaled).filter(|_| has_whole_rows)?;
        let Some(orders) = factors(last) else { return RmsNorm::giving(graph, scaled, depth) };
        orders.into_iter().find_map(|[unit, gain]| {
            let mut norm = RmsNorm::giving(graph, unconverted(graph, unit), depth)?;
            let strides = graph.access(gain).view.strides(graph.dims(norm.x))?;
            norm.gain = Some(gain);
            norm.labels.push(last.label.clone());
            strides[0].is(0).then_some(norm)
        })
    }

    /// The norm of rows of `depth` elements whose result is `unit`.
    fn giving(graph: &Graph, unit: ValueId, depth: Size) -> Option<RmsNorm> {
        let norm = whole_producer(graph, unit).filter(|norm| norm.op.computes(Primitive::Normalize))?;
        let x = norm.inputs[0]?;
        let fits = norm.attrs.get("centre") == Some(&Attr::Int(0)) && graph.dims(x)[1].is(depth);
        let (epsilon, labels) = (norm.attrs.get("epsilon")?.clone(), vec![norm.label.clone()]);
        (fits && graph.dtype(x) != DType::F64).then_some(RmsNorm { x, gain: None, epsilon, labels })
    }
}

/// What `id` is, before any changes of its float type. Kernels compute on all of these in f32.
fn unconverted(graph: &Graph, id: ValueId) -> ValueId {
    let is_conversion = |step: &&Operation| step.op.computes(Primitive::Cast) || step.op.computes(Primitive::StoreAs);
    let source = whole_producer(graph, id).filter(is_conversion).and_then(|conversion| conversion.inputs[0]);
    let is_single = |id: &ValueId| matches!(graph.dtype(*id), DType::F32 | DType::F16 | DType::BF16);
    source.filter(is_single).map_or(id, |source| unconverted(graph, source))
}
