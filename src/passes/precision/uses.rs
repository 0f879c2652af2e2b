//! What each value is for, found from the outputs back.

use foldhash::HashSet;

use crate::{
    DType,
    ir::{Graph, ValueId},
    passes::PassContext,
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
    pub fn of(graph: &Graph, context: &PassContext) -> Uses {
        let outputs = graph.outputs.iter().map(|&(_, id)| graph.base(id)).collect();
        let mut uses = Uses { outputs, ..Uses::default() };
        for operation in graph.operations.iter().rev() {
            let op = &operation.op;
            let is_layer = !op.properties.narrow.is_empty() || !op.properties.activations.is_empty();
            let wants_every_digit = |&output: &ValueId| match graph.dtype(output) {
                DType::F32 => uses.exact.contains(&output) && !is_layer,
                DType::F16 | DType::BF16 | DType::Bool => false,
                _ => op.is_elementwise(),
            };
            let is_exact = operation.outputs.iter().any(wants_every_digit);

            for (position, input) in operation.inputs.iter().enumerate() {
                let (&Some(input), Some(declared)) = (input, op.input_at(position)) else { continue };
                let (base, name) = (graph.base(input), &declared.name);
                if is_exact || op.properties.exact.contains(name) {
                    uses.exact.insert(base);
                }
                if (op.properties.narrow.contains(name) || op.properties.activations.contains(name))
                    && !context.keeps_f32(&operation.label)
                {
                    uses.activations.insert(base);
                }
            }
        }
        uses
    }
}
