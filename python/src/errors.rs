//! Errors as the exceptions of kernsmith/_errors.py, in Python's own words.

use std::{error::Error as _, io};

use kernsmith::{Error, ErrorKind, Hint};
use pyo3::{
    exceptions::{PyAssertionError, PyMemoryError, PyOSError},
    import_exception,
    prelude::*,
};

import_exception!(kernsmith._errors, Failure);
import_exception!(kernsmith._errors, InvalidArgument);
import_exception!(kernsmith._errors, NoSuchFile);
import_exception!(kernsmith._errors, Unsupported);

pub fn raise(py: Python<'_>, error: &Error) -> PyErr {
    // A signal's handler raised it, as Ctrl-C does.
    if let Some(raised) = source::<PyErr>(error) {
        return raised.clone_ref(py);
    }
    let message = error.worded(word);
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Limit | ErrorKind::Template | ErrorKind::Data => {
            InvalidArgument::new_err(message)
        }
        ErrorKind::Unsupported => Unsupported::new_err(message),
        ErrorKind::Check => PyAssertionError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::Io => match source::<io::Error>(error) {
            Some(cause) if cause.kind() == io::ErrorKind::NotFound => NoSuchFile::new_err(message),
            // PyO3 picks the subclass, such as PermissionError.
            Some(cause) => io::Error::new(cause.kind(), message).into(),
            None => PyOSError::new_err(message),
        },
        _ => Failure::new_err(message),
    }
}

/// Runs the handlers of any signals that have come, which Python would put off until the native call had ended.
pub fn check_signals() -> kernsmith::Result<()> {
    match Python::try_attach(|py| py.check_signals()) {
        Some(Err(raised)) => Err(Error::new(ErrorKind::Interrupted, "a signal came").caused_by(raised)),
        _ => Ok(()),
    }
}

fn source<T: std::error::Error + 'static>(error: &Error) -> Option<&T> {
    error.source()?.downcast_ref()
}

fn word(hint: &Hint) -> String {
    match hint {
        Hint::GiveSizes { .. } => "run it on arrays, whose shapes give them".into(),
        Hint::FixInputs(inputs) => format!("give the values of {inputs:?} with `constants=`"),
        Hint::RunInSession => "what depends on the data will run once the other nodes can".into(),
        Hint::CutAtOutputs(tensors) => format!("the part before them runs with `outputs={tensors:?}`"),
        Hint::StateType(tensor) => format!("state its type, as in `inputs={{{tensor:?}: \"f32[1,8]\"}}`"),
        Hint::AddOps => "`ops=` adds a folder of ops".into(),
        Hint::KeepF32(nodes) => format!("open the model with `keep_f32={nodes:?}`"),
        Hint::CompileModel => "open the model itself".into(),
        Hint::CompileForShapes => "pad the inputs, or open the model itself, which follows their shapes".into(),
        Hint::CompileForDevice => "open the model itself, which is then compiled for this device".into(),
        Hint::NameFunction(_) => "a session cannot choose among them, so open a module that has only one".into(),
        Hint::ConvertInput { name: "bf16", .. } => "convert it with `.astype(ml_dtypes.bfloat16)`".into(),
        Hint::ConvertInput { numpy_name, .. } => format!("convert it with `.astype({numpy_name:?})`"),
        Hint::UseSessionDevice => "make it with this session's `to_device`".into(),
        Hint::UseLessMemory => "close what else uses it, or use a smaller batch or `precision=\"f16\"`".into(),
        Hint::Spawn => "start workers with `multiprocessing.get_context(\"spawn\")`, or use threads".into(),
        _ => hint.to_string(),
    }
}
