//! A template-based kernel generator for Vulkan.

#[macro_use]
mod error;
#[doc(hidden)]
pub mod cli;
mod files;
mod module;
mod spelling;
pub mod spirv;
pub mod target;
mod tensor;

#[cfg(feature = "compiler")]
mod build;
#[cfg(feature = "compiler")]
mod compiler;
#[cfg(feature = "compiler")]
mod fuse;
#[cfg(feature = "compiler")]
mod graph;
#[cfg(feature = "compiler")]
mod import;
#[cfg(feature = "compiler")]
mod lower;
#[cfg(feature = "compiler")]
mod ops;
#[cfg(feature = "compiler")]
mod plan;
#[cfg(feature = "compiler")]
mod rewrite;
#[cfg(feature = "runtime")]
pub mod runtime;
#[cfg(feature = "compiler")]
mod select;
#[cfg(feature = "compiler")]
mod shader;
#[cfg(feature = "compiler")]
mod template;

pub use error::{Error, ErrorKind, Result};
pub use module::{Module, Signature};
#[cfg(feature = "runtime")]
pub use runtime::{Device, Runner};
pub use target::Target;
pub use tensor::{DType, Element, Tensor, TensorType, npz};
#[cfg(feature = "compiler")]
pub use {
    compiler::{Compiled, Compiler, Options, Precision, compile_shader},
    graph::{Attr, model::Model},
    lower::Node,
    shader::Shader,
};
