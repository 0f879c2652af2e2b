//! Resizing and sampling images.

mod positions;
mod resize;
mod resize_axis;
mod resize_computed;
mod resize_free;
mod tap_table;

pub(super) use resize_computed::RESIZE;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[positions::RULES, resize::RULES];
