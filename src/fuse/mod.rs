//! Moves elementwise operations into the loads and stores of kernels.
//!
//! Operations first gather into clusters, each with one result that anything else reads. A cluster then becomes,
//! in order of preference: the tail of a kernel whose output only it reads; part of the loads that read it; or
//! the load of a `Copy` of its own. Nothing fuses into a dispatch that would then need more bindings than there are.

mod formula;
mod join;
mod pieces;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub(crate) use formula::{Formula, Kind, Term};

use crate::{
    Result,
    graph::{Access, Graph, Label, Operation, ValueId, View, attrs},
    module::ALIGNMENT,
    ops::Ops,
    select::{Loading, Selector, Step, Work},
    target::Limits,
};

/// The most operations in a cluster, and the most terms that fuse into a load.
const MAX_CLUSTER: usize = 48;
const MAX_INLINED_TERMS: usize = 96;
/// A result of at most this many elements costs less to compute twice than a barrier does.
const MAX_RECOMPUTED_LEN: usize = 1 << 18;

/// A dispatch with a formula for each tensor that it reads, and a tail for each that it writes.
pub(crate) struct Fused {
    pub step: Step,
    pub loads: Vec<Formula>,
    pub stores: Vec<Store>,
}

pub(crate) struct Store {
    pub tail: Formula,
    pub value: ValueId,
}

impl Store {
    /// The node whose result it is, in a dispatch of `step`.
    pub fn label<'a>(&'a self, step: &'a Step) -> &'a Label {
        self.tail.operations().last().map_or(&step.label, |operation| &operation.label)
    }

    pub fn is_narrowed(&self, graph: &Graph, step: &Step) -> bool {
        graph.is_narrowed(self.value, self.label(step))
    }
}

impl Fused {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.loads.iter().chain(self.stores.iter().map(|store| &store.tail))
    }

    fn fits(&self, graph: &Graph, limits: &Limits) -> bool {
        let reads = self.formulas().flat_map(Formula::reads).map(|read| read.view.span(graph.dtype(read.base)));
        let writes = self.stores.iter().map(|store| graph.access(store.value).view.span(graph.dtype(store.value)));
        let can_overflow = self.stores.iter().any(|store| store.is_narrowed(graph, &self.step));
        let faults = u64::from(self.step.op.fault.is_some()) + u64::from(can_overflow);
        limits.can_bind(reads.chain(writes).chain((faults > 0).then_some(faults * ALIGNMENT)))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Reader {
    /// The cluster with this result.
    Cluster(ValueId, View),
    /// The dispatch at this place in the work.
    Dispatch(usize, Loading, View),
    /// The host, or whatever else needs the value in memory.
    Memory,
}

type Readers = HashMap<ValueId, HashSet<Reader>>;

/// With `enabled` off, each elementwise operation is a dispatch of its own.
pub(crate) fn fuse(
    graph: &mut Graph,
    work: &[Work],
    selector: &Selector,
    ops: &Ops,
    limits: &Limits,
    enabled: bool,
) -> Result<Vec<Fused>> {
    let mut stored = HashSet::default();
    let fused = loop {
        let fused = fuse_around(graph, work, &stored, selector, ops, enabled)?;
        let crowded = fused.iter().filter(|fused| !fused.fits(graph, limits));
        let count = stored.len();
        for operation in crowded.flat_map(Fused::formulas).flat_map(Formula::operations) {
            stored.extend(operation.given_inputs().chain([operation.outputs[0]]).map(|id| graph.base(id)));
        }
        if stored.len() == count {
            break fused;
        }
    };
    let mut dispatches = Vec::new();
    for fused in if enabled { join::join_in_place(graph, fused, limits) } else { fused } {
        let pieces = if fused.fits(graph, limits) { None } else { pieces::cut(graph, &fused, selector, limits)? };
        dispatches.extend(pieces.unwrap_or_else(|| vec![fused]));
    }
    Ok(dispatches)
}

/// Fuses all that it can while the values in `stored` are written to memory, and read from it.
fn fuse_around(
    graph: &mut Graph,
    work: &[Work],
    stored: &HashSet<ValueId>,
    selector: &Selector,
    ops: &Ops,
    enabled: bool,
) -> Result<Vec<Fused>> {
    let (readers, inner) = cluster(graph, work, stored, enabled);
    let mut fuser = Fuser { readers, inner, ..Fuser::default() };
    for work in work {
        match work {
            Work::Dispatch(step) => {
                let load = |value: ValueId, loading: Loading| match loading {
                    Loading::Direct => Formula::of(graph.dtype(value), Kind::Read(graph.access(value))),
                    Loading::Once if graph.is_whole(value) && fuser.small.contains_key(&graph.base(value)) => {
                        fuser.small[&graph.base(value)].clone()
                    }
                    _ => fuser.load(graph, graph.access(value)),
                };
                let loads = step.reads.iter().map(|read| load(read.value, read.loading)).collect();
                fuser.add(with_plain_stores(graph, Step::clone(step), loads));
            }
            Work::Elementwise(operation) if fuser.inner.contains(&operation.outputs[0]) => {}
            Work::Elementwise(operation) => {
                let result = operation.outputs[0];
                let mut formula = Formula::default();
                fuser.spell(graph, operation, &mut formula, &mut HashMap::default());
                let is_cheap = formula.terms.len() == 2 && ops.find(&operation.op)?.cheap;
                if enabled && (fuser.attach(graph, &formula, result) || fuser.inline(&formula, result, is_cheap)) {
                    continue;
                }
                let is_small = graph.len(result) <= MAX_RECOMPUTED_LEN && formula.terms.len() <= MAX_INLINED_TERMS;
                if enabled && is_small && !stored.contains(&result) {
                    fuser.small.insert(result, formula.clone());
                }
                fuser.add(copy(graph, selector, &operation.label, formula, [result, result])?);
            }
        }
    }
    Ok(fuser.fused.into_iter().flatten().collect())
}

/// A dispatch that writes what `load` computes into `to`. Its kernel is chosen as if it read `from`.
fn copy(
    graph: &mut Graph,
    selector: &Selector,
    label: &Label,
    load: Formula,
    [from, to]: [ValueId; 2],
) -> Result<Fused> {
    let (label, inputs) = (label.clone(), vec![Some(from)]);
    let copy = Operation { label, op: "Copy".into(), attrs: attrs! {}, inputs, outputs: vec![to] };
    let choice = selector.choose(graph, &copy)?;
    let Ok([mut step]) = <[Step; 1]>::try_from(selector.steps(graph, &copy, &choice)?) else {
        bail!(Template, "the op Copy must be one dispatch, since elementwise ops run in it");
    };
    let fuses = matches!(&step.reads[..], [read] if read.loading == Loading::Once) && step.writes.len() == 1;
    ensure!(fuses, Template, "the op Copy must list its input in `inline`, since elementwise ops run in it");
    step.writes[0].takes_tail = false;
    Ok(with_plain_stores(graph, step, vec![load]))
}

fn with_plain_stores(graph: &Graph, step: Step, loads: Vec<Formula>) -> Fused {
    let store = |value: ValueId| Store { tail: Formula::of(graph.dtype(value), Kind::Own), value };
    Fused { stores: step.writes.iter().map(|write| store(write.value)).collect(), step, loads }
}

/// Who reads each value, and the results that live only inside the cluster that reads them.
fn cluster(graph: &Graph, work: &[Work], stored: &HashSet<ValueId>, enabled: bool) -> (Readers, HashSet<ValueId>) {
    let in_memory = graph.outputs.iter().map(|&(_, output)| graph.base(output)).chain(stored.iter().copied());
    let mut readers: Readers = in_memory.map(|value| (value, HashSet::from_iter([Reader::Memory]))).collect();
    let (mut inner, mut sizes) = (HashSet::default(), HashMap::<ValueId, usize>::default());
    for (place, work) in work.iter().enumerate().rev() {
        match work {
            Work::Dispatch(step) => {
                for read in &step.reads {
                    let Access { base, view } = graph.access(read.value);
                    readers.entry(base).or_default().insert(Reader::Dispatch(place, read.loading, view));
                }
            }
            Work::Elementwise(operation) => {
                let result = operation.outputs[0];
                let joined = only_cluster(graph, &readers, result).filter(|root| enabled && sizes[root] < MAX_CLUSTER);
                inner.extend(joined.map(|_| result));
                let root = joined.unwrap_or(result);
                *sizes.entry(root).or_default() += 1;
                for Access { base, view } in operation.given_inputs().map(|input| graph.access(input)) {
                    readers.entry(base).or_default().insert(Reader::Cluster(root, view));
                }
            }
        }
    }
    (readers, inner)
}

/// The cluster that reads `value`, if nothing else does and it reads each element where it lies.
fn only_cluster(graph: &Graph, readers: &Readers, value: ValueId) -> Option<ValueId> {
    match readers.get(&value).filter(|readers| readers.len() == 1)?.iter().next()? {
        Reader::Cluster(root, view) if view.is_whole(graph.len(value)) => Some(*root),
        _ => None,
    }
}

#[derive(Default)]
struct Fuser {
    readers: Readers,
    inner: HashSet<ValueId>,
    /// Results that are computed by whoever reads them.
    inlined: HashMap<ValueId, Formula>,
    /// Results that are stored, but that a kernel computes again in its load rather than wait for.
    small: HashMap<ValueId, Formula>,
    /// In order. A dispatch that takes a tail moves to the tail's place, and leaves `None`.
    fused: Vec<Option<Fused>>,
    writers: HashMap<ValueId, Writer>,
}

#[derive(Clone, Copy)]
struct Writer {
    place: usize,
    /// The longest chain of dispatches that ends with this one.
    depth: usize,
}

impl Fuser {
    fn add(&mut self, fused: Fused) {
        let before = fused.formulas().flat_map(Formula::reads).filter_map(|access| self.writers.get(&access.base));
        let writer =
            Writer { place: self.fused.len(), depth: 1 + before.map(|writer| writer.depth).max().unwrap_or(0) };
        self.writers.extend(fused.stores.iter().map(|store| (store.value, writer)));
        self.fused.push(Some(fused));
    }

    fn load(&self, graph: &Graph, access: Access) -> Formula {
        let inlined = self.inlined.get(&access.base).and_then(|formula| formula.viewed(&access.view));
        inlined.unwrap_or_else(|| Formula::leaf(graph, access))
    }

    /// Appends the terms of `operation` and of its cluster's operations before it; returns the place of its result.
    fn spell(
        &self,
        graph: &Graph,
        operation: &Arc<Operation>,
        formula: &mut Formula,
        seen: &mut HashMap<Access, usize>,
    ) -> usize {
        let mut arguments = Vec::new();
        for access in operation.given_inputs().map(|input| graph.access(input)) {
            let place = match (seen.get(&access), graph.producer(access.base)) {
                (Some(&place), _) => place,
                (None, Some(producer)) if self.inner.contains(&access.base) => {
                    self.spell(graph, producer, formula, seen)
                }
                (None, _) => formula.append(self.load(graph, access.clone())),
            };
            seen.insert(access, place);
            arguments.push(place);
        }
        formula
            .terms
            .push(Term { dtype: graph.dtype(operation.outputs[0]), kind: Kind::Apply(operation.clone(), arguments) });
        formula.terms.len() - 1
    }

    /// Makes `formula` the tail of the last to finish of the dispatches that can take it.
    fn attach(&mut self, graph: &Graph, formula: &Formula, result: ValueId) -> bool {
        let host = |access: &Access| {
            let writer = *self.writers.get(&access.base)?;
            let fused = self.fused[writer.place].as_ref()?;
            let slot = fused.step.writes.iter().position(|write| write.value == access.base && write.takes_tail)?;
            // A dispatch with other outputs must stay before their readers, so the tail's operands must be ready.
            let is_ready = |other: &Access| {
                other.base == access.base
                    || self.writers.get(&other.base).is_none_or(|other| other.place < writer.place)
            };
            let fits = fused.stores.len() == 1 || formula.reads().all(is_ready);
            (fits && only_cluster(graph, &self.readers, access.base) == Some(result)).then_some((
                writer,
                slot,
                access.base,
            ))
        };
        let Some((writer, slot, own)) = formula.reads().filter_map(host).max_by_key(|(writer, ..)| writer.depth) else {
            return false;
        };
        let Some(mut fused) = self.fused[writer.place].take() else { return false };
        let mut tail = formula.clone();
        for term in &mut tail.terms {
            if matches!(&term.kind, Kind::Read(access) if access.base == own) {
                term.kind = Kind::Own;
            }
        }
        fused.stores[slot] = Store { tail, value: result };
        if fused.stores.len() == 1 {
            self.add(fused);
        } else {
            self.fused[writer.place] = Some(fused);
            self.writers.insert(result, writer);
        }
        true
    }

    /// Leaves `formula` to its readers, if they all can compute it and that repeats no work worth saving.
    fn inline(&mut self, formula: &Formula, result: ValueId, is_cheap: bool) -> bool {
        let accepts = |reader: &Reader| match reader {
            Reader::Cluster(_, view) | Reader::Dispatch(_, Loading::Once, view) => {
                (is_cheap || !view.repeats()) && formula.viewed(view).is_some()
            }
            Reader::Dispatch(_, Loading::Repeated, view) => is_cheap && formula.viewed(view).is_some(),
            Reader::Dispatch(_, Loading::Direct, _) | Reader::Memory => false,
        };
        let readers = self.readers.get(&result).filter(|readers| is_cheap || readers.len() == 1);
        let fits =
            formula.terms.len() <= MAX_INLINED_TERMS && readers.is_some_and(|readers| readers.iter().all(accepts));
        if fits {
            self.inlined.insert(result, formula.clone());
        }
        fits
    }
}
