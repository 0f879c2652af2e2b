//! Finds a variable that is read before it is assigned. Other runs have zeros in those, so junk there makes a difference.

use indexmap::IndexSet;

use super::{Sanitiser, Watch};
use crate::{Module, Result, Shader, Tensor, runtime::Outputs};

/// It is small, since it may become the length of a loop.
const JUNK: u32 = 77;
const MAX_SUSPECTS: usize = 4;

impl Sanitiser {
    /// Takes what [`run`](Self::run) does, and a function that says how other outputs differ from that run's.
    pub fn unassigned_read(
        &self,
        module: &Module,
        shaders: &[&Shader],
        inputs: &[(&str, &Tensor)],
        difference: impl Fn(Result<Outputs>) -> Option<String>,
    ) -> Result<Option<String>> {
        let mut watches = self.watches(module, shaders, 1)?;
        let suspects = suspects(&watches);
        if suspects.is_empty() {
            return Ok(None);
        }
        let mut difference_with = |junk| -> Result<_> {
            watches.iter_mut().for_each(|watch| (watch.junk, watch.groups_at_ends) = (junk, 0));
            Ok(difference(self.attempt(module, &watches, inputs)?.outputs))
        };
        match difference_with(JUNK)? {
            // If zeros differ from zeros, something else is to blame.
            Some(found) if difference_with(0)?.is_none() => Ok(Some(format!(
                "a variable is read before it is assigned: with {JUNK} in each such, {found}; it may be{suspects}"
            ))),
            _ => Ok(None),
        }
    }
}

/// The reads that are most likely to blame, each on a new line.
fn suspects(watches: &[Watch]) -> String {
    let mut all = Vec::new();
    for Watch { kernel, .. } in watches {
        for suspect in &kernel.probes.suspects {
            for (place, text) in kernel.places(&[suspect.line]) {
                all.push((suspect.follows_write, format!("\n  `{}` at {place}: {text}", suspect.name)));
            }
        }
    }
    all.sort_by_key(|&(follows_write, _)| follows_write);
    let distinct: IndexSet<String> = all.into_iter().map(|(_, line)| line).collect();
    distinct.into_iter().take(MAX_SUSPECTS).collect()
}
