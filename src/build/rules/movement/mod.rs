//! Ops that move elements and compute none.

mod diagonals;
mod index;
mod mask;
mod pad;
mod places;
mod scatter;
mod view;

use super::Rules;

pub(super) const FAMILY: &[Rules] =
    &[diagonals::RULES, index::RULES, mask::RULES, pad::RULES, scatter::RULES, view::RULES];
