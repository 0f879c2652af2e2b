//! A caller's ways to follow long work, and to stop it.

use std::{fmt, sync::Arc};

use crate::Result;

/// What [`interrupt`](super::DeviceOptions::interrupt) and [`progress`](super::DeviceOptions::progress) take. By default
/// the work always goes on, and nobody is told.
#[derive(Clone, Default)]
pub(super) struct Interrupt {
    check: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
    report: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
}

impl Interrupt {
    pub fn asking(self, check: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self { check: Some(Arc::new(check)), ..self }
    }

    pub fn telling(self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { report: Some(Arc::new(report)), ..self }
    }

    /// Only the thread that the caller gave the work to may ask, as Python hears signals on one thread.
    pub fn check(&self) -> Result<()> {
        self.check.as_ref().map_or(Ok(()), |check| check())
    }

    pub fn report(&self, done: usize, total: usize) {
        self.report.iter().for_each(|report| report(done, total));
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interrupt")
    }
}
