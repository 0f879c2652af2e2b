//! Half precision: stores a model's f32 tensors as f16 wherever that is safe and saves time.
//!
//! Kernels compute in f32 whatever the storage, so this changes only types and converts weights. f16 starts at
//! large weights and at the inputs of matrix products, and flows on from there. What is computed only from indices,
//! masks and statistics never meets it, and stays f32; so does anything that a constant beyond f16's range went into.

use foldhash::{HashMap, HashSet};
use half::{f16, slice::HalfFloatSliceExt};
use rayon::prelude::*;

use super::rewrite;
use crate::{
    DType::{F16, F32},
    Result, Tensor,
    build::Builder,
    graph::{Def, Graph, Label, Value, ValueId},
    ops::Ops,
};

/// Constants with fewer elements stay f32, unless a matrix product takes them.
const LARGE_WEIGHT: usize = 1 << 16;
const F16_MAX: f32 = 65504.0;

/// Nodes for which `keeps_f32` holds read and write what they did before.
pub(crate) fn halve(graph: Graph, ops: &Ops, keeps_f32: impl Fn(&Label) -> bool) -> Result<Graph> {
    let outputs: HashSet<ValueId> = graph.outputs.iter().map(|&(_, id)| graph.base(id)).collect();
    let mut halver = Halver::default();
    rewrite(graph, ops, |b, operation| {
        let op = ops.find(&operation.op)?;
        if keeps_f32(&operation.label) {
            return Ok(None);
        }
        let (mut meets_f16, mut meets_huge) = (false, false);
        for (position, input) in operation.inputs.iter_mut().enumerate() {
            let Some(input) = input else { continue };
            let for_matrix = op.input_at(position).is_some_and(|declared| op.narrow.contains(&declared.name));
            let is_huge = halver.is_huge(b, *input);
            let is_large_weight = b.is_constant(*input) && b.len(b.base(*input)) >= LARGE_WEIGHT && !is_huge;
            if b.dtype(*input) == F32 && (for_matrix || is_large_weight) {
                *input = halver.narrow(b, *input)?;
            }
            meets_f16 |= b.dtype(*input) == F16;
            meets_huge |= is_huge && op.expr.is_some();
        }
        if meets_huge {
            halver.huge.extend(operation.outputs.iter().map(|&output| (output, true)));
        }
        // An explicit conversion to f32 asks for f32.
        if !meets_f16 || meets_huge || op.fold.as_deref() == Some("cast") && *operation.op != *"ks.StoreAs" {
            return Ok(None);
        }
        let mut halved = operation.clone();
        for (position, output) in halved.outputs.iter_mut().enumerate() {
            let is_wide = op.outputs.get_index(position).is_some_and(|(_, declared)| declared.wide);
            if b.dtype(*output) == F32 && !is_wide && !outputs.contains(output) {
                let Value { name, ty, .. } = b[*output].clone();
                *output = b.graph.add_value(name, ty.with_dtype(F16), Def::Scratch);
            }
        }
        b.keep(halved.clone());
        Ok(Some(halved.outputs))
    })
}

#[derive(Default)]
struct Halver {
    /// Whether a value holds, or was computed from, a finite constant that f16 cannot hold.
    huge: HashMap<ValueId, bool>,
    weights: HashMap<ValueId, ValueId>,
}

impl Halver {
    fn is_huge(&mut self, graph: &Graph, id: ValueId) -> bool {
        *self.huge.entry(graph.base(id)).or_insert_with(|| {
            let constant = graph.constant_base(id).filter(|tensor| tensor.dtype() == F32);
            let overflows = |value: f32| value.is_finite() && value.abs() > F16_MAX;
            constant.is_some_and(|tensor| {
                let scan = || floats(tensor.bytes()).fold(false, |any, value| any | overflows(value));
                graph.memo.get(format_args!("overflows f16"), tensor.shared_bytes(), scan)
            })
        })
    }

    fn narrow(&mut self, b: &mut Builder, id: ValueId) -> Result<ValueId> {
        let (access, shape) = (b.access(id), b.shape(id).to_vec());
        let narrowed = match (self.weights.get(&access.base), b.constant_base(id)) {
            (Some(&narrowed), _) => narrowed,
            (None, Some(tensor)) => {
                let halved = b
                    .memo
                    .try_get(format_args!("halve {}", tensor.ty()), [tensor.shared_bytes()], || saturated(tensor))?;
                b.add_constant(halved)
            }
            (None, None) => return b.store_as(id, F16),
        };
        self.weights.insert(access.base, narrowed);
        b.view(narrowed, &access.view, &shape)
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> + '_ {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

/// An f32 tensor as f16, with finite values kept finite.
fn saturated(tensor: &Tensor) -> Result<Tensor> {
    const BLOCK: usize = 1 << 12;
    let mut bytes = vec![0; tensor.bytes().len() / 2];
    bytes.par_chunks_mut(BLOCK * 2).zip(tensor.bytes().par_chunks(BLOCK * 4)).for_each(|(to, from)| {
        let clamp = |value: f32| if value.is_finite() { value.clamp(-F16_MAX, F16_MAX) } else { value };
        let wide: Vec<f32> = floats(from).map(clamp).collect();
        let mut narrow = vec![f16::ZERO; wide.len()];
        narrow.convert_from_f32_slice(&wide);
        to.copy_from_slice(bytemuck::cast_slice(&narrow));
    });
    Tensor::from_bytes(tensor.ty().with_dtype(F16), bytes)
}
