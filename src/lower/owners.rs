//! Which values share memory, since one updates another.

use foldhash::{HashMap, HashSet};

use crate::ir::{Def, Graph, ValueId};

pub(super) struct Owners {
    /// For each value in a chain of updates, the first of that chain.
    firsts: HashMap<ValueId, ValueId>,
    /// The graph's inputs that become its outputs by updates alone.
    carried: HashSet<ValueId>,
}

impl Owners {
    /// `written` has the values that launches write. A copy that is not among them was dropped.
    pub fn new(graph: &Graph, written: impl Iterator<Item = ValueId>) -> Owners {
        let (written, mut firsts) = (HashSet::from_iter(written), HashMap::default());
        for (output, copy) in graph.operations.iter().flat_map(|operation| operation.updates()) {
            if graph[output].ty.is_empty() {
                continue;
            }
            let dropped = graph.producer(copy).filter(|_| !written.contains(&copy));
            let source = dropped.and_then(|dropped| dropped.given_inputs().next()).map_or(copy, |id| graph.base(id));
            let first = *firsts.entry(source).or_insert(source);
            firsts.insert(output, first);
        }
        let outputs = graph.outputs.iter().filter_map(|&(_, output)| firsts.get(&graph.base(output)).copied());
        let carried = outputs.filter(|&first| matches!(graph[first].def, Def::Input)).collect();
        Owners { firsts, carried }
    }

    /// The value whose memory holds `value`.
    pub fn of(&self, value: ValueId) -> ValueId {
        self.firsts.get(&value).copied().unwrap_or(value)
    }

    pub fn is_shared(&self, value: ValueId) -> bool {
        self.firsts.contains_key(&value)
    }

    pub fn is_carried(&self, value: ValueId) -> bool {
        self.carried.contains(&self.of(value))
    }
}
