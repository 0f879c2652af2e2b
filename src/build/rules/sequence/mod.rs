//! Attention, recurrent layers, and what surrounds them.

mod attention;
mod layers;
mod recurrent;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[attention::RULES, layers::RULES, recurrent::RULES];
