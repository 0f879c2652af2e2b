//! A case as a graph.

use std::sync::Arc;

use super::cases::{Case, CaseInput};
use crate::{
    Result, Tensor, TensorType,
    build::{Args, Builder},
    ir::{Def, Graph, Label, ValueId, attrs},
    ops::{Op, Ops},
};

/// The op itself, as the body of a case's graph.
pub(super) fn apply(b: &mut Builder, args: Args) -> Result<Vec<ValueId>> {
    b.call(args)
}

impl Case {
    /// The graph of what `body` makes of the inputs, which are all constants if `are_known`, and those that are not.
    pub fn graph(
        &self,
        op: &Arc<Op>,
        ops: &Ops,
        are_known: bool,
        body: impl FnOnce(&mut Builder, Args) -> Result<Vec<ValueId>>,
    ) -> Result<(Graph, Vec<(String, Tensor)>)> {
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
        for (k, mut id) in body(&mut b, args)?.into_iter().enumerate().take(self.outputs) {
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
        b.graph.prune();
        Ok((b.graph, fed))
    }
}
