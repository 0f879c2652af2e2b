//! Softmax and the norms.

mod norms;
mod rows;
pub(super) mod softmax;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[norms::RULES, softmax::RULES];
