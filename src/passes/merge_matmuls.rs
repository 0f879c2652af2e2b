//! Merges the matmuls of one matrix with several weights, such as a layer's queries, keys and values, into one.
//!
//! What merges does not depend on the number of rows, so that all of a model's shapes share the joined weights.

use std::sync::Arc;

use foldhash::HashMap;

use super::{PassContext, gating::Gating, rewrite};
use crate::{
    Result, Tensor, TensorType,
    build::{Args, Builder},
    ir::{Attr, Graph, Label, Operation, ValueId, attrs},
    ops::Primitive,
    tensor::Rope,
};

/// Each part starts at a multiple of this many columns, so that matrix kernels can read it where it lies.
const COLUMN_STEP: usize = 8;

/// A matmul with weights, and perhaps a constant added to each row.
struct Layer {
    matmul: Arc<Operation>,
    x: ValueId,
    /// Each has a row for each column of the result: one matrix, or a packed one's codes, scales and zeros.
    weights: Vec<ValueId>,
    bias: Option<ValueId>,
    result: ValueId,
    /// The matmul's, and that of any sum with the bias.
    labels: [Label; 2],
}

#[expect(clippy::mutable_key_type, reason = "a rope only caches its bytes, which never change")]
pub(super) fn merge_matmuls(graph: Graph, context: &PassContext) -> Result<Graph> {
    let (readers, uses, units) = (graph.readers(), graph.use_counts(), gated_units(&graph));
    let mut families: HashMap<_, Vec<Layer>> = HashMap::default();
    for layer in graph.operations.iter().filter_map(|matmul| layer(&graph, matmul, &readers, &uses)) {
        // A layer with an epilogue of its own loses it. Packed ones merge all the same, as each dispatch must prepare
        // its rows; but a gated unit keeps to itself, so that a matvec can take it in whole.
        let own = &readers[layer.result.index()];
        let has_epilogue = !own.is_empty() && own.iter().all(|reader| reader.op.is_elementwise());
        if !has_epilogue || layer.matmul.op.computes(Primitive::PackedMatmul) {
            let widths = layer.weights.iter().map(|&id| (graph.dtype(id), graph.fixed_shape(id)[1]));
            let key = (
                (layer.matmul.op.clone(), Vec::from_iter(layer.matmul.attrs.values().map(Attr::to_value))),
                (graph.access(layer.x), graph.dims(layer.x)[1].key()),
                Vec::from_iter(widths),
                // Half precision may keep a bias wider than the result.
                [layer.result, layer.bias.unwrap_or(layer.result)].map(|id| graph.dtype(id)),
                units.get(&layer.result),
            );
            families.entry(key).or_default().push(layer);
        }
    }
    let families: Vec<Vec<Layer>> = families.into_values().filter(|family| family.len() > 1).collect();
    let family_of: HashMap<ValueId, &Vec<Layer>> =
        families.iter().flat_map(|family| family.iter().map(move |layer| (layer.result, family))).collect();

    let mut parts = HashMap::default();
    rewrite(graph, context.ops, |b, operation| {
        let result = operation.outputs[0];
        if let Some(family) = family_of.get(&result).filter(|_| !parts.contains_key(&result)) {
            // The left factor is taken from this matmul, since an earlier merge may have replaced it.
            let is_sum = operation.op.is_elementwise();
            let matmul = operation.given_inputs().find_map(|id| b.producer(id).filter(|_| is_sum));
            let x = matmul.map_or(operation.inputs[0], |matmul| matmul.inputs[0]).unwrap_or(family[0].x);
            b.graph.note_merge(operation.label.clone(), family.iter().flat_map(|layer| &layer.labels));
            parts.extend(merge(b, x, family)?);
        }
        Ok(parts.remove(&result).map(|part| vec![part]))
    })
}

/// The result of the gated unit that each packed matmul's result is a half of.
fn gated_units(graph: &Graph) -> HashMap<ValueId, ValueId> {
    let is_packed =
        |&id: &ValueId| graph.producer(id).is_some_and(|matmul| matmul.op.computes(Primitive::PackedMatmul));
    let mut units = HashMap::default();
    for product in &graph.operations {
        let halves = Gating::of(graph, product).map(|gating| [gating.gate, gating.other]);
        if let Some(halves) = halves.filter(|halves| halves.iter().all(is_packed)) {
            units.extend(halves.map(|half| (graph.base(half), product.outputs[0])));
        }
    }
    units
}

fn layer(graph: &Graph, matmul: &Arc<Operation>, readers: &[Vec<Arc<Operation>>], uses: &[usize]) -> Option<Layer> {
    let (x, weights) = match matmul.inputs[..] {
        [Some(x), Some(weight)] if matmul.op.computes(Primitive::Matmul) => {
            // A node that half precision keeps in f32 may still be given f16, and such a matmul cannot be built anew.
            let is_layer =
                matmul.attrs.get("b_transposed") == Some(&Attr::Int(1)) && graph.dtype(x) == graph.dtype(weight);
            is_layer.then_some((x, vec![weight]))?
        }
        [Some(x), Some(codes), Some(scales), Some(zeros)] if matmul.op.computes(Primitive::PackedMatmul) => {
            (x, vec![codes, scales, zeros])
        }
        _ => return None,
    };
    let result = matmul.outputs[0];
    let &[rows, columns] = graph.dims(result) else { return None };
    let has_weights = weights.iter().all(|&weight| graph.is_known(weight));
    if !has_weights || graph.is_constant(x) || !columns.is_multiple_of(COLUMN_STEP) {
        return None;
    }
    let biased =
        readers[result.index()].first().filter(|add| add.op.computes(Primitive::Add) && uses[result.index()] == 1);
    let bias = biased
        .filter(|add| add.given_inputs().any(|id| graph.base(id) == result && graph.is_whole(id)))
        .and_then(|add| {
            let is_by_column =
                |id: &ValueId| graph.access(*id).view.strides(&[rows, columns]).is_some_and(|strides| strides[0].is(0));
            Some((add.given_inputs().find(|id| graph.is_constant(*id) && is_by_column(id))?, add.outputs[0]))
        });
    let result = bias.map_or(result, |(_, sum)| sum);
    let labels = [matmul.label.clone(), graph.producer(result)?.label.clone()];
    Some(Layer { matmul: matmul.clone(), x, weights, bias: bias.map(|(bias, _)| bias), result, labels })
}

/// Each layer's old result, and the columns of the joint result that stand for it.
fn merge(b: &mut Builder, x: ValueId, family: &[Layer]) -> Result<Vec<(ValueId, ValueId)>> {
    let widths: Vec<usize> = family.iter().map(|layer| b.fixed_shape(layer.weights[0])[0]).collect();
    let mut inputs = vec![Some(x)];
    for position in 0..family[0].weights.len() {
        inputs.push(Some(stack(b, family.iter().map(|layer| layer.weights[position]).collect())?));
    }
    let (matmul, dtype) = (&family[0].matmul, b.dtype(family[0].result));
    let mut joint = b.call(Args::new(&matmul.op, inputs, matmul.attrs.clone(), 1))?[0];

    if family.iter().any(|layer| layer.bias.is_some()) {
        let first_row = |(layer, &width): (&Layer, &usize)| match layer.bias {
            Some(bias) => b.strided(bias, &[width], &[1], 0),
            // Unlike 0, this changes no sign.
            None => b.filled(dtype, &[width], -0.0),
        };
        let biases = family.iter().zip(&widths).map(first_row).collect::<Result<Vec<_>>>()?;
        let bias = b.op("Concat", &biases, attrs! { axis: 0 })?;
        let widened = b.store_as(joint, b.dtype(bias))?;
        joint = b.op("Add", &[widened, bias], attrs! {})?;
    }
    let joint = b.store_as(joint, dtype)?;
    let starts = widths.iter().scan(0, |next, width| Some(std::mem::replace(next, *next + width)));
    family
        .iter()
        .zip(starts.zip(&widths))
        .map(|(layer, (start, &width))| Ok((layer.result, b.slice(joint, 1, start, width, 1)?)))
        .collect()
}

/// The rows of known matrices, one after another. The result shares their bytes.
fn stack(b: &mut Builder, parts: Vec<ValueId>) -> Result<ValueId> {
    let shape = [parts.iter().map(|&part| b.fixed_shape(part)[0]).sum(), b.fixed_shape(parts[0])[1]];
    let (dtype, first) = (b.dtype(parts[0]), b.splat(&b.access(parts[0])));
    if first.is_some() && parts.iter().all(|&part| b.splat(&b.access(part)) == first) {
        return b.strided(parts[0], &shape, &[0, 0], 0);
    }
    let pieces = parts.iter().map(|&part| Ok(b.known(part)?.shared_bytes())).collect::<Result<Vec<_>>>()?;
    Ok(b.add_constant(Tensor::from_rope(TensorType::new(dtype, shape)?, Rope::join(pieces))?))
}
