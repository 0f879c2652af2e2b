//! Sorts dispatches into the fewest barrier intervals: as many as the longest chain of dependencies.

use foldhash::HashMap;

use super::Task;
use crate::ir::ValueId;

/// Each task's interval, from 1. A task runs as late as it can, so that its result is live for the least time.
pub(super) fn intervals(tasks: &[&Task]) -> Vec<usize> {
    // For each value, the greatest height of a later task that reads it, and of one that writes it.
    let mut later: HashMap<ValueId, [usize; 2]> = HashMap::default();
    let mut heights = vec![0; tasks.len()];
    for (task, height) in tasks.iter().zip(&mut heights).rev() {
        let below = |(value, written): (ValueId, bool)| {
            let [readers, writers] = later.get(&value).copied().unwrap_or_default();
            if written { readers.max(writers) } else { writers }
        };
        *height = 1 + task.values().map(below).max().unwrap_or(0);
        for (value, written) in task.values() {
            let highest = &mut later.entry(value).or_default()[usize::from(written)];
            *highest = (*highest).max(*height);
        }
    }
    let count = heights.iter().copied().max().unwrap_or(0);
    heights.into_iter().map(|height| count + 1 - height).collect()
}
