//! Hides a kernel's infinite and NaN constants from the driver's compiler.
//!
//! Without the mode SignedZeroInfNanPreserve, that compiler may assume that no such value exists, and so may turn any
//! use of such a constant into anything. The hardware beneath it handles them as IEEE 754 says. So each function
//! rebuilds those that it uses from their bits and a zero that only the launch decides: the workgroup's index over the
//! number of workgroups.

use std::collections::{BTreeMap, BTreeSet};

use half::f16;
use rspirv::spirv::{BuiltIn, ExecutionMode, Op, StorageClass};

use super::{
    draft::{Draft, Piece, Section},
    editor::Editor,
};
use crate::{
    Result,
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
    let mut editor = Editor::new(Draft::new(&module)?);
    let (code, zero) = (editor.take_code(), editor.variable(StorageClass::Private, editor.uint));
    let mut hider = Hider { editor, specials, zero };
    for function in code.chunk_by(|a, b| a.function == b.function) {
        let is_main = module.all(Op::EntryPoint).any(|entry| entry.word(1) == function[0].function);
        hider.add_function(function, is_main);
    }
    hider.editor.draft.finish()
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

struct Hider {
    editor: Editor,
    specials: BTreeMap<u32, Special>,
    /// A private variable, which `main` sets to zero.
    zero: u32,
}

impl Hider {
    /// Adds a function, which first rebuilds the specials that it uses.
    fn add_function(&mut self, function: &[Piece], is_main: bool) {
        // Variables open the first block, and their initial values must stay constants.
        let is_head = |piece: &Piece| matches!(piece.op, Op::Function | Op::FunctionParameter | Op::Variable);
        let first_label = function.iter().position(|piece| piece.op == Op::Label).unwrap_or(0);
        let (head, body) = function.split_at(1 + function.iter().rposition(is_head).unwrap_or(0).max(first_label));
        self.editor.draft.pieces.extend_from_slice(head);
        if is_main {
            self.set_zero();
        }
        let mut rebuilt = BTreeMap::new();
        for id in body.iter().flat_map(Piece::uses) {
            self.rebuild(id, &mut rebuilt);
        }
        for mut piece in body.iter().cloned() {
            piece.rename(|id| rebuilt.get(&id).copied().unwrap_or(id));
            self.editor.draft.pieces.push(piece);
        }
    }

    fn set_zero(&mut self) {
        let vector = self.editor.ty(Op::TypeVector, &[self.editor.uint, 3], &[1]);
        let operands = [BuiltIn::WorkgroupId, BuiltIn::NumWorkgroups].map(|name| {
            let variable = self.editor.built_in(name, vector);
            self.editor.compute(Op::Load, vector, &[variable])
        });
        let zeros = self.editor.compute(Op::UDiv, vector, &operands);
        let zero = self.editor.extract(self.editor.uint, zeros, 0);
        self.editor.add(Section::Definitions, Op::Store, vec![self.zero, zero], &[0, 1]);
    }

    /// What stands for `id` in the function at hand.
    fn rebuild(&mut self, id: u32, rebuilt: &mut BTreeMap<u32, u32>) -> u32 {
        if let Some(&value) = rebuilt.get(&id) {
            return value;
        }
        let value = match self.specials.get(&id) {
            None => return id,
            Some(&Special::Scalar { ty, width, bits }) => {
                let (float, constant) = (self.editor.ty(Op::TypeFloat, &[32], &[]), self.editor.constant(bits));
                let zero = self.editor.compute(Op::Load, self.editor.uint, &[self.zero]);
                let bits = self.editor.compute(Op::BitwiseXor, self.editor.uint, &[constant, zero]);
                let value = self.editor.compute(Op::Bitcast, float, &[bits]);
                if width == 32 { value } else { self.editor.compute(Op::FConvert, ty, &[value]) }
            }
            Some(Special::Composite { ty, parts }) => {
                let (ty, parts) = (*ty, parts.clone());
                let parts: Vec<u32> = parts.into_iter().map(|part| self.rebuild(part, rebuilt)).collect();
                self.editor.compute(Op::CompositeConstruct, ty, &parts)
            }
        };
        rebuilt.insert(id, value);
        value
    }
}
