//! Cuts a copy whose operands need more bindings than the target has into copies of boxes of its elements, each of
//! which writes its own part of the one result. Elementwise ops run in copies, and a join is a copy of each part.

use std::collections::BTreeSet;

use super::{Formula, Fused, copy};
use crate::{
    DType, Result, TensorType,
    graph::{Access, Def, Graph, View, row_major},
    module::ALIGNMENT,
    select::Selector,
    target::Limits,
};

/// The most pieces of one dispatch.
const MAX_PIECES: usize = 1 << 12;

/// Elements that `load` computes, and their places in the result.
struct Piece {
    load: Formula,
    to: View,
}

/// Dispatches that do the work of `fused` and fit, if it is a copy or a join and there are such.
pub(super) fn cut(
    graph: &mut Graph,
    fused: &Fused,
    selector: &Selector,
    limits: &Limits,
) -> Result<Option<Vec<Fused>>> {
    let (Some(mut pending), [store]) = (as_copies(graph, fused), &fused.stores[..]) else { return Ok(None) };
    let (result, dtype) = (graph.access(store.value), graph.dtype(store.value));
    for piece in &mut pending {
        let Some(to) = piece.to.through(&result.view) else { return Ok(None) };
        piece.to = to;
    }
    let status = store.is_narrowed(graph, &fused.step).then_some(ALIGNMENT);
    let mut pieces = Vec::new();
    while let Some(piece) = pending.pop() {
        let reads = piece.load.reads().map(|read| (&read.view, graph.dtype(read.base)));
        let views: Vec<_> = reads.chain([(&piece.to, dtype)]).collect();
        if limits.can_bind(views.iter().map(|(view, dtype)| view.span(*dtype)).chain(status)) {
            pieces.push(piece);
            continue;
        }
        let Some(halves) = halves(&views).filter(|_| pieces.len() < MAX_PIECES) else { return Ok(None) };
        for half in halves {
            let Some((load, to)) = piece.load.viewed(&half).zip(half.through(&piece.to)) else { return Ok(None) };
            pending.push(Piece { load, to });
        }
    }
    let dispatch = |Piece { load, to }: Piece| {
        let (name, len) = (graph[result.base].name.clone(), to.len());
        let from = graph.add_value(name.clone(), TensorType::new(load.dtype(), [len])?, Def::Scratch);
        let to =
            graph.add_value(name, TensorType::new(dtype, [len])?, Def::View(Access { base: result.base, view: to }));
        let mut piece = copy(graph, selector, &fused.step.label, load, [from, to])?;
        piece.step.is_alone = false;
        Ok(piece)
    };
    pieces.into_iter().rev().map(dispatch).collect::<Result<_>>().map(Some)
}

fn as_copies(graph: &Graph, Fused { step, loads, stores }: &Fused) -> Option<Vec<Piece>> {
    let result = stores.first().filter(|store| store.tail.terms.len() == 1)?.value;
    match (step.op.fold.as_deref()?, &loads[..], graph.shape(result)) {
        ("copy", [load], _) => Some(vec![Piece { load: load.clone(), to: View::whole(graph.len(result)) }]),
        ("concat", _, &[rows, columns]) => {
            let mut end = 0;
            let part = |(load, width): (&Formula, usize)| {
                end += width;
                Piece { load: load.clone(), to: View::new(&[rows, width], &[columns as i64, 1], end - width) }
            };
            Some(loads.iter().zip(step.reads.iter().map(|read| graph.len(read.value) / rows)).map(part).collect())
        }
        _ => None,
    }
}

/// The two halves of the elements that all of `views` have, along the axis that reaches over the most memory.
fn halves(views: &[(&View, DType)]) -> Option<[View; 2]> {
    let shape = common_shape(views)?;
    let mut reaches = vec![0; shape.len()];
    for (view, dtype) in views {
        for ((reach, stride), size) in reaches.iter_mut().zip(view.strides(&shape)?).zip(&shape) {
            *reach += stride.unsigned_abs() as usize * (size - 1) * dtype.size();
        }
    }
    let axis = (0..shape.len()).max_by_key(|&axis| reaches[axis])?;
    // A multiple of four keeps the loads and stores of both halves whole.
    let middle = if shape[axis] > 8 { shape[axis] / 8 * 4 } else { shape[axis] / 2 };
    let strides = row_major(&shape);
    Some([(0, middle), (middle, shape[axis] - middle)].map(|(start, count)| {
        let mut shape = shape.clone();
        shape[axis] = count;
        View::new(&shape, &strides, start * strides[axis] as usize)
    }))
}

/// A shape in which strides express each of `views`, if there is one.
fn common_shape(views: &[(&View, DType)]) -> Option<Vec<usize>> {
    let mut places = BTreeSet::from([1]);
    for (view, _) in views {
        view.axes().iter().rev().fold(1, |place, axis| {
            places.insert(place * axis.size);
            place * axis.size
        });
    }
    let places = Vec::from_iter(places);
    places.windows(2).rev().map(|pair| (pair[1] % pair[0] == 0).then(|| pair[1] / pair[0])).collect()
}
