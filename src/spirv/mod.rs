//! Reading, printing and rewriting SPIR-V modules, Vulkan's or OpenCL's.
//!
//! Every function takes a module as words in either byte order, and returns words in this machine's.

mod debug_names;
mod grammar;
#[cfg(feature = "runtime")]
mod lockstep;
mod parse;
#[cfg(feature = "runtime")]
mod pin;
mod reflect;
mod rewrite;
mod strip;
mod text;
mod version;
mod words;

#[cfg(feature = "runtime")]
pub(crate) use lockstep::without_subgroup_waits;
#[cfg(feature = "runtime")]
pub(crate) use pin::pin_workgroup_count;
pub use reflect::{
    Binding, BindingKind, EntryPoint, Kind, MatrixProduct, MatrixRole, MatrixScope, MatrixType, PushConstant,
    PushedValue, Reflection, SpecConstant, reflect,
};
pub(crate) use reflect::{Demand, Trait};
#[cfg(feature = "compiler")]
pub(crate) use rewrite::hide_specials;
#[cfg(all(feature = "compiler", feature = "runtime"))]
pub(crate) use rewrite::probes;
pub use rewrite::{Part, link, split_by_entry, split_by_kind};
pub use strip::strip_names;
#[cfg(feature = "compiler")]
pub(crate) use text::{ListedLine, listing};
pub use text::{assemble, disassemble, disassemble_exact};
pub use version::Version;
pub use words::{from_bytes, to_bytes};
