//! A module under construction: owned instructions, each of which knows its section and where its ids are.

use std::collections::{BTreeMap, HashMap, HashSet};

use rspirv::{
    grammar::OperandKind,
    spirv::{Capability, Decoration, LinkageType, Op},
};

use crate::{
    Result,
    spirv::{
        grammar,
        parse::{Instruction, Parsed},
        words::{HEADER_WORDS, ModuleHeader, pack_string, push_instruction},
    },
};

/// Groups multiply decorations, so a small module could otherwise ask for any amount of memory.
const MAX_GROUPED_WORDS: usize = 1 << 22;

/// The sections of a module, in the order that SPIR-V requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Section {
    Capabilities,
    Extensions,
    Imports,
    MemoryModel,
    EntryPoints,
    Modes,
    Sources,
    Names,
    Processes,
    Annotations,
    Globals,
    Declarations,
    Definitions,
    /// Non-semantic instructions that follow a function, and may refer to it.
    Trailer,
}

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub section: Section,
    pub op: Op,
    /// The words after the first.
    pub words: Vec<u32>,
    /// Which of them are ids.
    pub id_places: Vec<usize>,
    result_place: Option<usize>,
    /// The function that it is part of, or 0.
    pub function: u32,
}

impl Piece {
    pub fn new(section: Section, op: Op, words: Vec<u32>, id_places: &[usize]) -> Piece {
        let operands = grammar::instruction(op as u32).map_or(&[][..], |entry| entry.operands);
        let result_place = operands.iter().position(|operand| operand.kind == OperandKind::IdResult);
        Piece { section, op, words, id_places: id_places.to_vec(), result_place, function: 0 }
    }

    pub fn capability(capability: Capability) -> Piece {
        Piece::new(Section::Capabilities, Op::Capability, vec![capability as u32], &[])
    }

    pub fn decoration(id: u32, decoration: Decoration, parameters: &[u32]) -> Piece {
        Piece::new(Section::Annotations, Op::Decorate, [&[id, decoration as u32], parameters].concat(), &[0])
    }

    pub fn linkage(id: u32, name: &str, kind: LinkageType) -> Piece {
        Piece::decoration(id, Decoration::LinkageAttributes, &[pack_string(name), vec![kind as u32]].concat())
    }

    pub fn result(&self) -> Option<u32> {
        self.result_place.map(|place| self.words[place])
    }

    /// The id that it names or decorates.
    pub fn subject(&self) -> Option<u32> {
        (self.section == Section::Names || self.op.is_annotation()).then(|| self.words[0])
    }

    pub fn decorates(&self, decoration: Decoration) -> bool {
        self.op == Op::Decorate && self.words[1] == decoration as u32
    }

    pub fn declares(&self, capability: Capability) -> bool {
        self.op == Op::Capability && self.words[0] == capability as u32
    }

    /// Every id in it but its result.
    pub fn uses(&self) -> impl Iterator<Item = u32> {
        self.id_places.iter().filter(|&&place| Some(place) != self.result_place).map(|&place| self.words[place])
    }

    pub fn rename(&mut self, mut new_id: impl FnMut(u32) -> u32) {
        self.id_places.iter().for_each(|&place| self.words[place] = new_id(self.words[place]));
    }

    /// Keeps the first `len` words.
    pub fn truncate(&mut self, len: usize) {
        self.words.truncate(len);
        self.id_places.retain(|&place| place < len);
    }

    /// The variables that an OpEntryPoint lists.
    pub fn interface(&self) -> Vec<u32> {
        self.uses().skip(1).collect()
    }

    pub fn set_interface(&mut self, variables: impl IntoIterator<Item = u32>) {
        self.truncate(self.id_places.get(1).copied().unwrap_or(self.words.len()));
        for variable in variables {
            self.id_places.push(self.words.len());
            self.words.push(variable);
        }
    }
}

#[derive(Clone)]
pub(super) struct Draft {
    pub header: ModuleHeader,
    /// In their order within each section. Sections may interleave.
    pub pieces: Vec<Piece>,
}

impl Draft {
    /// Copies a module that the grammar knows whole. Decoration groups become plain decorations.
    pub fn new(module: &Parsed) -> Result<Draft> {
        let first_function = module.functions.first().map_or(usize::MAX, |function| function.instructions.start);
        let last_annotation = module.instructions.iter().rposition(|it| it.op.is_annotation()).unwrap_or(0);
        let mut pieces: Vec<Piece> = Vec::with_capacity(module.instructions.len());
        for (index, instruction) in module.instructions.iter().enumerate().rev() {
            let function = instruction.function.map(|function| &module.functions[function]);
            let section = fixed_section(instruction).unwrap_or(match function {
                Some(function) if function.has_body => Section::Definitions,
                Some(_) => Section::Declarations,
                None if index < last_annotation => Section::Annotations,
                None if index > first_function => Section::Trailer,
                None => Section::Globals,
            });
            let ids = module.operands(instruction).iter().filter(|operand| grammar::is_id(operand.kind));
            let id_places: Vec<usize> = ids.map(|operand| operand.start()).collect();
            let mut piece = Piece::new(section, instruction.op, instruction.words.to_vec(), &id_places);
            piece.function = function.map_or(0, |function| function.id);
            // A line number between functions goes with the one that follows it.
            if let (Op::Line | Op::NoLine, None, Some(next)) = (piece.op, function, pieces.last()) {
                (piece.section, piece.function) = (next.section.max(Section::Globals), next.function);
            }
            pieces.push(piece);
        }
        pieces.reverse();
        Ok(Draft { header: module.header, pieces: without_groups(module, pieces)? })
    }

    /// The module's words, with its ids numbered afresh from 1.
    pub fn finish(mut self) -> Result<Vec<u32>> {
        self.pieces.sort_by_key(|piece| piece.section);
        let mut declared = HashSet::new();
        self.pieces.retain(|it| it.section > Section::Extensions || declared.insert((it.op, it.words.clone())));
        let numbers: HashMap<u32, u32> = self.pieces.iter().filter_map(Piece::result).zip(1..).collect();
        let mut words = vec![0; HEADER_WORDS];
        for piece in &mut self.pieces {
            // Only a module that breaks SPIR-V's rules, such as one with a value used outside its function, gets here.
            let is_whole = piece.uses().all(|id| numbers.contains_key(&id));
            ensure!(
                is_whole,
                Invalid,
                "an Op{:?} refers to something out of its reach; is the module valid?",
                piece.op
            );
            piece.rename(|id| numbers[&id]);
            push_instruction(&mut words, piece.op as u32, &piece.words)?;
        }
        words[..HEADER_WORDS].copy_from_slice(&ModuleHeader { bound: numbers.len() as u32 + 1, ..self.header }.words());
        Ok(words)
    }
}

fn fixed_section(instruction: &Instruction) -> Option<Section> {
    Some(match instruction.op {
        Op::Capability => Section::Capabilities,
        Op::Extension => Section::Extensions,
        Op::ExtInstImport => Section::Imports,
        Op::MemoryModel | Op::SamplerImageAddressingModeNV => Section::MemoryModel,
        Op::EntryPoint => Section::EntryPoints,
        Op::ExecutionMode | Op::ExecutionModeId => Section::Modes,
        Op::String | Op::Source | Op::SourceContinued | Op::SourceExtension => Section::Sources,
        Op::Name | Op::MemberName => Section::Names,
        Op::ModuleProcessed => Section::Processes,
        op if op.is_annotation() => Section::Annotations,
        _ => return None,
    })
}

fn without_groups(module: &Parsed, pieces: Vec<Piece>) -> Result<Vec<Piece>> {
    let groups = pieces.iter().filter(|piece| piece.op == Op::DecorationGroup);
    let mut groups: BTreeMap<u32, Vec<Piece>> = groups.map(|group| (group.words[0], Vec::new())).collect();
    let mut others = Vec::with_capacity(pieces.len());
    for piece in pieces {
        let is_use = matches!(piece.op, Op::GroupDecorate | Op::GroupMemberDecorate);
        match piece.subject().and_then(|id| groups.get_mut(&id)) {
            Some(group) if matches!(piece.op, Op::Decorate | Op::DecorateId | Op::DecorateString) => group.push(piece),
            Some(_) if !is_use => {}
            _ => others.push(piece),
        }
    }
    let (mut plain, mut copied) = (Vec::with_capacity(others.len()), 0);
    for piece in others {
        let width = match piece.op {
            Op::GroupDecorate => 1,
            Op::GroupMemberDecorate => 2,
            _ => {
                plain.push(piece);
                continue;
            }
        };
        for target in piece.words[1..].chunks_exact(width) {
            for decoration in groups.get(&piece.words[0]).into_iter().flatten() {
                copied += decoration.words.len();
                ensure!(
                    copied <= MAX_GROUPED_WORDS,
                    Limit,
                    "decoration groups expand to over {MAX_GROUPED_WORDS} words"
                );
                // Producers put this hint on parameters through groups, but only a variable may have it directly.
                if !decoration.decorates(Decoration::Constant) || module.defined_by(target[0], Op::Variable).is_some() {
                    plain.push(applied(decoration, target));
                }
            }
        }
    }
    Ok(plain)
}

/// A group's decoration, moved to an id or to a struct and one of its members.
fn applied(decoration: &Piece, target: &[u32]) -> Piece {
    let op = match (target, decoration.op) {
        ([_], op) => op,
        (_, Op::DecorateString) => Op::MemberDecorateString,
        (_, Op::DecorateId) => Op::MemberDecorateIdEXT,
        _ => Op::MemberDecorate,
    };
    let moved = |&place: &usize| if place == 0 { 0 } else { place + target.len() - 1 };
    let id_places: Vec<usize> = decoration.id_places.iter().map(moved).collect();
    Piece::new(Section::Annotations, op, [target, &decoration.words[1..]].concat(), &id_places)
}
