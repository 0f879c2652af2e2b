//! Adds types, constants, variables and code to a kernel.

use std::collections::HashMap;

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::draft::{Draft, Piece, Section};
use crate::spirv::Version;

pub(super) struct Editor {
    pub draft: Draft,
    pub uint: u32,
    /// The `uint` constants that it has added, by value.
    constants: HashMap<u32, u32>,
}

impl Editor {
    pub fn new(draft: Draft) -> Editor {
        let mut editor = Editor { draft, uint: 0, constants: HashMap::new() };
        editor.uint = editor.ty(Op::TypeInt, &[32, 0], &[]);
        editor
    }

    /// Removes the functions, so that they can be added again with changes.
    pub fn take_code(&mut self) -> Vec<Piece> {
        self.draft.pieces.extract_if(.., |piece| piece.section == Section::Definitions).collect()
    }

    pub fn constant(&mut self, value: u32) -> u32 {
        if let Some(&known) = self.constants.get(&value) {
            return known;
        }
        let id = self.fresh_id();
        self.add(Section::Globals, Op::Constant, vec![self.uint, id, value], &[0, 1]);
        self.constants.insert(value, id);
        id
    }

    /// A part, of type `ty`, of a vector, a struct or the like.
    pub fn extract(&mut self, ty: u32, composite: u32, part: u32) -> u32 {
        let result = self.fresh_id();
        self.add(Section::Definitions, Op::CompositeExtract, vec![ty, result, composite, part], &[0, 1, 2]);
        result
    }

    /// The variable that is the built-in `name`, which a module may have only once.
    pub fn built_in(&mut self, name: BuiltIn, ty: u32) -> u32 {
        let names = |piece: &&Piece| piece.decorates(Decoration::BuiltIn) && piece.words[2] == name as u32;
        if let Some(decoration) = self.draft.pieces.iter().find(names) {
            return decoration.words[0];
        }
        let variable = self.variable(StorageClass::Input, ty);
        self.draft.pieces.push(Piece::decoration(variable, Decoration::BuiltIn, &[name as u32]));
        variable
    }

    pub fn variable(&mut self, class: StorageClass, ty: u32) -> u32 {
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
    pub fn ty(&mut self, op: Op, operands: &[u32], id_places: &[usize]) -> u32 {
        if let Some(known) = self.draft.pieces.iter().find(|piece| piece.op == op && piece.words[1..] == *operands) {
            return known.words[0];
        }
        let id = self.fresh_id();
        self.add(Section::Globals, op, [&[id], operands].concat(), &[&[0], id_places].concat());
        id
    }

    /// Adds an instruction whose operands are all ids, and returns its result.
    pub fn compute(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let result = self.fresh_id();
        let words = [&[ty, result], operands].concat();
        let id_places = Vec::from_iter(0..words.len());
        self.add(Section::Definitions, op, words, &id_places);
        result
    }

    pub fn add(&mut self, section: Section, op: Op, words: Vec<u32>, id_places: &[usize]) {
        self.draft.pieces.push(Piece::new(section, op, words, id_places));
    }

    pub fn fresh_id(&mut self) -> u32 {
        self.draft.header.bound += 1;
        self.draft.header.bound - 1
    }
}
