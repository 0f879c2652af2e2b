//! A case as a graph.

use std::sync::Arc;

use super::cases::{Case, CaseInput};
use crate::{
    Result, Tensor, TensorType,
    build::{Args, Builder, Count},
    ir::{Def, Graph, Label, ValueId, attrs},
    ops::{Op, Ops},
};

/// The op itself, as the body of a case's graph.
pub(super) fn apply(b: &mut Builder, args: Args) -> Result<Vec<ValueId>> {
    b.call(args)
}

pub(super) struct CaseGraph {
    /// Its outputs are the results, then a count for each of them that is counted, and any generator's next state.
    pub graph: Graph,
    /// The inputs that are not constants.
    pub inputs: Vec<(String, Tensor)>,
    pub result_count: usize,
    /// Each counted result's position and axis.
    counted: Vec<(usize, usize)>,
}

impl CaseGraph {
    /// The results among the graph's outputs, each cut to its count.
    pub fn results(&self, mut outputs: Vec<Tensor>, ops: &Ops) -> Result<Vec<Tensor>> {
        let counts = outputs.split_off(self.result_count);
        let mut b = Builder::new(Graph::default(), ops);
        for (&(position, axis), count) in self.counted.iter().zip(counts) {
            let (value, count) = (b.add_constant(outputs[position].clone()), b.add_constant(count));
            // A wrong count is the kernel's mistake, where an error of kind `Data` would be the case's.
            let filled = b.cut(Count { value, axis, count }).map_err(|error| error!(Invalid, "{}", error.message()))?;
            outputs[position] = b.known(filled)?;
        }
        Ok(outputs)
    }
}

impl Case {
    /// The graph of what `body` makes of the inputs, which are all constants if `are_known`.
    pub fn graph(
        &self,
        op: &Arc<Op>,
        ops: &Ops,
        are_known: bool,
        body: impl FnOnce(&mut Builder, Args) -> Result<Vec<ValueId>>,
    ) -> Result<CaseGraph> {
        let (mut b, mut fed) = (Builder::new(Graph::default(), ops), Vec::new());
        b.label = Label { name: op.name.clone(), op: op.name.clone() };
        let mut declare = |CaseInput { name, tensor, is_constant }: &CaseInput| {
            let (mut shape, rank) = (tensor.shape().to_vec(), tensor.shape().len());
            let is_view = self.is_fused && !is_constant && rank > 1;
            if is_view {
                shape.swap(rank - 2, rank - 1);
            }
            let tensor = Tensor::from_shared(TensorType::new(tensor.dtype(), shape)?, tensor.shared_bytes())?;
            let id = if *is_constant || are_known {
                b.add_constant(tensor)
            } else {
                let id = b.graph.add_value(name.as_str().into(), tensor.ty().clone(), Def::Input);
                b.graph.inputs.push(id);
                fed.push((name.clone(), tensor));
                id
            };
            if is_view { b.move_axis(id, rank - 2, rank - 1) } else { Ok(id) }
        };
        let inputs = self.inputs.iter().map(|input| input.as_ref().map(&mut declare).transpose());
        let inputs = inputs.collect::<Result<_>>()?;
        let args = Args::new(op, inputs, self.attrs.clone(), self.outputs);
        let (mut counted, mut counts) = (Vec::new(), Vec::new());
        for (k, mut id) in body(&mut b, args)?.into_iter().enumerate().take(self.outputs) {
            if let Some(Count { axis, count, .. }) = b.count_of(id) {
                counted.push((k, axis));
                counts.push((format!("the count of {}", op.output_name(k)), count));
            }
            if self.is_fused && b.dtype(id).is_float() {
                let one = b.scalar(b.dtype(id), 1.0)?;
                id = b.op("Sub", &[one, id], attrs! {})?;
            }
            if b.producer(id).is_some() {
                let base = b.base(id);
                b.graph.rename(base, op.output_name(k));
            }
            b.graph.outputs.push((op.output_name(k), id));
        }
        let result_count = b.graph.outputs.len();
        b.graph.outputs.extend(counts);
        b.advance_generator()?;
        b.graph.prune();
        Ok(CaseGraph { graph: b.graph, inputs: fed, result_count, counted })
    }
}
