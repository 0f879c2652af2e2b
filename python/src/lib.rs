//! The native half of the Python package. It speaks in bytes, and kernsmith/*.py gives it NumPy's and ONNX Runtime's
//! manners. kernsmith/_native.pyi has its types.

#![cfg(all(feature = "cli", feature = "compiler", feature = "runtime"))]

mod decoder;
mod errors;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod fork;
mod kernel;
mod session;
mod settings;
mod shader;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Does `work` while other Python threads run.
fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> kernsmith::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|error| errors::raise(py, &error))
}

#[pyfunction]
fn command_line(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| kernsmith::cli::main(words))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<decoder::Decoder>()?;
    module.add_class::<session::Device>()?;
    module.add_class::<session::DeviceTensor>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<shader::Compiler>()?;
    module.add_class::<shader::Shader>()?;
    module.add_class::<kernel::Kernel>()?;
    module.add_function(wrap_pyfunction!(session::devices, module)?)?;
    module.add_function(wrap_pyfunction!(kernel::check, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
