//! Hides a kernel's infinite and NaN constants from the driver's compiler.
//!
//! Without the mode SignedZeroInfNanPreserve, that compiler may assume that no such value exists, and so may turn any
//! use of such a constant into anything. The hardware beneath it handles them as IEEE 754 says. So each function
//! rebuilds those that it uses from their bits and a zero that only the launch decides: the workgroup's index over the
//! number of workgroups.

use std::collections::{BTreeMap, BTreeSet};

use half::f16;
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass};

use super::draft::{Draft, Piece, Section};
use crate::{
    Result,
    spirv::Version,
    spirv::parse::{Instruction, Parsed},
};

/// A constant that the driver must not see.
enum Special {
    /// A float of `width` bits, with the `bits` of an f32.
    Scalar { ty: u32, width: u32, bits: u32 },
    /// A vector, an array or the like, with a special among its parts.
    Composite { ty: u32, parts: Vec<u32> },
}

/// A kernel from shaderc, whose functions use no infinite or NaN constant of a width that does not preserve them.
pub(crate) fn hide_specials(words: Vec<u32>) -> Result<Vec<u32>> {
    let module = Parsed::new(&words)?;
    let specials = find_specials(&module);
    if specials.is_empty() {
        return Ok(words);
    }
    module.ensure_known("rewrite")?;
    let mut editor = Editor::new(Draft::new(&module)?, specials);
    let is_code = |piece: &Piece| piece.section == Section::Definitions;
    let code: Vec<Piece> = editor.draft.pieces.extract_if(.., |piece| is_code(piece)).collect();
    for function in code.chunk_by(|a, b| a.function == b.function) {
        let is_main = module.all(Op::EntryPoint).any(|entry| entry.word(1) == function[0].function);
        editor.add_function(function, is_main);
    }
    editor.draft.finish()
}

fn find_specials(module: &Parsed) -> BTreeMap<u32, Special> {
    let preserves = |mode: &&Instruction| mode.word(1) == ExecutionMode::SignedZeroInfNanPreserve as u32;
    let preserved: BTreeSet<u32> = module.all(Op::ExecutionMode).filter(preserves).map(|mode| mode.word(2)).collect();
    let mut specials = BTreeMap::new();
    for constant in module.all(Op::Constant) {
        let Some(width) = module.defined_by(constant.result_type, Op::TypeFloat).map(|ty| ty.word(1)) else { continue };
        let value = match width {
            16 => f16::from_bits(constant.word(2) as u16).to_f64(),
            32 => f32::from_bits(constant.word(2)).into(),
            _ => f64::from_bits(u64::from(constant.word(3)) << 32 | u64::from(constant.word(2))),
        };
        if !value.is_finite() && !preserved.contains(&width) {
            let bits = if width == 32 { constant.word(2) } else { (value as f32).to_bits() };
            specials.insert(constant.result, Special::Scalar { ty: constant.result_type, width, bits });
        }
    }
    for constant in module.all(Op::ConstantComposite) {
        let parts = constant.words_from(2);
        if parts.iter().any(|part| specials.contains_key(part)) {
            specials.insert(constant.result, Special::Composite { ty: constant.result_type, parts: parts.to_vec() });
        }
    }
    specials
}

struct Editor {
    draft: Draft,
    specials: BTreeMap<u32, Special>,
    uint: u32,
    /// A private variable, which `main` sets to zero.
    zero: u32,
}

impl Editor {
    fn new(draft: Draft, specials: BTreeMap<u32, Special>) -> Editor {
        let mut editor = Editor { draft, specials, uint: 0, zero: 0 };
        editor.uint = editor.ty(Op::TypeInt, &[32, 0], &[]);
        editor.zero = editor.variable(StorageClass::Private, editor.uint);
        editor
    }

    /// Adds a function, which first rebuilds the specials that it uses.
    fn add_function(&mut self, function: &[Piece], is_main: bool) {
        // Variables open the first block, and their initial values must stay constants.
        let is_head = |piece: &Piece| matches!(piece.op, Op::Function | Op::FunctionParameter | Op::Variable);
        let first_label = function.iter().position(|piece| piece.op == Op::Label).unwrap_or(0);
        let (head, body) = function.split_at(1 + function.iter().rposition(is_head).unwrap_or(0).max(first_label));
        self.draft.pieces.extend_from_slice(head);
        if is_main {
            self.set_zero();
        }
        let mut rebuilt = BTreeMap::new();
        for id in body.iter().flat_map(Piece::uses) {
            self.rebuild(id, &mut rebuilt);
        }
        for mut piece in body.iter().cloned() {
            piece.rename(|id| rebuilt.get(&id).copied().unwrap_or(id));
            self.draft.pieces.push(piece);
        }
    }

    fn set_zero(&mut self) {
        let vector = self.ty(Op::TypeVector, &[self.uint, 3], &[1]);
        let operands = [BuiltIn::WorkgroupId, BuiltIn::NumWorkgroups].map(|name| {
            let variable = self.built_in(name, vector);
            self.compute(Op::Load, vector, &[variable])
        });
        let zeros = self.compute(Op::UDiv, vector, &operands);
        let zero = self.fresh_id();
        self.add(Section::Definitions, Op::CompositeExtract, vec![self.uint, zero, zeros, 0], &[0, 1, 2]);
        self.add(Section::Definitions, Op::Store, vec![self.zero, zero], &[0, 1]);
    }

    /// What stands for `id` in the function at hand.
    fn rebuild(&mut self, id: u32, rebuilt: &mut BTreeMap<u32, u32>) -> u32 {
        if let Some(&value) = rebuilt.get(&id) {
            return value;
        }
        let value = match self.specials.get(&id) {
            None => return id,
            Some(&Special::Scalar { ty, width, bits }) => {
                let (float, constant) = (self.ty(Op::TypeFloat, &[32], &[]), self.fresh_id());
                self.add(Section::Globals, Op::Constant, vec![self.uint, constant, bits], &[0, 1]);
                let zero = self.compute(Op::Load, self.uint, &[self.zero]);
                let bits = self.compute(Op::BitwiseXor, self.uint, &[constant, zero]);
                let value = self.compute(Op::Bitcast, float, &[bits]);
                if width == 32 { value } else { self.compute(Op::FConvert, ty, &[value]) }
            }
            Some(Special::Composite { ty, parts }) => {
                let (ty, parts) = (*ty, parts.clone());
                let parts: Vec<u32> = parts.into_iter().map(|part| self.rebuild(part, rebuilt)).collect();
                self.compute(Op::CompositeConstruct, ty, &parts)
            }
        };
        rebuilt.insert(id, value);
        value
    }

    /// The variable that is the built-in `name`, which a module may have only once.
    fn built_in(&mut self, name: BuiltIn, ty: u32) -> u32 {
        let names = |piece: &&Piece| piece.decorates(Decoration::BuiltIn) && piece.words[2] == name as u32;
        if let Some(decoration) = self.draft.pieces.iter().find(names) {
            return decoration.words[0];
        }
        let variable = self.variable(StorageClass::Input, ty);
        self.draft.pieces.push(Piece::decoration(variable, Decoration::BuiltIn, &[name as u32]));
        variable
    }

    fn variable(&mut self, class: StorageClass, ty: u32) -> u32 {
        let (pointer, variable) = (self.ty(Op::TypePointer, &[class as u32, ty], &[2]), self.fresh_id());
        self.add(Section::Globals, Op::Variable, vec![pointer, variable, class as u32], &[0, 1]);
        // Before SPIR-V 1.4, an entry point lists only inputs and outputs.
        if class == StorageClass::Input || self.draft.header.version >= Version::new(1, 4) {
            for entry in self.draft.pieces.iter_mut().filter(|piece| piece.op == Op::EntryPoint) {
                entry.set_interface(entry.interface().into_iter().chain([variable]));
            }
        }
        variable
    }

    /// The type that `op` declares with `operands`, which a module may have only once.
    fn ty(&mut self, op: Op, operands: &[u32], id_places: &[usize]) -> u32 {
        if let Some(known) = self.draft.pieces.iter().find(|piece| piece.op == op && piece.words[1..] == *operands) {
            return known.words[0];
        }
        let id = self.fresh_id();
        self.add(Section::Globals, op, [&[id], operands].concat(), &[&[0], id_places].concat());
        id
    }

    /// Adds an instruction whose operands are all ids, and returns its result.
    fn compute(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let result = self.fresh_id();
        let words = [&[ty, result], operands].concat();
        let id_places = Vec::from_iter(0..words.len());
        self.add(Section::Definitions, op, words, &id_places);
        result
    }

    fn add(&mut self, section: Section, op: Op, words: Vec<u32>, id_places: &[usize]) {
        self.draft.pieces.push(Piece::new(section, op, words, id_places));
    }

    fn fresh_id(&mut self) -> u32 {
        self.draft.header.bound += 1;
        self.draft.header.bound - 1
    }
}
