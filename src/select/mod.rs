//! Which kernel computes an operation, and with which tuning values: the cheapest, unless a tuning file knows better.

mod problem;
mod tuning;

pub(crate) use problem::{Chooser, Problem, Selector};
pub use tuning::Tuning;
#[cfg(feature = "runtime")]
pub(crate) use tuning::TuningEntry;
