//! What each value is made of, found from the inputs on.

use super::{TypedInput, floats, growth::Growth};
use crate::{
    DType, Tensor,
    ir::{Attr, Attrs, Graph, ValueId},
    ops::Op,
};

const F16_MAX: f32 = 65504.0;
pub(super) const F16_LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// From here on, f16 keeps less than a sixteenth of a unit: such a constant is a mask or a position, or may overflow.
const LARGE_CONSTANT: f32 = 64.0;
/// The magnitude that integers and inputs are taken to have, so that a scale which brings them to 1 is not tiny.
const RAW_MAGNITUDE: f32 = 128.0;
/// How far above its magnitude a value that depends on the inputs is expected to reach.
const HEADROOM: f32 = 32.0;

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
    /// Some of it is too small for f16, and that part counts.
    pub is_faint: bool,
    pub growth: Growth,
}

impl Estimate {
    /// For an input or a constant.
    pub fn of_source(graph: &Graph, id: ValueId) -> Estimate {
        let (is_f32, is_fixed) = (graph.dtype(id) == DType::F32, graph.is_constant(id));
        let mut estimate = Estimate {
            magnitude: 1.0,
            is_wide: is_f32,
            is_half: false,
            follows_half: false,
            is_fixed,
            is_faint: false,
            growth: Growth::Usual,
        };
        if let Some(peak) = peak_of_constant(graph, id) {
            (estimate.magnitude, estimate.is_wide) = (unless_usual(peak), peak >= LARGE_CONSTANT);
        }
        estimate
    }

    /// For the results of `op`, while they are f32.
    pub fn of_result(op: &Op, attrs: &Attrs, operands: &[TypedInput]) -> Estimate {
        // A kernel's integers only say which of its floats to take.
        let selects = !op.is_elementwise() && operands.iter().any(|operand| operand.dtype.is_float());
        let is_number = |operand: &&TypedInput| operand.dtype.is_float() || operand.dtype != DType::Bool && !selects;
        let numbers = Vec::from_iter(operands.iter().filter(is_number));
        let is_wide = |operand: &&TypedInput| match operand.dtype {
            DType::F32 | DType::F16 | DType::BF16 => operand.estimate.is_wide,
            dtype => dtype.size() > 1,
        };
        let is_fixed = operands.iter().all(|operand| operand.estimate.is_fixed);
        let magnitude = scaled_magnitude(op, attrs, &numbers).unwrap_or_else(|| largest_magnitude(&numbers, is_fixed));
        // A huge constant beside anything but a layer's values is a mask, of which a softmax will leave nothing.
        let is_amplified = numbers.iter().any(|TypedInput { estimate, is_factor, is_for_matrix_units, .. }| {
            *is_for_matrix_units || !estimate.is_fixed && (estimate.magnitude > 1.0 || estimate.is_half && *is_factor)
        });
        Estimate {
            magnitude: if is_fixed || is_amplified { magnitude } else { magnitude.min(1.0) },
            is_wide: op.elementwise().is_some_and(|body| body.is_wide)
                || operands.is_empty()
                || numbers.iter().any(is_wide),
            is_half: false,
            follows_half: operands.iter().any(|operand| operand.estimate.follows_half),
            is_fixed,
            is_faint: operands.iter().any(|operand| operand.estimate.is_faint),
            growth: Growth::of(op, attrs, operands),
        }
    }

    /// For the same value in f16. A large weight still makes for large results.
    pub fn narrowed(self) -> Estimate {
        let (magnitude, is_wide) = if self.is_fixed { (self.magnitude, self.is_wide) } else { (1.0, false) };
        Estimate { magnitude, is_wide, is_half: true, follows_half: true, ..self }
    }

    /// Whether it is not known to be beyond f16. What only may be too large is checked as it is stored.
    pub fn fits_f16(self) -> bool {
        let limit = if self.is_fixed { F16_MAX } else { F16_MAX / HEADROOM };
        let is_in_range = self.magnitude == 0.0 || (F16_LEAST_NORMAL..=limit).contains(&self.magnitude);
        is_in_range && !self.is_faint && self.growth != Growth::Exponential
    }
}

fn unless_usual(magnitude: f32) -> f32 {
    if (F16_LEAST_NORMAL..LARGE_CONSTANT).contains(&magnitude) { 1.0 } else { magnitude }
}

/// The magnitude of the result, if `op` has factors.
fn scaled_magnitude(op: &Op, attrs: &Attrs, operands: &[&TypedInput]) -> Option<f32> {
    operands.iter().find(|operand| operand.is_factor)?;
    let mut product = 1.0;
    for TypedInput { dtype, estimate, is_factor, is_divisor, .. } in operands {
        let is_raw = !dtype.is_float() || estimate.is_wide && !estimate.is_fixed && estimate.magnitude == 1.0;
        if *is_factor {
            product *= if is_raw && op.is_elementwise() { RAW_MAGNITUDE } else { estimate.magnitude };
        } else if *is_divisor && estimate.magnitude > 0.0 {
            product /= estimate.magnitude;
        }
    }
    for name in &op.properties.factors {
        if let Some(&Attr::Float(factor)) = attrs.get(name) {
            product *= unless_usual(factor.abs() as f32);
        }
    }
    Some(product)
}

/// The magnitude of a result that is of the order of its largest operand. A norm's `activations` do not count.
fn largest_magnitude(operands: &[&TypedInput], is_fixed: bool) -> f32 {
    let magnitudes = operands.iter().filter(|operand| !operand.is_activation).map(|operand| match operand.estimate {
        _ if !operand.dtype.is_float() => RAW_MAGNITUDE,
        constant if constant.is_fixed && !is_fixed => constant.magnitude.min(1.0),
        estimate => estimate.magnitude,
    });
    magnitudes.reduce(f32::max).unwrap_or(1.0)
}

/// The largest finite magnitude in the f32 constant that `id` is a view of.
pub(super) fn peak_of_constant(graph: &Graph, id: ValueId) -> Option<f32> {
    let tensor = graph.constant_base(id).filter(|tensor| tensor.dtype() == DType::F32)?;
    Some(graph.memo.get(format_args!("peak"), [tensor.shared_bytes()], || peak(tensor)))
}

fn peak(tensor: &Tensor) -> f32 {
    // Magnitudes are in the order of their bits, and a maximum of integers is vectorised.
    let bits = floats(tensor.bytes()).map(|value| if value.is_finite() { value.abs().to_bits() } else { 0 });
    f32::from_bits(bits.max().unwrap_or(0))
}
