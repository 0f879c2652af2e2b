//! What a forked child inherits and cannot use.
//!
//! A fork copies only the thread that calls it. The driver's threads and the compiler's are then gone, and whatever
//! waits for them waits for ever. So each belongs to the process that first used it.

use std::{
    process,
    sync::atomic::{AtomicU32, Ordering},
};

use crate::{Hint, Result};

pub(crate) static DRIVER: Unforkable = Unforkable::new("the Vulkan driver");

pub(crate) struct Unforkable {
    what: &'static str,
    /// The id of the process that first used it, or 0.
    owner: AtomicU32,
}

impl Unforkable {
    const fn new(what: &'static str) -> Self {
        Self { what, owner: AtomicU32::new(0) }
    }

    /// Comes before any use, and fails in a child of the process that has used it.
    pub fn claim(&self) -> Result<()> {
        let id = process::id();
        match self.owner.compare_exchange(0, id, Ordering::Relaxed, Ordering::Relaxed) {
            Err(owner) if owner != id => {
                let error = error!(Forked, "this process is a fork of one that had started {}", self.what);
                Err(error.with_hint(Hint::Spawn))
            }
            _ => Ok(()),
        }
    }

    /// Whether its objects are the parent's, which a child must not even destroy.
    pub fn is_inherited(&self) -> bool {
        ![0, process::id()].contains(&self.owner.load(Ordering::Relaxed))
    }
}

/// Comes before the compiler's parallel work. Left to itself, rayon panics where it cannot start its threads.
#[cfg(feature = "compiler")]
pub(crate) fn claim_thread_pool() -> Result<()> {
    use std::{error::Error as _, sync::LazyLock};

    static POOL: Unforkable = Unforkable::new("the compiler's threads");
    /// The error of a pool that was running already has no source.
    static HAS_FAILED: LazyLock<bool> =
        LazyLock::new(|| rayon::ThreadPoolBuilder::new().build_global().is_err_and(|error| error.source().is_some()));

    // A caller's own pool does the work of its own threads.
    if rayon::current_thread_index().is_none() {
        POOL.claim()?;
        ensure!(!*HAS_FAILED, OutOfMemory, "cannot start the compiler's threads: the host has no room for them");
    }
    Ok(())
}
