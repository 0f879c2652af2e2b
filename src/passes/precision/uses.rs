//! What each value is for, found from the outputs back.

use foldhash::HashSet;

use super::{
    estimate::peak_of_constant,
    faint::{has_element_under, outshines_faint},
};
use crate::{
    DType,
    ir::{Attr, Def, Graph, Operation, ValueId},
    ops::Primitive,
    passes::PassContext,
};

/// A factor of this size brings what f16 flushes to zero near to what f16 keeps of ordinary values.
const MAGNIFIER: f32 = 1024.0;

/// Sets of the values that have memory of their own.
#[derive(Default)]
pub(super) struct Uses {
    pub outputs: HashSet<ValueId>,
    /// What a layer takes in, such as a residual stream. f16 serves for it, whatever it was computed from.
    pub activations: HashSet<ValueId>,
    /// Positions, angles and indices, and all that they are computed from since the last layer.
    pub exact: HashSet<ValueId>,
    /// Values whose smallest parts count: they reach an output, a large factor or a quotient before any bias or
    /// layer drowns them.
    pub magnified: HashSet<ValueId>,
}

impl Uses {
    pub fn of(graph: &Graph, context: &PassContext) -> Uses {
        let outputs: HashSet<ValueId> = graph.outputs.iter().map(|&(_, id)| graph.base(id)).collect();
        let mut uses = Uses { magnified: outputs.clone(), outputs, ..Uses::default() };
        for operation in graph.operations.iter().rev() {
            let op = &operation.op;
            let is_layer = !op.properties.narrow.is_empty() || !op.properties.activations.is_empty();
            let wants_every_digit = |&output: &ValueId| match graph.dtype(output) {
                DType::F32 => uses.exact.contains(&output) && !is_layer,
                DType::F16 | DType::BF16 | DType::Bool => false,
                _ => op.is_elementwise(),
            };
            let is_exact = operation.outputs.iter().any(wants_every_digit);
            uses.note_magnified(graph, operation);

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

    pub fn magnifies_results(&self, operation: &Operation) -> bool {
        operation.outputs.iter().any(|output| self.magnified.contains(output))
    }

    fn note_magnified(&mut self, graph: &Graph, operation: &Operation) {
        let (op, properties) = (&operation.op, &operation.op.properties);
        let is_drowned = || {
            let is_layer = !properties.narrow.is_empty() && operation.given_inputs().any(|id| graph.is_constant(id));
            is_layer || op.computes(Primitive::Add) && operation.given_inputs().any(|id| outshines_faint(graph, id))
        };
        let is_large = |id: ValueId| peak_of_constant(graph, id).is_some_and(|peak| peak >= MAGNIFIER);
        let magnifies = |(position, input): (usize, &Option<ValueId>)| {
            let (&Some(input), Some(declared)) = (input, op.input_at(position)) else { return false };
            if properties.divisors.contains(&declared.name) {
                !graph.is_constant(input) || has_element_under(graph, input, MAGNIFIER.recip())
            } else if properties.factors.contains(&declared.name) && op.is_elementwise() {
                is_large(input) || matches!(graph[graph.base(input)].def, Def::Input)
            } else {
                (properties.narrow.contains(&declared.name) || properties.factors.contains(&declared.name))
                    && is_large(input)
            }
        };
        let is_large_attr =
            |name| matches!(operation.attrs.get(name), Some(Attr::Float(by)) if by.abs() as f32 >= MAGNIFIER);
        if operation.inputs.iter().enumerate().any(magnifies)
            || properties.factors.iter().any(is_large_attr)
            || self.magnifies_results(operation) && !is_drowned()
        {
            self.magnified.extend(operation.given_inputs().map(|id| graph.base(id)));
        }
    }
}
