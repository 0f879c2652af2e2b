//! Drops the copy that an operation updates, where it can update the original instead.
//!
//! This comes last, since fusion moves reads: a formula that reads the original may now run after the update.

use foldhash::{HashMap, HashSet};

use crate::{
    ir::{Graph, ValueId},
    launch::Launch,
    shader::{Term, TermKind},
};

pub(super) fn drop_needless_copies(graph: &Graph, launches: Vec<Launch>) -> Vec<Launch> {
    let updates = Vec::from_iter(graph.operations.iter().flat_map(|operation| operation.updates()));
    if updates.is_empty() {
        return launches;
    }
    let copies: HashSet<ValueId> = updates.iter().map(|&(_, input)| input).collect();
    // What depends on weights alone may be computed once for all runs, and so is never written over.
    let mut is_of_one_run: HashSet<ValueId> = graph.inputs.iter().copied().collect();
    is_of_one_run.extend(updates.iter().map(|&(output, _)| output));
    let mut last_readers = HashMap::default();
    for (place, launch) in launches.iter().enumerate() {
        last_readers.extend(launch.sources().map(|source| (source.base, place)));
        if launch.sources().any(|source| is_of_one_run.contains(&source.base)) {
            is_of_one_run.extend(launch.writes.iter().map(|write| write.destination.base));
        }
    }
    last_readers.extend(graph.outputs.iter().map(|&(_, output)| (graph.base(output), launches.len())));

    let is_needless = |place: usize, launch: &Launch| {
        let original = copied(graph, launch).filter(|_| copies.contains(&launch.writes[0].value));
        original.is_some_and(|original| is_of_one_run.contains(&original) && last_readers[&original] == place)
    };
    let numbered = launches.into_iter().enumerate();
    numbered.filter(|(place, launch)| !is_needless(*place, launch)).map(|(_, launch)| launch).collect()
}

/// The value that is all that `launch` reads, if it reads the whole of that as it is.
fn copied(graph: &Graph, launch: &Launch) -> Option<ValueId> {
    let ([read], [_]) = (&launch.reads[..], &launch.writes[..]) else { return None };
    let [Term { kind: TermKind::Read(source), .. }] = &read.load.terms[..] else { return None };
    source.view.is_whole(graph.numel(source.base)).then_some(source.base)
}
