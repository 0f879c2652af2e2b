//! The typed graph.

mod attr;
pub(crate) mod model;

pub use attr::Attr;
pub(crate) use attr::Attrs;
