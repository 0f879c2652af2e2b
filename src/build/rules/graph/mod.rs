//! Constants and control flow.

mod constant;
mod control;
mod stages;

pub(super) use control::control;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[constant::RULES, control::RULES, stages::RULES];
