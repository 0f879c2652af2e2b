//! Ops that move elements and compute none.

mod computed;
mod diagonals;
mod index;
mod mask;
mod pad;
mod places;
mod scatter;
mod view;

pub(super) use computed::{PAD, SLICE};
pub(super) use diagonals::ONE_HOT;

use super::Rules;

pub(super) const FAMILY: &[Rules] =
    &[diagonals::RULES, index::RULES, mask::RULES, pad::RULES, scatter::RULES, view::RULES];
