//! What a run says when a finite value is too large for the f16 that half precision stores it as.

use foldhash::HashMap;
use indexmap::IndexSet;

use crate::{
    fuse::Fused,
    graph::{Graph, Label, ValueId},
};

pub(super) struct Overflows<'a> {
    graph: &'a Graph,
    /// The nodes that want each value in f16. Unless they are kept in f32 too, they would only narrow it again.
    narrowers: HashMap<ValueId, IndexSet<Label>>,
}

impl<'a> Overflows<'a> {
    pub fn new(graph: &'a Graph, dispatches: &[Fused]) -> Overflows<'a> {
        let mut narrowers: HashMap<ValueId, IndexSet<Label>> = HashMap::default();
        for Fused { step, .. } in dispatches.iter().filter(|fused| graph.narrowed.contains(&fused.step.label)) {
            for read in step.reads.iter().filter(|read| step.op.narrow.contains(&read.name)) {
                narrowers.entry(graph.base(read.value)).or_default().insert(step.label.clone());
            }
        }
        Overflows { graph, narrowers }
    }

    /// The fault of `dispatch`, if it stores anything narrowed.
    pub fn message(&self, dispatch: &Fused) -> Option<String> {
        let (graph, step) = (self.graph, &dispatch.step);
        let mut culprits: IndexSet<&Label> = IndexSet::new();
        let mut readers = Vec::new();
        for store in dispatch.stores.iter().filter(|store| store.is_narrowed(graph, step)) {
            culprits.insert(store.label(step));
            readers.extend(self.narrowers.get(&graph.base(store.value)).into_iter().flatten());
        }
        let place = match *culprits.first()? {
            node if *node == step.label => node.to_string(),
            node => format!("{node}, fused after {}", step.label),
        };
        let to_keep = culprits.iter().copied().chain(readers).flat_map(|label| graph.nodes_of(label));
        let flags: IndexSet<String> = to_keep.map(|label| format!("--keep-f32 {:?}", label.name)).collect();
        Some(format!("{place}: a value is too large for f16; try {}", Vec::from_iter(flags).join(" ")))
    }
}
