//! Follows exponentials, which outgrow f16 at an argument of 11, until something brings them back.

use super::TypedInput;
use crate::{
    ir::{Attr, Attrs},
    ops::{Op, Primitive},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Growth {
    Usual,
    /// The largest of some values.
    Peak,
    /// Computed from values and their peak, as a softmax's argument is, so that its exponential is at most 1.
    BelowPeak,
    /// An exponential, or sums and multiples of some that have not been divided by their total.
    Exponential,
}

impl Growth {
    /// For the results of `op`.
    pub fn of(op: &Op, attrs: &Attrs, operands: &[TypedInput]) -> Growth {
        use Primitive::{Add, Cast, Concat, Copy, Neg, Reduce, Square, StoreAs, Where};
        let computed = || operands.iter().filter(|operand| !operand.estimate.is_fixed);
        let has = |growth: Growth| computed().any(|operand| operand.estimate.growth == growth);

        // A power's exponent is its last operand.
        let exponent = operands.last().filter(|exponent| !exponent.estimate.is_fixed);
        if op.elementwise().is_some_and(|body| body.is_wide) && !op.computes(Square) && exponent.is_some() {
            return if has(Growth::BelowPeak) { Growth::Usual } else { Growth::Exponential };
        }
        if op.computes(Reduce) && matches!(attrs.get("combine"), Some(Attr::Text(combine)) if combine == "max") {
            return Growth::Peak;
        }
        if op.is_elementwise() && (has(Growth::Peak) || has(Growth::BelowPeak)) {
            return Growth::BelowPeak;
        }
        let passes_on = [Add, Cast, Concat, Copy, Neg, Reduce, Square, StoreAs, Where].map(|law| op.computes(law));
        let is_carried = |operand: &TypedInput| operand.is_factor || passes_on.contains(&true);
        let is_normalised = computed().any(|operand| operand.is_divisor);
        if !is_normalised && computed().any(|it| it.estimate.growth == Growth::Exponential && is_carried(it)) {
            Growth::Exponential
        } else {
            Growth::Usual
        }
    }
}
