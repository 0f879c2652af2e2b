//! Checks several ops at once. Most have too few cases to keep the cores busy alone.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
};

use super::{OpChecker, OpReport};
use crate::{Result, compiler::Dump, ops::Op};

/// Drivers' compilers recurse deeply.
const STACK_BYTES: usize = 16 << 20;

impl OpChecker<'_> {
    /// Tells `report` what [`check`](Self::check) makes of each op, in their order, until that fails.
    pub fn check_each(
        &self,
        ops: &[&Arc<Op>],
        dump: &mut Dump,
        mut report: impl FnMut(&Op, Result<Option<OpReport>>) -> Result<()>,
    ) -> Result<()> {
        crate::process::claim_thread_pool()?;
        // A dump is in order, and a shape that was asked for is timed with nothing beside it.
        if ops.len() == 1 || self.settings.dump || !self.settings.shapes.is_empty() {
            return ops.iter().try_for_each(|op| report(op, self.check(op, None, dump)));
        }
        let taken = &AtomicUsize::new(0);
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            for _ in 0..rayon::current_num_threads().min(ops.len()) {
                let sender = sender.clone();
                let work = move || loop {
                    let at = taken.fetch_add(1, Ordering::Relaxed);
                    let Some(op) = ops.get(at) else { break };
                    if sender.send((at, self.check(op, None, &mut Dump::default()))).is_err() {
                        break;
                    }
                };
                let started = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
                started.map_err(|cause| error!(OutOfMemory, "cannot start a thread").with_source(cause))?;
            }
            drop(sender);

            let (mut early, mut next) = (BTreeMap::new(), 0);
            for (at, checked) in receiver {
                early.insert(at, checked);
                while let Some(checked) = early.remove(&next) {
                    report(ops[next], checked)?;
                    next += 1;
                }
            }
            Ok(())
        })
    }
}
