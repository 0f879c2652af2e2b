//! Attention, recurrent layers, and what surrounds them.

mod attention;
mod attention_steps;
mod cache;
mod grouped;
mod layers;
mod multi_head;
mod recurrent;
mod rotary;

pub(crate) use cache::Cached;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[
    attention::RULES,
    attention_steps::RULES,
    cache::RULES,
    grouped::RULES,
    layers::RULES,
    multi_head::RULES,
    recurrent::RULES,
    rotary::RULES,
];
