//! A template-based kernel generator for Vulkan.

#[macro_use]
mod error;
#[doc(hidden)]
pub mod cli;
mod files;
mod module;
pub mod spirv;
pub mod target;
mod tensor;

#[cfg(feature = "compiler")]
mod graph;
#[cfg(feature = "compiler")]
mod import;
#[cfg(feature = "runtime")]
pub mod runtime;

pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "compiler")]
pub use graph::model::Model;
pub use module::{Module, Signature};
#[cfg(feature = "runtime")]
pub use runtime::{Device, Runner};
pub use target::Target;
pub use tensor::{DType, Element, Tensor, TensorType, npz};
