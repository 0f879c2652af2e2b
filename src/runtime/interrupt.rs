//! A caller's way to stop long work.

use std::{fmt, sync::Arc};

use crate::Result;

/// The check that [`DeviceOptions::interrupt`](super::DeviceOptions::interrupt) takes. The default always passes.
#[derive(Clone, Default)]
pub(super) struct Interrupt(Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>);

impl Interrupt {
    pub fn new(check: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(check)))
    }

    /// Only the thread that the caller gave the work to may ask, as Python hears signals on one thread.
    pub fn check(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |check| check())
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interrupt")
    }
}
