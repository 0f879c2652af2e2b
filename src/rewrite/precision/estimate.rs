//! What each value is made of, found from the inputs on.

use super::{Operand, floats};
use crate::{
    DType, Tensor,
    graph::{Graph, ValueId},
    ops::Op,
};

const F16_MAX: f32 = 65504.0;
const F16_LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// From here on, f16 keeps less than a sixteenth of a unit: such a constant is a mask or a position, or may overflow.
const LARGE_CONSTANT: f32 = 64.0;
/// The magnitude that integers are taken to have, so that the tiny scale of a quantised weight does not make it tiny.
const INTEGER_MAGNITUDE: f32 = 128.0;

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// The order of its largest element, as far as unusual constants tell; and otherwise 1.
    magnitude: f32,
    /// It may have more range or more digits than f16 holds, and so may what is computed from it.
    pub is_wide: bool,
    /// It is f32 in the model, and stored as f16.
    pub is_half: bool,
    /// It is half, or depends on something that is.
    pub follows_half: bool,
    /// It depends on weights alone.
    pub is_fixed: bool,
}

impl Estimate {
    /// For an input or a constant.
    pub fn of_source(graph: &Graph, id: ValueId) -> Estimate {
        let (is_f32, is_fixed) = (graph.dtype(id) == DType::F32, graph.is_constant(id));
        let mut estimate = Estimate { magnitude: 1.0, is_wide: is_f32, is_half: false, follows_half: false, is_fixed };
        if let Some(tensor) = graph.constant_base(id).filter(|_| is_f32) {
            let peak = graph.memo.get(format_args!("peak"), tensor.shared_bytes(), || peak(tensor));
            estimate.is_wide = peak >= LARGE_CONSTANT;
            if !(F16_LEAST_NORMAL..LARGE_CONSTANT).contains(&peak) {
                estimate.magnitude = peak;
            }
        }
        estimate
    }

    /// For the results of `op`, while they are f32.
    pub fn of_result(graph: &Graph, op: &Op, operands: &[Operand]) -> Estimate {
        let has_float = operands.iter().any(|operand| graph.dtype(operand.value).is_float());
        let mut is_wide = op.wide || operands.is_empty();
        let (mut product, mut largest) = (None, None);
        for operand in operands {
            let (dtype, estimate) = (graph.dtype(operand.value), operand.estimate);
            let magnitude = match dtype {
                DType::Bool => continue,
                _ if dtype.is_float() => {
                    is_wide |= estimate.is_wide || dtype == DType::F64;
                    estimate.magnitude
                }
                // A kernel's integers only say which of its floats to take.
                _ if op.expr.is_none() && has_float => continue,
                _ => {
                    is_wide |= dtype.size() > 1;
                    INTEGER_MAGNITUDE
                }
            };
            if operand.is_factor {
                product = Some(magnitude * product.unwrap_or(1.0));
            } else if !operand.is_activation {
                largest = Some(magnitude.max(largest.unwrap_or(0.0)));
            }
        }
        Estimate {
            magnitude: product.or(largest).unwrap_or(1.0),
            is_wide,
            is_half: false,
            follows_half: operands.iter().any(|operand| operand.estimate.follows_half),
            is_fixed: operands.iter().all(|operand| operand.estimate.is_fixed),
        }
    }

    /// For the same value in f16. A large weight still makes for large results.
    pub fn narrowed(self) -> Estimate {
        Estimate { magnitude: 1.0, is_wide: self.is_wide && self.is_fixed, is_half: true, follows_half: true, ..self }
    }

    /// Whether it is not known to be beyond f16. What only may be too large is checked as it is stored.
    pub fn fits_f16(self) -> bool {
        let is_tiny = self.magnitude > 0.0 && self.magnitude < F16_LEAST_NORMAL;
        let is_huge = self.is_fixed && self.magnitude > F16_MAX;
        !is_tiny && !is_huge
    }
}

/// The largest finite magnitude in an f32 tensor.
fn peak(tensor: &Tensor) -> f32 {
    // Magnitudes are in the order of their bits, and a maximum of integers is vectorised.
    let bits = floats(tensor.bytes()).map(|value| if value.is_finite() { value.abs().to_bits() } else { 0 });
    f32::from_bits(bits.max().unwrap_or(0))
}
