//! Attention, recurrent layers, and what surrounds them.

mod attention;
mod attention_steps;
mod layers;
mod recurrent;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[attention::RULES, attention_steps::RULES, layers::RULES, recurrent::RULES];
