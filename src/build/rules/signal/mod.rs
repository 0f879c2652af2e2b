//! Fourier transforms and their filters.

mod fourier;
mod spectrum;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[fourier::RULES, spectrum::RULES];
