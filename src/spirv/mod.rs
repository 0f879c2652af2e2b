//! Reading, printing and rewriting SPIR-V modules, Vulkan's or OpenCL's.
//!
//! Every function takes a module as words in either byte order, and returns words in this machine's.

mod grammar;
mod parse;
mod reflect;
mod strip;
mod text;
mod words;

pub use reflect::{
    Binding, BindingKind, EntryPoint, Kind, MatrixProduct, MatrixRole, MatrixScope, MatrixType, PushConstant,
    Reflection, SpecConstant, reflect,
};
pub(crate) use reflect::{Demand, Trait};
pub use strip::strip_names;
pub use text::{disassemble, disassemble_exact};
pub use words::{from_bytes, to_bytes};
