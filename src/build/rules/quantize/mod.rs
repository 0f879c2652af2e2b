//! Quantised and packed numbers.

mod integer;
mod linear;
mod nbits;
mod packed;
mod repack;
mod weights;

pub(in crate::build) use weights::Dequantized;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[integer::RULES, linear::RULES, nbits::RULES, packed::RULES];
