//! Making new modules out of the instructions of others.

mod draft;
mod extract;
mod link;
mod merge;
mod split;
mod symbols;

pub use link::link;
pub use split::{Part, split_by_entry, split_by_kind};
