//! Constants, sequences and control flow.

mod constant;
pub(super) mod containers;
mod control;
mod stages;

pub(super) use constant::RANGE;
pub(super) use control::control;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[constant::RULES, containers::RULES, control::RULES, stages::RULES];
