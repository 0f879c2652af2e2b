//! Cutting out of a module the part that some of its functions reach.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::{BuiltIn, Capability, Decoration, ExecutionModel, Op, StorageClass};

use super::draft::{Draft, Piece, Section};
use crate::spirv::words::unpack_string;

/// A module, indexed for cutting parts out of it.
pub(super) struct Whole<'d> {
    draft: &'d Draft,
    /// For each id outside functions, the pieces that come with it: a whole function, or one instruction.
    units: HashMap<u32, Vec<&'d Piece>>,
    /// For each id, the decorations and execution modes that bring other ids with it.
    attached: HashMap<u32, Vec<&'d Piece>>,
    /// The imports of the sets whose instructions refer to functions and variables without needing them.
    debug_sets: HashSet<u32>,
}

/// The ids in one part.
pub(super) struct Reach<'s> {
    pub kept: HashSet<u32>,
    /// Functions and variables of which the part has, if anything, only a declaration.
    foreign: &'s HashSet<u32>,
}

impl<'d> Whole<'d> {
    pub fn new(draft: &'d Draft) -> Whole<'d> {
        let mut whole = Whole { draft, units: HashMap::new(), attached: HashMap::new(), debug_sets: HashSet::new() };
        for piece in &draft.pieces {
            if let Some(owner) = Some(piece.function).filter(|&function| function != 0).or(piece.result()) {
                whole.units.entry(owner).or_default().push(piece);
            }
            if piece.section == Section::Modes || piece.subject().is_some() && piece.id_places.len() > 1 {
                whole.attached.entry(piece.words[0]).or_default().push(piece);
            }
            if piece.op == Op::ExtInstImport && unpack_string(&piece.words[1..]).contains("DebugInfo") {
                whole.debug_sets.insert(piece.words[0]);
            }
        }
        whole
    }

    /// The variable outside functions that has this id.
    pub fn variable(&self, id: u32) -> Option<&'d Piece> {
        self.units.get(&id)?.first().copied().filter(|piece| matches!(piece.op, Op::Variable | Op::UntypedVariableKHR))
    }

    fn is_function_or_variable(&self, id: u32) -> bool {
        self.variable(id).is_some() || self.units.get(&id).is_some_and(|unit| unit[0].function != 0)
    }

    fn is_debug(&self, piece: &Piece) -> bool {
        is_note(piece) && self.debug_sets.contains(&piece.words[2])
    }

    /// What a part needs that holds `roots` and the `entries`, and only declares what is `foreign`.
    pub fn reach<'s>(&self, roots: &[u32], entries: &[&Piece], foreign: &'s HashSet<u32>) -> Reach<'s> {
        let mut reach = Reach { kept: HashSet::new(), foreign };
        let mut roots = roots.to_vec();
        for entry in entries {
            roots.push(entry.words[1]);
            // A graphics stage's inputs and outputs must match its neighbours', whether or not it uses them.
            let is_stage = ![ExecutionModel::Kernel as u32, ExecutionModel::GLCompute as u32].contains(&entry.words[0]);
            let passes = |id: &u32| self.variable(*id).is_some_and(|variable| is_input_or_output(variable.words[2]));
            roots.extend(entry.interface().into_iter().filter(|id| is_stage && passes(id)));
        }
        for piece in &self.draft.pieces {
            if piece.op == Op::Source || !entries.is_empty() && sets_workgroup_size(piece) {
                roots.extend(piece.uses());
            }
        }
        self.follow(roots, &mut reach);

        // Nothing needs a note, but it stays while all that it is about does.
        let (mut notes, mut stale) = (Vec::new(), HashSet::new());
        for note in self.draft.pieces.iter().filter(|piece| is_note(piece)) {
            if note.uses().any(|id| stale.contains(&id) || self.is_function_or_variable(id) && !reach.defines(id)) {
                stale.insert(note.words[1]);
            } else {
                notes.push(note.words[1]);
            }
        }
        self.follow(notes, &mut reach);
        reach
    }

    fn follow(&self, mut pending: Vec<u32>, reach: &mut Reach) {
        while let Some(id) = pending.pop() {
            if !reach.kept.insert(id) {
                continue;
            }
            pending.extend(self.attached.get(&id).into_iter().flatten().flat_map(|piece| piece.uses()));
            for piece in self.units.get(&id).into_iter().flatten().filter_map(|piece| reach.shape(piece)) {
                pending.extend(piece.result());
                pending.extend(piece.uses().filter(|&id| !(self.is_debug(&piece) && self.is_function_or_variable(id))));
            }
        }
    }

    /// The part itself, with the linkage of the whole.
    pub fn extract(&self, reach: &Reach, entries: &[&Piece]) -> Draft {
        let is_entry = |function: u32| entries.iter().any(|entry| entry.words[1] == function);
        let mut unused_id = self.draft.pieces.iter().filter_map(Piece::result).max().unwrap_or(0);
        let mut pieces = Vec::new();
        for piece in &self.draft.pieces {
            let is_kept = match (piece.section, piece.subject().or(piece.result())) {
                _ if piece.function != 0 => reach.kept.contains(&piece.function),
                (Section::EntryPoints, _) => false,
                (Section::Modes, _) => is_entry(piece.words[0]),
                (_, Some(id)) => reach.kept.contains(&id),
                (_, None) => piece.uses().all(|id| reach.kept.contains(&id)),
            };
            let Some(mut piece) = is_kept.then(|| reach.shape(piece)).flatten() else { continue };
            let is_gone = |id| self.is_function_or_variable(id) && !reach.defines(id);
            if self.is_debug(&piece) && piece.uses().any(is_gone) {
                // DebugInfoNone, which is instruction 0 of every debug set, stands for what was left out.
                unused_id += 1;
                let none = vec![piece.words[0], unused_id, piece.words[2], 0];
                pieces.push(Piece::new(piece.section, Op::ExtInst, none, &[0, 1, 2]));
                piece.rename(|id| if is_gone(id) { unused_id } else { id });
            }
            pieces.push(piece);
        }
        for &entry in entries {
            let mut copy = entry.clone();
            copy.set_interface(entry.interface().into_iter().filter(|id| reach.kept.contains(id)));
            pieces.push(copy);
        }
        drop_unused_widths(&mut pieces);
        Draft { header: self.draft.header, pieces }
    }
}

impl Reach<'_> {
    fn defines(&self, id: u32) -> bool {
        self.kept.contains(&id) && !self.foreign.contains(&id)
    }

    /// The foreign functions and variables that the part declares, in the order of their ids.
    pub fn imports(&self) -> Vec<u32> {
        let mut imports: Vec<u32> = self.kept.intersection(self.foreign).copied().collect();
        imports.sort_unstable();
        imports
    }

    /// A piece as the part has it: foreign functions lose their bodies, and foreign variables their initialisers.
    fn shape(&self, piece: &Piece) -> Option<Piece> {
        let mut piece = piece.clone();
        if self.foreign.contains(&piece.function) {
            piece.section = Section::Declarations;
            return matches!(piece.op, Op::Function | Op::FunctionParameter | Op::FunctionEnd).then_some(piece);
        }
        if piece.result().is_some_and(|id| self.foreign.contains(&id)) {
            piece.truncate(if piece.op == Op::Variable { 3 } else { 4 });
        }
        Some(piece)
    }
}

/// An extended instruction outside functions, which describes the program without being part of it.
fn is_note(piece: &Piece) -> bool {
    piece.function == 0 && matches!(piece.op, Op::ExtInst | Op::ExtInstWithForwardRefsKHR)
}

pub(super) fn is_input_or_output(class: u32) -> bool {
    class == StorageClass::Input as u32 || class == StorageClass::Output as u32
}

pub(super) fn sets_workgroup_size(piece: &Piece) -> bool {
    piece.decorates(Decoration::BuiltIn) && piece.words[2] == BuiltIn::WorkgroupSize as u32
}

/// A part that has no doubles, say, should run on a device that has none.
fn drop_unused_widths(pieces: &mut Vec<Piece>) {
    for (capability, op, bits) in [
        (Capability::Float16, Op::TypeFloat, 16),
        (Capability::Float64, Op::TypeFloat, 64),
        (Capability::Int8, Op::TypeInt, 8),
        (Capability::Int16, Op::TypeInt, 16),
        (Capability::Int64, Op::TypeInt, 64),
        (Capability::Int64Atomics, Op::TypeInt, 64),
    ] {
        if !pieces.iter().any(|piece| piece.op == op && piece.words[1] == bits) {
            pieces.retain(|piece| !piece.declares(capability));
        }
    }
}
