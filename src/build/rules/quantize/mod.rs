//! Quantised and packed numbers.

mod integer;
mod linear;
mod packed;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[integer::RULES, linear::RULES, packed::RULES];
