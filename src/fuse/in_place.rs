//! Makes a concat free: the kernels that compute its parts store them side by side, where it would have put them.
//! So too for the copies that assemble a result from pieces, and for those that only reorder rows.

use foldhash::{HashMap, HashSet};

use crate::{
    ir::{Access, Graph, Size, ValueId, View},
    launch::Launch,
    ops::Primitive,
    shader::{Term, TermKind},
    target::Limits,
};

/// Parts that interleave overlap as ranges of bytes, so their kernels run one after another. With more than two, that
/// takes more barriers than it saves, which pays only when each part keeps the device busy for long.
const FEW_PARTS: usize = 2;
const LARGE_PART_BYTES: usize = 1 << 20;
/// Scattered stores of shorter rows would waste most of each transaction with memory.
const LEAST_ROW_BYTES: usize = 32;

/// A launch, by its place, and one of its writes.
type WriteIndex = (usize, usize);

pub(super) fn store_parts_in_place(graph: &Graph, mut launches: Vec<Launch>, limits: &Limits) -> Vec<Launch> {
    let mut readers: HashMap<ValueId, usize> = HashMap::default();
    let loaded = launches.iter().flat_map(Launch::sources).map(|source| source.base);
    for value in loaded.chain(graph.outputs.iter().map(|&(_, output)| graph.base(output))) {
        *readers.entry(value).or_default() += 1;
    }

    // What depends on weights alone runs at load, into memory of another kind, and so stays as it is.
    let mut varying: HashSet<ValueId> = graph.inputs.iter().copied().collect();
    let (mut movable, mut needless) = (HashMap::<ValueId, WriteIndex>::default(), HashSet::default());
    for place in 0..launches.len() {
        if !launches[place].sources().any(|source| varying.contains(&source.base)) {
            continue;
        }
        varying.extend(launches[place].writes.iter().map(|write| write.destination.base));
        let with_writer = |(part, destination): (ValueId, Access)| {
            Some((*movable.get(&part).filter(|_| readers[&part] == 1)?, destination))
        };
        let moves =
            parts(graph, &launches[place], limits).and_then(|parts| parts.into_iter().map(with_writer).collect());
        if moves.is_some_and(|moves| redirect(graph, &mut launches, moves, limits)) {
            needless.insert(place);
            continue;
        }
        for (slot, write) in launches[place].writes.iter().enumerate() {
            if write.takes_view && !graph.is_assembled(write.destination.base) {
                movable.insert(write.destination.base, (place, slot));
            }
        }
    }
    let numbered = launches.into_iter().enumerate();
    numbered.filter(|(place, _)| !needless.contains(place)).map(|(_, launch)| launch).collect()
}

/// The tensors that `launch` does nothing but move, each with where it goes, if storing them there at once would pay.
fn parts(graph: &Graph, launch: &Launch, limits: &Limits) -> Option<Vec<(ValueId, Access)>> {
    let [write] = &launch.writes[..] else { return None };
    let (ty, op) = (&graph[write.destination.base].ty, &launch.operation.op);
    if let Some(reordered) = reordered(graph, launch) {
        return Some(vec![reordered]);
    }
    let mut parts = Vec::new();
    for read in &launch.reads {
        let [Term { dtype, kind: TermKind::Read(part) }] = &read.load.terms[..] else { return None };
        if write.epilogue.computes() || *dtype != ty.dtype() || !part.view.is_whole(graph.numel(part.base)) {
            return None;
        }
        parts.push(part.base);
    }
    if op.computes(Primitive::Copy) && graph.is_assembled(write.value) {
        return Some(vec![(*parts.first()?, write.destination.clone())]);
    }

    let pays = parts.len() <= FEW_PARTS || ty.example().byte_len() >= parts.len() * LARGE_PART_BYTES;
    let is_small = limits.can_interleave(ty.example().byte_len());
    let &[rows, columns] = graph.dims(write.value) else { return None };
    let mut start = Size::ZERO;
    let place = |part: ValueId| {
        let width = graph.numel(part) / rows;
        let view = View::new(&[rows, width], &[columns, Size::ONE], start);
        start += width;
        (part, Access { base: write.destination.base, view })
    };
    (op.computes(Primitive::Concat) && pays && is_small).then(|| parts.into_iter().map(place).collect())
}

/// The tensor whose rows `launch` only reorders, with where its elements go.
fn reordered(graph: &Graph, launch: &Launch) -> Option<(ValueId, Access)> {
    let ([read], [write]) = (&launch.reads[..], &launch.writes[..]) else { return None };
    let [Term { dtype, kind: TermKind::Read(source) }] = &read.load.terms[..] else { return None };
    let Access { base, view: destination } = &write.destination;
    let is_copy = launch.operation.op.computes(Primitive::Copy) && !write.epilogue.computes();
    if !is_copy || *dtype != graph.dtype(*base) || source.view.is_contiguous() {
        return None;
    }
    let view = source.view.inverse(graph.numel(source.base))?.through(destination)?;
    let has_rows =
        view.keeps_runs_of(4) && view.axes().last()?.size.example() as usize * dtype.size() >= LEAST_ROW_BYTES;
    has_rows.then_some((source.base, Access { base: *base, view }))
}

/// Gives each write its new destination, unless a launch would then need too many bindings.
fn redirect(graph: &Graph, launches: &mut [Launch], mut moves: Vec<(WriteIndex, Access)>, limits: &Limits) -> bool {
    let swap = |launches: &mut [Launch], moves: &mut [(WriteIndex, Access)]| {
        for ((place, slot), destination) in moves {
            std::mem::swap(&mut launches[*place].writes[*slot].destination, destination);
        }
    };
    swap(launches, &mut moves);
    let fits = moves.iter().all(|&((place, _), _)| launches[place].fits(graph, limits));
    if !fits {
        swap(launches, &mut moves);
    }
    fits
}
