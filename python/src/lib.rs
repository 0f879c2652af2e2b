//! The native half of the Python package. It speaks in bytes, and kernsmith/*.py gives it NumPy's and ONNX Runtime's
//! manners. kernsmith/_native.pyi has its types.

#![cfg(all(feature = "compiler", feature = "runtime"))]

mod session;
mod shader;

use std::ffi::OsString;

use kernsmith::{Error, ErrorKind};
use pyo3::{
    exceptions::{PyNotImplementedError, PyOSError, PyRuntimeError, PyValueError},
    prelude::*,
};

/// Python's own exception for each kind of error.
fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Limit | ErrorKind::Template | ErrorKind::Data => PyValueError::new_err(message),
        ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Does `work` while other Python threads run.
fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> kernsmith::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(raise)
}

#[pyfunction]
fn command_line(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| kernsmith::cli::main(words))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<session::Device>()?;
    module.add_class::<session::DeviceTensor>()?;
    module.add_class::<session::Session>()?;
    module.add_function(wrap_pyfunction!(shader::compile_shader, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
