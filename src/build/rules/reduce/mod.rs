//! Reductions, orderings and losses.

mod integers;
pub(super) mod lines;
mod loss;
mod order;
pub(super) mod reductions;
pub(super) mod stages;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[loss::RULES, order::RULES, reductions::RULES];
