//! A template-based kernel generator for Vulkan: GLSL templates in, ONNX models on any GPU out.
//!
//! A `Session` opens a model or a module and runs it on named tensors, whatever their shapes. Beneath it:
//!
//! A `Compiler` turns a `Model` into a [`Module`] for a [`Target`]. A `Device` loads the module into a `Runner`, which
//! records its commands once and submits them on each run.
//!
//! ```
//! # #[cfg(all(feature = "compiler", feature = "runtime"))] {
//! use kernsmith::{Compiler, Device, Model, Options, npz};
//!
//! let device = Device::open()?;
//! let model = Model::open("examples/classifier.json")?;
//! let module = Compiler::new(device.target().clone())?.compile(&model, &Options::new())?.into_module();
//! let outputs = device.load(&module)?.run(npz::read("examples/classifier.inputs.npz")?)?;
//! assert_eq!(outputs["probabilities"].shape(), [2, 10]);
//! # }
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! [`Module::save`] writes a `.ksm` file, which [`Module::open`] verifies and which runs with no shader compiler.
//!
//! # One kernel
//!
//! A `Kernel` is a template that you call on tensors, and a `Check` tries it, or any op, against a closure.
//!
//! `compile_shader` is the call that makes every kernel. The node's operands give the template its `load_` and `store_`
//! functions, and the context adds values of your own.
//!
//! ```
//! # #[cfg(feature = "compiler")] {
//! use kernsmith::{DType::F32, Node, compile_shader};
//!
//! let node = Node::new("scale").input("x", F32, [4, 33]).output("y", F32, [4, 33]);
//! let template = "
//!     layout(local_size_x = 64) in;
//!     void main() {
//!         if (THREAD_INDEX < y_LEN) store_y(THREAD_INDEX, load_x(THREAD_INDEX) * {{ gain }});
//!     }";
//! let shader = compile_shader(&node, template, &serde_json::json!({ "gain": 0.5 }))?;
//! assert_eq!(shader.workgroup_size(), [64, 1, 1]);
//! # }
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! # Features
//!
//! | feature | adds | needs |
//! |---|---|---|
//! | `compiler` | `Compiler`, `Model`, `compile_shader` | shaderc, and no Vulkan driver |
//! | `runtime` | `Session`, `Decoder`, `Device`, `Runner`, `runtime::Embedding` | a Vulkan 1.1 driver, and no shaderc |
//! | `cli` | the `kernsmith` program | |
//! | `ndarray` | `Tensor::from_array`, `Tensor::to_array` | |
//!
//! The first three are on by default. [`Module`], [`Tensor`], [`target`] and the [`spirv`] toolkit need none.
//!
//! Every failure is an [`Error`], with a kind, a place, a source, and [`Hint`]s at the way out.

#![cfg_attr(
    not(all(feature = "cli", feature = "compiler", feature = "runtime")),
    allow(
        dead_code,
        unused_imports,
        reason = "some items serve only the three together, and that build finds what is dead"
    )
)]

#[macro_use]
mod error;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod files;
mod memory;
mod module;
mod plan;
mod process;
mod spelling;
pub mod spirv;
pub mod target;
mod tensor;

#[cfg(feature = "compiler")]
mod build;
#[cfg(feature = "compiler")]
mod compiler;
#[cfg(feature = "runtime")]
mod decoder;
#[cfg(feature = "compiler")]
mod expr;
#[cfg(feature = "compiler")]
mod fuse;
#[cfg(feature = "compiler")]
mod import;
#[cfg(feature = "compiler")]
mod ir;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod kernel;
#[cfg(feature = "compiler")]
mod launch;
#[cfg(feature = "compiler")]
mod lower;
#[cfg(feature = "compiler")]
mod model;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod op_check;
#[cfg(feature = "compiler")]
mod ops;
#[cfg(feature = "compiler")]
mod passes;
#[cfg(feature = "runtime")]
pub mod runtime;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod sanitiser;
#[cfg(feature = "compiler")]
mod select;
#[cfg(feature = "runtime")]
mod session;
#[cfg(feature = "compiler")]
mod shader;
#[cfg(feature = "compiler")]
mod size;
#[cfg(feature = "compiler")]
mod source;
#[cfg(feature = "compiler")]
mod template;
#[cfg(all(test, feature = "compiler", feature = "runtime"))]
mod tests;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod trial;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod tune;
#[cfg(feature = "compiler")]
mod view;

pub use error::{Error, ErrorKind, Hint, Result};
pub use module::{Dim, FreeSignature, Module, PortInfo, Signature};
pub use target::Target;
pub use tensor::{DType, Element, Tensor, TensorType, npz};
#[cfg(feature = "compiler")]
pub use {
    compiler::{Compiled, Compiler, Options, Precision, compile_shader},
    model::{Attr, Metadata, Model, ModelFiles},
    select::Tuning,
    shader::{BoundBuffer, Node, Shader, ShaderLaunch},
};
#[cfg(feature = "runtime")]
pub use {
    decoder::{Decoder, Generation, Sampling},
    runtime::{Device, DeviceTensor, OnDevice, Runner},
    session::{Session, SessionOptions},
};
#[cfg(all(feature = "compiler", feature = "runtime"))]
pub use {
    kernel::{CallOptions, Kernel, KernelInput, KernelOptions},
    op_check::{Check, CheckCase},
};
