//! Finds each cluster its place: in an epilogue, in its readers' loads, or in a copy.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    Work,
    clusters::{Clusters, Consumer},
};
use crate::{
    Result,
    ir::{Access, Graph, Operation, ValueId},
    launch::{Launch, Launcher, Loading},
    shader::{Formula, Term, TermKind},
};

/// The most terms that fuse into a load.
const MAX_INLINED_TERMS: usize = 96;
/// A result of at most this many elements costs less to compute twice than a barrier does.
const MAX_RECOMPUTED_LEN: usize = 1 << 18;

pub(super) struct Fuser<'a> {
    graph: &'a Graph,
    launcher: &'a Launcher<'a>,
    clusters: Clusters,
    stored: &'a HashSet<ValueId>,
    is_enabled: bool,
    /// Results that are computed by whoever reads them.
    inlined: HashMap<ValueId, Formula>,
    /// Results that are stored, but that a kernel computes again in its load rather than wait for.
    recomputed: HashMap<ValueId, Formula>,
    /// In order. A launch that takes an epilogue moves to the epilogue's place, and leaves `None`.
    launches: Vec<Option<Launch>>,
    writers: HashMap<ValueId, Writer>,
}

#[derive(Clone, Copy)]
struct Writer {
    place: usize,
    /// The longest chain of launches that ends with this one.
    depth: usize,
}

impl<'a> Fuser<'a> {
    pub fn new(
        graph: &'a Graph,
        launcher: &'a Launcher<'a>,
        clusters: Clusters,
        stored: &'a HashSet<ValueId>,
        is_enabled: bool,
    ) -> Self {
        Fuser {
            graph,
            launcher,
            clusters,
            stored,
            is_enabled,
            inlined: HashMap::default(),
            recomputed: HashMap::default(),
            launches: Vec::new(),
            writers: HashMap::default(),
        }
    }

    pub fn run(mut self, work: &[Work]) -> Result<Vec<Launch>> {
        for work in work {
            match work {
                Work::Kernel(launch) => self.add_kernel(Launch::clone(launch)),
                Work::Elementwise(operation) if self.clusters.is_inner(operation.outputs[0]) => {}
                Work::Elementwise(operation) => self.add_cluster(operation)?,
            }
        }
        Ok(self.launches.into_iter().flatten().collect())
    }

    fn add_kernel(&mut self, mut launch: Launch) {
        for read in launch.reads.iter_mut().filter(|read| read.loading != Loading::Direct) {
            let can_recompute = read.loading == Loading::Once && self.graph.is_whole(read.value);
            read.load = match self.recomputed.get(&self.graph.base(read.value)) {
                Some(formula) if can_recompute => formula.clone(),
                _ => self.load(self.graph.access(read.value)),
            };
        }
        self.add(launch);
    }

    /// `root` is the operation that gives the cluster's result.
    fn add_cluster(&mut self, root: &Arc<Operation>) -> Result<()> {
        let (result, mut formula) = (root.outputs[0], Formula::default());
        self.append_terms(root, &mut formula, &mut HashMap::default());
        if self.is_enabled {
            let is_cheap = formula.terms.len() == 2 && root.op.elementwise().is_some_and(|body| body.is_cheap);
            if self.attach(&formula, result) || self.inline(&formula, result, is_cheap) {
                return Ok(());
            }
            let is_small =
                self.graph[result].ty.example().len() <= MAX_RECOMPUTED_LEN && formula.terms.len() <= MAX_INLINED_TERMS;
            if is_small && !self.stored.contains(&result) {
                self.recomputed.insert(result, formula.clone());
            }
        }
        self.add(self.launcher.copy(root, formula)?);
        Ok(())
    }

    fn add(&mut self, launch: Launch) {
        let earlier = launch.sources().filter_map(|source| self.writers.get(&source.base));
        let depth = 1 + earlier.map(|writer| writer.depth).max().unwrap_or(0);
        let writer = Writer { place: self.launches.len(), depth };
        self.writers.extend(launch.writes.iter().map(|write| (write.destination.base, writer)));
        self.launches.push(Some(launch));
    }

    fn load(&self, access: Access) -> Formula {
        let inlined = self.inlined.get(&access.base).and_then(|formula| formula.viewed(&access.view));
        inlined.unwrap_or_else(|| Formula::leaf(self.graph, access))
    }

    /// Appends the terms of `operation` and of its cluster's operations before it; returns the place of its result.
    fn append_terms(
        &self,
        operation: &Arc<Operation>,
        formula: &mut Formula,
        seen: &mut HashMap<Access, usize>,
    ) -> usize {
        let mut arguments = Vec::new();
        for access in operation.given_inputs().map(|input| self.graph.access(input)) {
            let place = match (seen.get(&access), self.graph.producer(access.base)) {
                (Some(&place), _) => place,
                (None, Some(producer)) if self.clusters.is_inner(access.base) => {
                    self.append_terms(producer, formula, seen)
                }
                (None, _) => formula.append(self.load(access.clone())),
            };
            seen.insert(access, place);
            arguments.push(place);
        }
        let dtype = self.graph.dtype(operation.outputs[0]);
        formula.terms.push(Term { dtype, kind: TermKind::Apply(operation.clone(), arguments) });
        formula.terms.len() - 1
    }

    /// Makes `formula` the epilogue of the last to finish of the launches that can take it.
    fn attach(&mut self, formula: &Formula, result: ValueId) -> bool {
        let hosts = formula.reads().filter_map(|read| self.host(read.base, formula, result));
        let Some((writer, slot)) = hosts.max_by_key(|(writer, _)| writer.depth) else { return false };
        let Some(mut launch) = self.launches[writer.place].take() else { return false };
        let write = &mut launch.writes[slot];
        (write.epilogue, write.destination) = (formula.clone(), self.graph.access(result));
        for term in &mut write.epilogue.terms {
            if matches!(&term.kind, TermKind::Read(access) if access.base == write.value) {
                term.kind = TermKind::Stored;
            }
        }
        if launch.writes.len() == 1 {
            self.add(launch);
        } else {
            self.launches[writer.place] = Some(launch);
            self.writers.insert(result, writer);
        }
        true
    }

    /// The launch that writes `value`, and which of its writes that is, if `formula` can be its epilogue.
    fn host(&self, value: ValueId, formula: &Formula, result: ValueId) -> Option<(Writer, usize)> {
        let writer = *self.writers.get(&value)?;
        let writes = &self.launches[writer.place].as_ref()?.writes;
        let slot = writes.iter().position(|write| write.value == value && write.takes_epilogue)?;
        // A launch with other outputs must stay before their readers, so the epilogue's operands must be ready there.
        let is_ready = |read: &Access| {
            read.base == value || self.writers.get(&read.base).is_none_or(|other| other.place < writer.place)
        };
        let has_place = writes.len() == 1 || formula.reads().all(is_ready);
        (has_place && self.clusters.only_reader(self.graph, value) == Some(result)).then_some((writer, slot))
    }

    /// Leaves `formula` to its readers, if they all can compute it and that repeats no work worth saving.
    fn inline(&mut self, formula: &Formula, result: ValueId, is_cheap: bool) -> bool {
        let accepts = |reader: &Consumer| match reader {
            Consumer::Cluster(_, view) | Consumer::Kernel(_, Loading::Once, view) => {
                (is_cheap || !view.repeats()) && formula.viewed(view).is_some()
            }
            Consumer::Kernel(_, Loading::Repeated, view) => is_cheap && formula.viewed(view).is_some(),
            Consumer::Kernel(_, Loading::Direct, _) | Consumer::Memory => false,
        };
        let readers = self.clusters.readers(result).filter(|readers| is_cheap || readers.len() == 1);
        let fits =
            formula.terms.len() <= MAX_INLINED_TERMS && readers.is_some_and(|readers| readers.iter().all(accepts));
        if fits {
            self.inlined.insert(result, formula.clone());
        }
        fits
    }
}
