//! Runs modules on a Vulkan device.
//!
//! A [`Device`] is a physical device. It loads a [`Module`](crate::Module) into a [`Runner`], which holds the weights
//! in device memory and turns each function, on first use, into command buffers that every later run submits again.
//! An [`Embedding`] loads a module on a device of the caller's own instead.
//!
//! ```no_run
//! use kernsmith::{Device, Module, Tensor};
//!
//! let mut runner = Device::open()?.load(&Module::open("model.ksm")?)?;
//! let outputs = runner.run([("x", Tensor::new([2], &[1.0f32, 2.0])?)])?;
//! println!("{:?}", outputs["y"].to_vec::<f32>()?);
//! # Ok::<(), kernsmith::Error>(())
//! ```

mod call;
mod device;
mod embed;
mod executable;
mod functions;
mod gpu;
mod inputs;
mod interrupt;
mod loans;
mod lru;
mod pipelines;
mod prepared;
#[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "`op check` and `tune` use part of it"))]
pub(crate) mod profile;
mod relay;
mod resident;
mod resources;
mod runner;
mod shared_sets;
mod stages;
mod status;
mod submits;
#[cfg(all(test, feature = "compiler"))]
mod tests;
#[cfg(feature = "compiler")]
mod workbench;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The version of ash whose types [`Embedding`] takes.
pub use ash;
pub use call::Call;
#[doc(hidden)]
pub use device::ValidationLog;
pub use device::{Device, DeviceOptions};
pub use embed::{Embedded, Embedding};
pub use inputs::NamedTensor;
#[cfg(feature = "compiler")]
pub(crate) use lru::Lru;
pub(crate) use relay::Relay;
pub use resident::{DeviceTensor, OnDevice};
pub(crate) use runner::CacheLimits;
pub use runner::{Outputs, Runner};
#[cfg(feature = "compiler")]
pub(crate) use stages::{Called, StageArguments, Stager};
#[cfg(feature = "compiler")]
pub(crate) use workbench::Workbench;

pub use crate::module::{Dim, PortInfo};
#[cfg(feature = "compiler")]
pub(crate) use crate::module::{InputTypes, check_inputs};

/// Every lock here guards a cache or a handle that a panic leaves valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
