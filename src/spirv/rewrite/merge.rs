//! Making one id of several: finding equal types and constants, and replacing the duplicates.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::{Decoration, Op, StorageClass};

use super::draft::{Draft, Piece, Section};
use crate::Result;

/// Each round tells types apart through one more level of pointers. SPIR-V limits nesting to 255.
const MAX_ROUNDS: usize = 256;

/// For each type, constant, imported set and built-in input, the first id that is equal to it, decorations included.
///
/// Types can be recursive, but only through pointers. So each round takes pointers to be as equal as the round before
/// found them, starting from all equal, until a round tells no more apart.
pub(super) fn first_equals(draft: &Draft) -> Result<HashMap<u32, u32>> {
    let mut decorations: HashMap<u32, Vec<(Op, &[u32])>> = HashMap::new();
    for piece in draft.pieces.iter().filter(|piece| piece.op.is_annotation()) {
        decorations.entry(piece.words[0]).or_default().push((piece.op, &piece.words[1..]));
    }
    for list in decorations.values_mut() {
        list.sort_unstable();
        list.dedup();
    }
    let built_ins = draft.pieces.iter().filter(|piece| piece.decorates(Decoration::BuiltIn));
    let built_ins: HashSet<u32> = built_ins.map(|piece| piece.words[0]).collect();
    let outside = draft.pieces.iter().filter(|piece| piece.function == 0 && can_merge(piece, &built_ins));
    let candidates: Vec<(u32, &Piece)> = outside.filter_map(|piece| Some((piece.result()?, piece))).collect();

    let mut pointers: HashMap<u32, u32> =
        candidates.iter().filter(|it| it.1.op == Op::TypePointer).map(|it| (it.0, 0)).collect();
    for _ in 0..MAX_ROUNDS {
        let (mut firsts, mut by_shape) = (HashMap::new(), HashMap::new());
        for &(id, piece) in &candidates {
            let mut shape = piece.clone();
            shape.rename(
                |used| if used == id { 0 } else { *pointers.get(&used).or(firsts.get(&used)).unwrap_or(&used) },
            );
            firsts.insert(id, *by_shape.entry((piece.op, shape.words, decorations.get(&id))).or_insert(id));
        }
        if pointers.iter().all(|(id, first)| firsts[id] == *first) {
            return Ok(firsts);
        }
        pointers.iter_mut().for_each(|(id, first)| *first = firsts[id]);
    }
    bail!(Limit, "pointer types nest more than {MAX_ROUNDS} deep")
}

fn can_merge(piece: &Piece, built_ins: &HashSet<u32>) -> bool {
    use Op::*;
    match piece.op {
        ExtInstImport | Undef | Constant | ConstantTrue | ConstantFalse | ConstantComposite | ConstantNull => true,
        Variable => piece.words[2] == StorageClass::Input as u32 && built_ins.contains(&piece.words[1]),
        op => op.is_type(),
    }
}

/// Removes what defines, names and decorates each key, and points its uses at the value instead.
pub(super) fn replace(draft: &mut Draft, mut replacements: HashMap<u32, u32>) {
    replacements.retain(|old, new| old != new);
    let is_replaced =
        |piece: &Piece| [Some(piece.function), piece.result()].iter().flatten().any(|id| replacements.contains_key(id));
    let gone: HashSet<u32> = draft.pieces.iter().filter(|piece| is_replaced(piece)).filter_map(Piece::result).collect();
    draft.pieces.retain(|piece| !is_replaced(piece) && !piece.subject().is_some_and(|id| gone.contains(&id)));

    let mut declared = HashSet::new();
    draft.pieces.retain_mut(|piece| {
        piece.rename(|id| *replacements.get(&id).unwrap_or(&id));
        declared.extend(piece.result());
        piece.op != Op::TypeForwardPointer || declared.insert(piece.words[0])
    });
}

/// OpCopyLogical copies between two different types, and merging may have made them one.
pub(super) fn simplify_copies(draft: &mut Draft) {
    let values = draft.pieces.iter().filter(|piece| piece.words.len() > 1 && piece.result() == Some(piece.words[1]));
    let types: HashMap<u32, u32> = values.map(|value| (value.words[1], value.words[0])).collect();
    for copy in draft.pieces.iter_mut().filter(|piece| piece.op == Op::CopyLogical) {
        if types.get(&copy.words[2]) == Some(&copy.words[0]) {
            copy.op = Op::CopyObject;
        }
    }
}

/// Moves a variable, with what it needs, ahead of the first global that refers to it. Linking can put it later.
pub(super) fn hoist_variables(draft: &mut Draft) {
    let (globals, others): (Vec<_>, Vec<_>) =
        draft.pieces.drain(..).partition(|piece| piece.section == Section::Globals);
    let declares =
        |piece: &Piece| if piece.op == Op::TypeForwardPointer { Some(piece.words[0]) } else { piece.result() };
    let places: HashMap<u32, usize> =
        globals.iter().enumerate().rev().filter_map(|(place, piece)| Some((declares(piece)?, place))).collect();
    draft.pieces = others;
    let mut seen = vec![false; globals.len()];
    for start in 0..globals.len() {
        if std::mem::replace(&mut seen[start], true) {
            continue;
        }
        let mut path = vec![(start, globals[start].uses())];
        while let Some((place, uses)) = path.last_mut() {
            // Debug information refers forward on purpose, so at the top only variables are followed.
            let is_owed = |&used: &usize| !seen[used] && (*place != start || globals[used].op == Op::Variable);
            match uses.filter_map(|id| places.get(&id).copied()).find(is_owed) {
                Some(used) => {
                    seen[used] = true;
                    path.push((used, globals[used].uses()));
                }
                None => draft.pieces.extend(path.pop().map(|(place, _)| globals[place].clone())),
            }
        }
    }
}
