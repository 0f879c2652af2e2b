//! Ops from around a network: features for classical models, and the steps of optimizers.

mod features;
mod optimizers;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[features::RULES, optimizers::RULES];
