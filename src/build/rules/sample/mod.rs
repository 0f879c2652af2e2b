//! Resizing and sampling images.

mod positions;
mod resize;
mod resize_axis;
mod resize_free;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[positions::RULES, resize::RULES];
