//! ONNX's types of 2 and 4 bits and its 8-bit floats, which a graph holds as wider types with the same values.

use super::{Builder, rules};
use crate::{
    Result,
    ir::ValueId,
    ops::{Body, Op, Primitive},
};

impl Builder<'_> {
    /// Whether the model has `x` in one of those types.
    pub(super) fn is_widened(&self, x: ValueId) -> bool {
        self.producer(x).is_some_and(|producer| producer.op.computes(Primitive::Widen))
    }

    /// Refuses a node that would compute with the wider type's range or rounding.
    pub(super) fn admit_widened(&mut self, op: &Op, inputs: &mut [Option<ValueId>]) -> Result<()> {
        for input in inputs.iter_mut().flatten() {
            if !self.is_widened(*input) || matches!(op.body, Body::Rule(place) if rules::takes_widened(place)) {
                continue;
            }
            ensure!(
                op.computes(Primitive::Cast),
                Unsupported,
                "{:?} has a 2-bit, 4-bit or float8 type, which serves only for weights that are dequantised or cast",
                self[*input].name
            );
            // A cast to the wider type itself must still give a value of its own.
            *input = self.copy(*input)?;
        }
        Ok(())
    }
}
