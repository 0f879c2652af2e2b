//! What each value is for, found from the outputs back.

use foldhash::HashSet;

use crate::{
    DType, Result,
    graph::{Graph, Label, ValueId},
    ops::Ops,
};

/// Sets of the values that have memory of their own.
#[derive(Default)]
pub(super) struct Uses {
    pub outputs: HashSet<ValueId>,
    /// What a layer takes in, such as a residual stream. f16 serves for it, whatever it was computed from.
    pub activations: HashSet<ValueId>,
    /// Positions, angles and indices, and all that they are computed from since the last layer.
    pub exact: HashSet<ValueId>,
}

impl Uses {
    pub fn of(graph: &Graph, ops: &Ops, keeps_f32: impl Fn(&Label) -> bool) -> Result<Uses> {
        let outputs = graph.outputs.iter().map(|&(_, id)| graph.base(id)).collect();
        let mut uses = Uses { outputs, ..Uses::default() };
        for operation in graph.operations.iter().rev() {
            let op = ops.find(&operation.op)?;
            let is_layer = !op.narrow.is_empty() || !op.activations.is_empty();
            let wants_every_digit = |&output: &ValueId| match graph.dtype(output) {
                DType::F32 => uses.exact.contains(&output) && !is_layer,
                DType::F16 | DType::BF16 | DType::Bool => false,
                _ => op.expr.is_some(),
            };
            let is_exact = operation.outputs.iter().any(wants_every_digit);

            for (position, input) in operation.inputs.iter().enumerate() {
                let (&Some(input), Some(declared)) = (input, op.input_at(position)) else { continue };
                let (base, name) = (graph.base(input), &declared.name);
                if is_exact || op.exact.contains(name) {
                    uses.exact.insert(base);
                }
                if (op.narrow.contains(name) || op.activations.contains(name)) && !keeps_f32(&operation.label) {
                    uses.activations.insert(base);
                }
            }
        }
        Ok(uses)
    }
}
