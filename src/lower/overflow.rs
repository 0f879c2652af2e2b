//! What a run says when a finite value is too large for the f16 that half precision stores it as.

use foldhash::HashMap;
use indexmap::IndexSet;

use crate::{
    ir::{Graph, Label, ValueId},
    launch::Launch,
    module::Fault,
};

pub(super) struct Overflows<'a> {
    graph: &'a Graph,
    /// The nodes that want each value in f16. Unless they are kept in f32 too, they would only narrow it again.
    narrowers: HashMap<ValueId, IndexSet<Label>>,
}

impl<'a> Overflows<'a> {
    pub fn new(graph: &'a Graph, launches: &[Launch]) -> Overflows<'a> {
        let mut narrowers: HashMap<ValueId, IndexSet<Label>> = HashMap::default();
        for launch in launches.iter().filter(|launch| graph.narrowed.contains(launch.label())) {
            for read in launch.reads.iter().filter(|read| launch.operation.op.properties.narrow.contains(&read.name)) {
                narrowers.entry(graph.base(read.value)).or_default().insert(launch.label().clone());
            }
        }
        Overflows { graph, narrowers }
    }

    /// The fault of `launch`, if it stores anything narrowed.
    pub fn fault(&self, launch: &Launch) -> Option<Fault> {
        let graph = self.graph;
        let mut culprits: IndexSet<&Label> = IndexSet::new();
        let mut readers = Vec::new();
        for write in launch.writes.iter().filter(|write| launch.narrows(graph, write)) {
            culprits.insert(launch.label_of(write));
            readers.extend(self.narrowers.get(&write.destination.base).into_iter().flatten());
        }
        let place = match *culprits.first()? {
            node if node == launch.label() => node.to_string(),
            node => format!("{node}, fused after {}", launch.label()),
        };
        let to_keep = culprits.iter().copied().chain(readers).flat_map(|label| graph.nodes_of(label));
        let names: IndexSet<String> = to_keep.map(|label| label.name.to_string()).collect();
        Some(Fault { message: format!("{place}: a value is too large for f16"), keep_f32: Vec::from_iter(names) })
    }
}
