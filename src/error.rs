//! The one error type, whose kind tells bad input from unsupported input from input past a limit.

use std::{fmt::Display, io, path::Path};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input breaks the rules of its format.
    Invalid,
    /// The input is valid, but kernsmith, the target or the device cannot run it.
    Unsupported,
    /// The input is past a limit of kernsmith, the target or the device.
    Limit,
    /// A mistake in an `ops.def` or a template.
    Template,
    /// A file could not be read or written.
    Io,
    /// There is no Vulkan loader, or no device that fits.
    NoDevice,
    /// The driver reported a failure, such as a lost device or no memory.
    Device,
    /// A kernel met a value that it cannot use, such as an index out of range.
    Data,
    /// A bug in kernsmith, whatever the input.
    Internal,
}

/// A failure, with a message that names its place, its cause and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The model's inputs whose values the compiler must know to get past this failure.
    pub(crate) unknown_inputs: Vec<String>,
}

impl Error {
    /// Makes an error; a SPIR-V hook reports its own failures with one.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if kind == ErrorKind::Internal {
            message.push_str("; this is a bug in kernsmith, please report it");
        }
        Self { kind, message, unknown_inputs: Vec::new() }
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// Says where the failure happened, before what was already said.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// `error!(Invalid, "..")` formats an [`Error`] of that kind.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`error!`].
macro_rules! bail {
    ($($error:tt)+) => { return Err(error!($($error)+)) };
}

/// Returns an [`error!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => bail!($($error)+),
        }
    };
}
