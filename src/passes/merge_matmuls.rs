//! Merges the matmuls of one matrix with several weights, such as a layer's queries, keys and values, into one.

use std::sync::Arc;

use foldhash::HashMap;

use super::{PassContext, rewrite};
use crate::{
    Result,
    build::{Args, Builder},
    ir::{Attr, Graph, Label, Operation, ValueId, attrs},
    ops::{Op, Primitive},
};

/// Each part starts at a multiple of this many columns, so that matrix kernels can read it where it lies.
const COLUMN_STEP: usize = 8;

/// A matmul with a weight of `[columns, depth]`, and perhaps a constant added to each row.
struct Layer {
    op: Arc<Op>,
    x: ValueId,
    weight: ValueId,
    bias: Option<ValueId>,
    result: ValueId,
    /// The matmul's, and that of any sum with the bias.
    labels: [Label; 2],
}

pub(super) fn merge_matmuls(graph: Graph, context: &PassContext) -> Result<Graph> {
    let (readers, uses) = (graph.readers(), graph.use_counts());
    let mut families: HashMap<_, Vec<Layer>> = HashMap::default();
    for layer in graph.operations.iter().filter_map(|matmul| layer(&graph, matmul, &readers, &uses)) {
        // A layer with an epilogue of its own would lose it.
        let has_epilogue = readers[layer.result.index()].iter().any(|reader| reader.op.is_elementwise());
        if !has_epilogue {
            let types = [layer.weight, layer.result].map(|id| graph.dtype(id));
            let key = (
                layer.op.clone(),
                graph.access(layer.x),
                graph.dims(layer.x)[1].key(),
                types,
                layer.bias.map(|bias| graph.dtype(bias)),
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
            let matmul = operation.given_inputs().find_map(|id| b.producer(id).filter(|_| family[0].bias.is_some()));
            let x = matmul.map_or(operation.inputs[0], |matmul| matmul.inputs[0]).unwrap_or(family[0].x);
            b.graph.note_merge(operation.label.clone(), family.iter().flat_map(|layer| &layer.labels));
            parts.extend(merge(b, x, family)?);
        }
        Ok(parts.remove(&result).map(|part| vec![part]))
    })
}

fn layer(graph: &Graph, matmul: &Operation, readers: &[Vec<Arc<Operation>>], uses: &[usize]) -> Option<Layer> {
    let (&[Some(x), Some(weight)], &[result]) = (&matmul.inputs[..], &matmul.outputs[..]) else { return None };
    let &[rows, columns] = graph.dims(result) else { return None };
    let is_layer = matmul.op.computes(Primitive::Matmul) && matmul.attrs.get("b_transposed") == Some(&Attr::Int(1));
    // A node that half precision keeps in f32 may still be given f16, and such a matmul cannot be built anew.
    let is_layer = is_layer && graph.dtype(x) == graph.dtype(weight);
    if !is_layer || !graph.is_known(weight) || graph.is_constant(x) || !columns.is_multiple_of(COLUMN_STEP) {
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
    Some(Layer { op: matmul.op.clone(), x, weight, bias: bias.map(|(bias, _)| bias), result, labels })
}

/// Each layer's old result, and the columns of the joint result that stand for it.
fn merge(b: &mut Builder, x: ValueId, family: &[Layer]) -> Result<Vec<(ValueId, ValueId)>> {
    let widths: Vec<usize> = family.iter().map(|layer| b.fixed_shape(layer.weight)[0]).collect();
    let weights = b.op("Concat", &Vec::from_iter(family.iter().map(|layer| layer.weight)), attrs! { axis: 0 })?;
    let dtype = b.dtype(family[0].result);
    let mut joint =
        b.call(Args::new(&family[0].op, vec![Some(x), Some(weights)], attrs! { b_transposed: true }, 1))?[0];

    let first_row = |(bias, &width): (ValueId, &usize)| b.strided(bias, &[width], &[1], 0);
    let biases =
        family.iter().filter_map(|layer| layer.bias).zip(&widths).map(first_row).collect::<Result<Vec<_>>>()?;
    if !biases.is_empty() {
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
