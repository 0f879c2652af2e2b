//! Gathers elementwise operations into clusters, and notes who reads each value.

use foldhash::{HashMap, HashSet};

use super::Work;
use crate::{
    ir::{Access, Graph, ValueId, View},
    launch::Loading,
};

/// The most operations in a cluster.
const MAX_CLUSTER: usize = 48;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Consumer {
    /// The cluster with this result.
    Cluster(ValueId, View),
    /// The kernel at this place in the work.
    Kernel(usize, Loading, View),
    /// The host, or whatever else needs the value in memory.
    Memory,
}

#[derive(Default)]
pub(super) struct Clusters {
    readers: HashMap<ValueId, HashSet<Consumer>>,
    /// The results that live only inside the cluster that reads them.
    inner: HashSet<ValueId>,
}

impl Clusters {
    /// The values in `stored` stay in memory. Unless `is_enabled`, each cluster has one operation.
    pub fn gather(graph: &Graph, work: &[Work], stored: &HashSet<ValueId>, is_enabled: bool) -> Clusters {
        let mut clusters = Clusters::default();
        for value in graph.outputs.iter().map(|&(_, output)| graph.base(output)).chain(stored.iter().copied()) {
            clusters.add_reader(value, Consumer::Memory);
        }
        let mut sizes = HashMap::<ValueId, usize>::default();
        for (place, work) in work.iter().enumerate().rev() {
            match work {
                Work::Kernel(launch) => {
                    for read in &launch.reads {
                        let Access { base, view } = graph.access(read.value);
                        clusters.add_reader(base, Consumer::Kernel(place, read.loading, view));
                    }
                }
                Work::Elementwise(operation) => {
                    let result = operation.outputs[0];
                    let has_room = |root: &ValueId| is_enabled && sizes[root] < MAX_CLUSTER;
                    let root = clusters.only_reader(graph, result).filter(has_room).unwrap_or(result);
                    if root != result {
                        clusters.inner.insert(result);
                    }
                    *sizes.entry(root).or_default() += 1;
                    for Access { base, view } in operation.given_inputs().map(|input| graph.access(input)) {
                        clusters.add_reader(base, Consumer::Cluster(root, view));
                    }
                }
            }
        }
        clusters
    }

    pub fn is_inner(&self, value: ValueId) -> bool {
        self.inner.contains(&value)
    }

    pub fn readers(&self, value: ValueId) -> Option<&HashSet<Consumer>> {
        self.readers.get(&value)
    }

    /// The result of the cluster that reads `value`, if nothing else does and it reads each element where it lies.
    pub fn only_reader(&self, graph: &Graph, value: ValueId) -> Option<ValueId> {
        match self.readers(value).filter(|readers| readers.len() == 1)?.iter().next()? {
            Consumer::Cluster(root, view) if view.is_whole(graph.numel(value)) => Some(*root),
            _ => None,
        }
    }

    fn add_reader(&mut self, value: ValueId, reader: Consumer) {
        self.readers.entry(value).or_default().insert(reader);
    }
}
