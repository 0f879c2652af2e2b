//! Constants and control flow.

mod constant;
mod control;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[constant::RULES, control::RULES];
