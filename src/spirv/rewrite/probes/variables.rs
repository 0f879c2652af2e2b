//! Fills a thread's own variables with a number from the host, wherever they may be read before they are assigned.
//!
//! Such a read is no mistake in itself, as where one thread's value is broadcast. It is one if that number shows in a
//! result.

use std::collections::HashMap;

use rspirv::spirv::{Op, StorageClass};

use super::{Piece, Prober, Suspect, memory::GENERATED_PREFIX};
use crate::spirv::rewrite::draft::Section;

/// A larger array is left as it is, since filling it takes code for each element.
const MAX_FILLED_CELLS: u32 = 4096;

/// The first read of a variable on a path that has not assigned the whole of it.
struct EarlyRead {
    variable: u32,
    line: u32,
    /// Whether anything earlier in the code writes the variable.
    follows_write: bool,
}

impl Prober<'_> {
    /// The variables to fill at the start of `function`. Those of the entry point include the global ones.
    pub(super) fn doubtful_variables(&mut self, function: &[Piece]) -> Vec<u32> {
        let own = function.iter().filter(|piece| piece.op == Op::Variable && piece.words.len() == 3);
        let mut reads = self.early_reads(function, &Vec::from_iter(own.map(|variable| variable.words[1])));
        if function[0].function == self.main {
            reads.extend(self.first_reads_of_globals(function));
        }
        for &EarlyRead { variable, line, follows_write } in &reads {
            let name = self.notes.name(variable, None).unwrap_or_default();
            self.probes.suspects.push(Suspect { name, line, follows_write });
        }
        reads.into_iter().map(|read| read.variable).collect()
    }

    /// A block follows all that lead to it but by a loop's back edge, which can only have assigned more.
    fn early_reads(&self, function: &[Piece], variables: &[u32]) -> Vec<EarlyRead> {
        let places: HashMap<u32, usize> = variables.iter().copied().zip(0..).collect();
        let mut assigned_at: HashMap<u32, Vec<bool>> = HashMap::new();
        let [mut assigned, mut written] = [(); 2].map(|()| vec![false; variables.len()]);
        let (mut reads, mut line) = (Vec::<EarlyRead>::new(), 0);
        for piece in function {
            match piece.op {
                Op::Line => line = piece.words[1],
                Op::Label if !assigned_at.is_empty() => {
                    // Nothing is read in a block that nothing leads to.
                    assigned = assigned_at.get(&piece.words[0]).cloned().unwrap_or(vec![true; variables.len()]);
                }
                Op::Branch | Op::BranchConditional | Op::Switch => {
                    for label in piece.uses().filter(|&id| self.module.defined_by(id, Op::Label).is_some()) {
                        let there = assigned_at.entry(label).or_insert_with(|| assigned.clone());
                        there.iter_mut().zip(&assigned).for_each(|(there, here)| *there &= here);
                    }
                }
                Op::Load => {
                    let variable = self.root(piece.words[2]);
                    let Some(&place) = places.get(&variable).filter(|&&place| !assigned[place]) else { continue };
                    if reads.iter().all(|read| read.variable != variable) {
                        reads.push(EarlyRead { variable, line, follows_write: written[place] });
                    }
                }
                Op::Store | Op::FunctionCall => {
                    for pointer in piece.uses() {
                        let Some(&place) = places.get(&self.root(pointer)) else { continue };
                        written[place] = true;
                        assigned[place] |= piece.op == Op::Store && pointer == variables[place];
                    }
                }
                _ => {}
            }
        }
        reads
    }

    /// Of each that has no initial value. glslang stores those at the start of the entry point, `main`.
    fn first_reads_of_globals(&self, main: &[Piece]) -> Vec<EarlyRead> {
        let mut unread = Vec::new();
        for global in self.module.all(Op::Variable).filter(|it| it.word(2) == StorageClass::Private as u32) {
            let is_stored = main.iter().any(|piece| piece.op == Op::Store && piece.words[0] == global.result);
            let is_ours = self.notes.name(global.result, None).is_some_and(|name| name.starts_with(GENERATED_PREFIX));
            unread.extend((global.words.len() == 3 && !is_stored && !is_ours).then_some(global.result));
        }
        let (mut reads, mut line) = (Vec::new(), 0);
        for instruction in &self.module.instructions {
            if instruction.op == Op::Line {
                line = instruction.word(1);
            } else if instruction.op == Op::Load {
                let variable = self.root(instruction.word(2));
                let Some(place) = unread.iter().position(|&global| global == variable) else { continue };
                reads.push(EarlyRead { variable: unread.swap_remove(place), line, follows_write: true });
            }
        }
        reads
    }

    pub(super) fn fill(&mut self, variables: &[u32]) {
        if variables.is_empty() {
            return;
        }
        let junk = self.call("junk", &[]);
        for &variable in variables {
            let ty = self.pointee(variable);
            if self.cells(ty, self.least_bytes(ty)) <= MAX_FILLED_CELLS
                && let Some(value) = self.filled(ty, junk)
            {
                self.editor.add(Section::Definitions, Op::Store, vec![variable, value], &[0, 1]);
            }
        }
    }

    /// A value of the type `ty` in which each number is `junk`, a `uint`.
    fn filled(&mut self, ty: u32, junk: u32) -> Option<u32> {
        let declared = self.module.definition(ty)?;
        let (op, operands) = match (declared.op, declared.words_from(1)) {
            _ if ty == self.editor.uint => return Some(junk),
            (Op::TypeBool, _) => (Op::INotEqual, vec![junk, self.editor.constant(0)]),
            (Op::TypeInt, [32, _]) => (Op::Bitcast, vec![junk]),
            (Op::TypeInt, _) => (Op::SConvert, vec![junk]),
            (Op::TypeFloat, [_]) => (Op::ConvertUToF, vec![junk]),
            (Op::TypeArray | Op::TypeVector | Op::TypeMatrix, &[element, _]) => {
                (Op::CompositeConstruct, vec![self.filled(element, junk)?; self.len(declared) as usize])
            }
            (Op::TypeCooperativeMatrixKHR, &[element, ..]) => {
                (Op::CompositeConstruct, vec![self.filled(element, junk)?])
            }
            (Op::TypeStruct, members) => {
                let members = members.iter().map(|&member| self.filled(member, junk));
                (Op::CompositeConstruct, members.collect::<Option<_>>()?)
            }
            _ => return None,
        };
        Some(self.editor.compute(op, ty, &operands))
    }
}
