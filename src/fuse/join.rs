//! Makes a Concat free: the kernels that compute its parts store them side by side, where it would have put them.

use foldhash::{HashMap, HashSet};

use super::{Formula, Fused, Kind, Term};
use crate::{
    graph::{Access, Def, Graph, ValueId, View},
    target::Limits,
};

/// Parts that interleave overlap as ranges of bytes, so their kernels run one after another. With more than two, that
/// takes more barriers than it saves, which pays only when each part keeps the device busy for long.
const FEW_PARTS: usize = 2;
const LARGE_PART_BYTES: usize = 1 << 20;

pub(super) fn join_in_place(graph: &mut Graph, mut fused: Vec<Fused>, limits: &Limits) -> Vec<Fused> {
    let mut reads: HashMap<ValueId, usize> = HashMap::default();
    let loaded = fused.iter().flat_map(Fused::formulas).flat_map(Formula::reads).map(|read| read.base);
    loaded.chain(graph.outputs.iter().map(|&(_, id)| graph.base(id))).for_each(|id| *reads.entry(id).or_default() += 1);

    // What depends on weights alone runs at load, into memory of another kind.
    let mut varying: HashSet<ValueId> = graph.inputs.iter().copied().collect();
    let (mut movable, mut joined) = (HashMap::default(), HashSet::default());
    for place in 0..fused.len() {
        let dispatch = &fused[place];
        if !dispatch.formulas().flat_map(Formula::reads).any(|read| varying.contains(&read.base)) {
            continue;
        }
        varying.extend(dispatch.stores.iter().map(|store| store.value));
        let writers = |part: &Access| movable.get(&part.base).copied().filter(|_| reads[&part.base] == 1);
        let writers = parts(graph, dispatch, limits)
            .and_then(|parts| parts.into_iter().map(writers).collect::<Option<Vec<(usize, usize)>>>());
        let Some(writers) = writers else {
            let stores = dispatch.step.writes.iter().zip(&dispatch.stores).enumerate();
            movable.extend(
                stores
                    .filter(|(_, (write, _))| write.takes_view)
                    .map(|(slot, (_, store))| (store.value, (place, slot))),
            );
            continue;
        };
        let (base, label) = (dispatch.stores[0].value, dispatch.step.label.name.clone());
        let (rows, mut start) = (graph.shape(dispatch.step.writes[0].value)[0], 0);
        for (writer, slot) in writers {
            let store = &mut fused[writer].stores[slot];
            let ty = graph[store.value].ty.clone();
            let view = View::new(&[rows, ty.len() / rows], &[(graph.len(base) / rows) as i64, 1], start);
            start += ty.len() / rows;
            store.value = graph.add_value(label.clone(), ty, Def::View(Access { base, view }));
        }
        joined.insert(place);
    }
    fused.into_iter().enumerate().filter(|(place, _)| !joined.contains(place)).map(|(_, dispatch)| dispatch).collect()
}

/// The parts of a Concat that does nothing but join whole tensors, if joining them in place would pay.
fn parts<'a>(graph: &Graph, dispatch: &'a Fused, limits: &Limits) -> Option<Vec<&'a Access>> {
    let [store] = &dispatch.stores[..] else { return None };
    let ty = &graph[store.value].ty;
    let is_plain = &*dispatch.step.op.name == "ks.Concat" && store.tail.terms.len() == 1;
    let pays = dispatch.loads.len() <= FEW_PARTS || ty.byte_len() >= dispatch.loads.len() * LARGE_PART_BYTES;
    let whole = |load: &'a Formula| match &load.terms[..] {
        [Term { dtype, kind: Kind::Read(part) }]
            if *dtype == ty.dtype() && part.view.is_whole(graph.len(part.base)) =>
        {
            Some(part)
        }
        _ => None,
    };
    let fits = ty.byte_len() as u64 <= limits.storage_buffer_bytes / 4;
    dispatch.loads.iter().map(whole).collect::<Option<_>>().filter(|_| is_plain && pays && fits)
}
