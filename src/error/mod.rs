//! The one error type: a kind, a place, a message, a source, and hints that each front end words for itself.

mod hint;

use std::{fmt, io, path::Path, sync::Arc};

pub use hint::Hint;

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
    /// The host has too little memory.
    OutOfMemory,
    /// The process was forked from one that had started the driver or the compiler's threads.
    Forked,
    /// The caller asked for the work to stop.
    Interrupted,
    /// An op or a kernel failed its check.
    Check,
    /// A bug in kernsmith, whatever the input.
    Internal,
}

/// A failure. It is written as its place, its message and its hints: `m.onnx: node "y": what is wrong; what to do`.
///
/// The message tells of the [`source`](std::error::Error::source) too, so printing the error alone loses nothing.
#[derive(Clone)]
pub struct Error(Box<Failure>);

#[derive(Clone)]
struct Failure {
    kind: ErrorKind,
    place: Option<String>,
    message: String,
    hints: Vec<Hint>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Makes an error; a SPIR-V hook reports its own failures with one.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let hints = if kind == ErrorKind::Internal { vec![Hint::ReportBug] } else { Vec::new() };
        Self(Box::new(Failure { kind, place: None, message: message.into(), hints, source: None }))
    }

    /// Makes `source` this error's source, and ends the message with its text.
    pub fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.message = format!("{}: {source}", self.0.message);
        self.with_source(source)
    }

    /// As [`caused_by`](Self::caused_by), for a message that tells of its source already.
    pub(crate) fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// The source, if it is a `T`.
    #[cfg(feature = "compiler")]
    pub(crate) fn source_as<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.source.as_deref()?.downcast_ref()
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where it happened, from the outside in, such as `m.onnx: initializer "w"`.
    pub fn place(&self) -> Option<&str> {
        self.0.place.as_deref()
    }

    /// What went wrong, without the place and the hints.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The ways out.
    pub fn hints(&self) -> &[Hint] {
        &self.0.hints
    }

    /// The error as it is written, with each hint in a front end's own words in place of Rust's.
    pub fn worded(&self, word: impl Fn(&Hint) -> String) -> String {
        let mut text = self.without_hints();
        let separator = if text.contains('\n') { "\n" } else { "; " };
        for hint in self.hints() {
            text += separator;
            text += &word(hint);
        }
        text
    }

    /// The place and the message, for quoting where the front end is not known.
    pub(crate) fn without_hints(&self) -> String {
        match self.place() {
            Some(place) => format!("{place}: {}", self.message()),
            None => self.message().to_owned(),
        }
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        let kind = if cause.kind() == io::ErrorKind::OutOfMemory { ErrorKind::OutOfMemory } else { ErrorKind::Io };
        Self::new(kind, format!("cannot {action} {}", path.display())).caused_by(cause)
    }

    /// Says where the failure happened, around any place that it has.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.place = Some(match &self.0.place {
            Some(inner) => format!("{place}: {inner}"),
            None => place.to_string(),
        });
        self
    }

    /// Says where the failure happened, in place of any place that it has.
    #[cfg(all(feature = "compiler", feature = "runtime"))]
    pub(crate) fn placed_at(mut self, place: String) -> Self {
        self.0.place = Some(place);
        self
    }

    /// Adds a way out. Whatever names a flag, a command or a call belongs in a hint, and never in the message.
    pub(crate) fn with_hint(mut self, hint: Hint) -> Self {
        self.0.hints.push(hint);
        self
    }

    /// With these in place of its own.
    #[cfg(feature = "compiler")]
    pub(crate) fn with_hints(mut self, hints: Vec<Hint>) -> Self {
        self.0.hints = hints;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(Hint::to_string))
    }
}

/// This is what `unwrap` and a failing `main` print, so it has the whole text.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("kind", &self.kind()).field("message", &self.to_string()).finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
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
