//! Convolution and pooling.

pub(super) mod conv;
mod conv_transpose;
pub(super) mod geometry;
mod pool;
mod upsampled;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[conv::RULES, conv_transpose::RULES, pool::RULES];
