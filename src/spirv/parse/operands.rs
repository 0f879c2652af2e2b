//! Cutting one instruction into operands.

use rspirv::{grammar::OperandKind, spirv::Op};

use super::{Instruction, Parsed};
use crate::{
    Result,
    spirv::{
        grammar::{self, PendingOperands},
        words::string_len,
    },
};

/// A run of an instruction's words, and what they mean.
#[derive(Clone, Copy, Debug)]
pub(in crate::spirv) struct ParsedOperand {
    pub kind: OperandKind,
    start: u16,
    len: u16,
}

impl ParsedOperand {
    pub fn start(self) -> usize {
        self.start as usize
    }

    pub fn words<'a>(self, instruction: &Instruction<'a>) -> &'a [u32] {
        &instruction.words[self.start()..][..self.len as usize]
    }
}

/// A scalar type, which gives a literal its width and its notation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::spirv) enum NumberType {
    Int { bits: u32, signed: bool },
    Float { bits: u32, encoding: Option<u32> },
}

impl NumberType {
    /// The type that an instruction declares, from its words after the first.
    pub fn declared_by(op: Op, words: &[u32]) -> Option<NumberType> {
        match (op, words) {
            (Op::TypeInt, &[_, bits @ 1..=u32::MAX, signed]) => Some(NumberType::Int { bits, signed: signed != 0 }),
            (Op::TypeFloat, &[_, bits @ 1..=u32::MAX, ref encoding @ ..]) => {
                Some(NumberType::Float { bits, encoding: encoding.first().copied() })
            }
            _ => None,
        }
    }

    pub fn bits(self) -> u32 {
        let (NumberType::Int { bits, .. } | NumberType::Float { bits, .. }) = self;
        bits
    }

    pub fn word_count(self) -> usize {
        self.bits().div_ceil(32) as usize
    }
}

impl Parsed<'_> {
    pub fn number_type(&self, id: u32) -> Option<NumberType> {
        self.definition(id).and_then(|definition| NumberType::declared_by(definition.op, definition.words))
    }

    /// The type of the literals in a constant or a switch.
    pub fn literal_type(&self, instruction: &Instruction) -> Option<NumberType> {
        match instruction.op {
            Op::Switch => self.number_type(self.definition(instruction.word(0))?.result_type),
            _ => self.number_type(instruction.result_type),
        }
    }

    pub(super) fn read_operands(
        &mut self,
        instruction: &mut Instruction,
        expected: &mut PendingOperands,
    ) -> Result<()> {
        let Some(entry) = instruction.grammar else {
            instruction.unknown_from = Some(0);
            return Ok(());
        };
        expected.restart(entry.operands);
        let first = self.operands.len();
        let mut start = 0;
        while start < instruction.words.len() {
            let read = match expected.take() {
                Some(kind) => self.operand_len(instruction, start, kind, expected)?.map(|len| (kind, len)),
                None => {
                    instruction.has_surplus = true;
                    None
                }
            };
            let Some((kind, len)) = read else {
                instruction.unknown_from = Some(start);
                break;
            };
            match kind {
                OperandKind::IdResult => instruction.result = instruction.words[start],
                OperandKind::IdResultType => instruction.result_type = instruction.words[start],
                _ => {}
            }
            self.operands.push(ParsedOperand { kind, start: start as u16, len: len as u16 });
            start += len;
        }
        instruction.operands = first..self.operands.len();
        if let (None, Some(kind)) = (instruction.unknown_from, expected.missing()) {
            bail!(Invalid, "word {}: {} ends before its {kind:?} operand", instruction.at, instruction.name())
        }
        Ok(())
    }

    /// The words in the operand at `start`, or `None` where the grammar cannot tell what it is or what follows it.
    fn operand_len(
        &self,
        instruction: &Instruction,
        start: usize,
        kind: OperandKind,
        expected: &mut PendingOperands,
    ) -> Result<Option<usize>> {
        let (word, at) = (instruction.words[start], instruction.at + 1 + start);
        let known = match kind {
            _ if grammar::is_id(kind) => {
                let bound = self.header.bound;
                let in_bounds = 0 < word && word < bound;
                ensure!(
                    in_bounds,
                    Invalid,
                    "word {at}: {} has id {word}, but ids are above 0 and below {bound}",
                    instruction.name()
                );
                true
            }
            OperandKind::LiteralInteger | OperandKind::LiteralFloat => true,
            OperandKind::LiteralString => {
                let len = string_len(&instruction.words[start..]);
                ensure!(len.is_some(), Invalid, "word {at}: the string in {} has no end", instruction.name());
                return Ok(len);
            }
            OperandKind::LiteralContextDependentNumber => {
                let len = self.literal_type(instruction).map(NumberType::word_count);
                let fits = len.is_none_or(|len| len <= instruction.words.len() - start);
                ensure!(fits, Invalid, "word {at}: {} ends inside a number", instruction.name());
                return Ok(len);
            }
            OperandKind::LiteralExtInstInteger => expected.after_extended(self.extended_set(instruction.word(2)), word),
            OperandKind::LiteralSpecConstantOpInteger => expected.after_opcode(word),
            _ if grammar::is_debug_enumeration(kind) => true,
            _ => expected.after_enumerant(kind, word),
        };
        Ok(known.then_some(1))
    }
}
