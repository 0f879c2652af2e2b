//! Making new modules out of the instructions of others.

mod draft;
#[cfg(feature = "compiler")]
mod editor;
mod extract;
mod link;
mod merge;
#[cfg(all(feature = "compiler", feature = "runtime"))]
pub(crate) mod probes;
#[cfg(feature = "compiler")]
mod specials;
mod split;
mod symbols;

pub use link::link;
#[cfg(feature = "compiler")]
pub(crate) use specials::hide_specials;
pub use split::{Part, split_by_entry, split_by_kind};
