//! Resizing and sampling images.

mod positions;
mod resize;
mod resize_axis;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[positions::RULES, resize::RULES];
