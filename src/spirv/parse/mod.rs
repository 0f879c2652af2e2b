//! A module cut into instructions and operands, with every bound checked, and indexed by id.
//!
//! Whatever the grammar does not know is kept as raw words. Every instruction of a known opcode has all its required
//! operands up to the first such word.

mod annotations;
mod operands;

use std::{fmt, ops::Range};

use rspirv::{
    grammar::{self as rsgrammar, OperandKind},
    spirv::Op,
};

use super::{
    grammar::{self, ExtendedSet, PendingOperands},
    words::{HEADER_WORDS, ModuleHeader, unpack_string},
};
use crate::Result;
pub(super) use annotations::{Annotations, Linkage};
pub(super) use operands::{NumberType, ParsedOperand};

/// SPIR-V's universal limit on ids, which bounds the table of definitions.
pub(super) const MAX_ID: u32 = 0x3f_ffff;

/// One instruction. Those of unknown opcodes count as `Nop`s whose words are all unknown.
pub(super) struct Instruction<'a> {
    /// The offset of its first word in the module.
    pub at: usize,
    pub opcode: u32,
    pub op: Op,
    pub grammar: Option<&'static rsgrammar::Instruction<'static>>,
    /// The words after the first.
    pub words: &'a [u32],
    /// How many of those words the grammar explains, if it does not explain the whole instruction.
    pub unknown_from: Option<usize>,
    /// Whether those words come after the last operand that it can have.
    pub has_surplus: bool,
    /// The id that it defines, and that id's type; 0 for none.
    pub result: u32,
    pub result_type: u32,
    /// Which of [`Parsed::functions`] it is part of.
    pub function: Option<usize>,
    operands: Range<usize>,
}

impl Instruction<'_> {
    /// The word at `index`, or 0, which is no id, past the end.
    pub fn word(&self, index: usize) -> u32 {
        if index < self.words.len() { self.words[index] } else { 0 }
    }

    pub fn words_from(&self, index: usize) -> &[u32] {
        self.words.get(index..).unwrap_or_default()
    }

    pub fn string(&self, index: usize) -> String {
        unpack_string(self.words_from(index))
    }

    pub fn name(&self) -> String {
        self.grammar.map_or_else(|| format!("opcode {}", self.opcode), |entry| format!("Op{}", entry.opname))
    }

    /// Says what the grammar does not know about it, if anything.
    pub fn mystery(&self) -> Option<String> {
        let index = self.unknown_from?;
        Some(match self.grammar {
            None => format!("word {}: unknown opcode {}", self.at, self.opcode),
            Some(_) => format!("word {}: unknown operand {} of {}", self.at + 1 + index, self.word(index), self.name()),
        })
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at word {}", self.name(), self.at)
    }
}

pub(super) struct ParsedFunction {
    pub id: u32,
    /// From its OpFunction through its OpFunctionEnd.
    pub instructions: Range<usize>,
    /// A function with no body is a declaration.
    pub has_body: bool,
}

pub(super) struct Parsed<'a> {
    pub header: ModuleHeader,
    pub instructions: Vec<Instruction<'a>>,
    pub functions: Vec<ParsedFunction>,
    operands: Vec<ParsedOperand>,
    /// By id, one more than the index of the instruction that defines it.
    definitions: Vec<u32>,
}

impl<'a> Parsed<'a> {
    /// Parses words that are in this machine's byte order.
    pub fn new(words: &'a [u32]) -> Result<Parsed<'a>> {
        let mut module = Parsed {
            header: ModuleHeader::read(words)?,
            instructions: Vec::with_capacity(words.len() / 4),
            functions: Vec::new(),
            operands: Vec::with_capacity(words.len()),
            definitions: Vec::new(),
        };
        let mut expected = PendingOperands::default();
        let mut open_function = None;
        let mut at = HEADER_WORDS;
        while at < words.len() {
            let mut instruction = frame(words, at)?;
            module.read_operands(&mut instruction, &mut expected)?;
            module.place(&mut instruction, &mut open_function)?;
            module.define(&instruction)?;
            at += 1 + instruction.words.len();
            module.instructions.push(instruction);
        }
        ensure!(open_function.is_none(), Invalid, "word {at}: the module is truncated inside a function");
        module.check_whole(at)?;
        Ok(module)
    }

    fn place(&mut self, instruction: &mut Instruction, open: &mut Option<usize>) -> Result<()> {
        let (index, at) = (self.instructions.len(), instruction.at);
        if instruction.op == Op::Function {
            ensure!(open.is_none(), Invalid, "word {at}: OpFunction comes before the last function's OpFunctionEnd");
            *open = Some(self.functions.len());
            self.functions.push(ParsedFunction { id: instruction.result, instructions: index..index, has_body: false });
        }
        instruction.function = *open;
        match (instruction.op, *open) {
            (Op::Label, Some(function)) => self.functions[function].has_body = true,
            (Op::FunctionEnd, Some(function)) => (self.functions[function].instructions.end, *open) = (index + 1, None),
            (Op::Label | Op::FunctionEnd | Op::FunctionParameter, None) => {
                bail!(Invalid, "word {at}: {} is outside any function", instruction.name())
            }
            _ => {}
        }
        Ok(())
    }

    fn define(&mut self, instruction: &Instruction) -> Result<()> {
        let (id, at) = (instruction.result, instruction.at);
        if id == 0 {
            return Ok(());
        }
        ensure!(id <= MAX_ID, Limit, "word {at}: %{id} is past SPIR-V's limit of {MAX_ID} ids");
        if let Some(first) = self.definition(id) {
            bail!(Invalid, "word {at}: %{id} is already defined, by {first}")
        }
        if self.definitions.len() <= id as usize {
            self.definitions.resize((id as usize + 1).next_power_of_two(), 0);
        }
        self.definitions[id as usize] = self.instructions.len() as u32 + 1;
        Ok(())
    }

    /// A module cut between two instructions shows it only by what it lacks.
    fn check_whole(&self, end: usize) -> Result<()> {
        if self.instructions.iter().any(|instruction| instruction.grammar.is_none()) {
            return Ok(()); // An unknown instruction may define anything.
        }
        let has_model = self.all(Op::MemoryModel).next().is_some();
        ensure!(has_model, Invalid, "word {end}: the module is truncated: it ends with no OpMemoryModel");
        for instruction in &self.instructions {
            if let Some(id) = self.uses(instruction).find(|&id| self.index_of(id).is_none()) {
                bail!(
                    Invalid,
                    "word {end}: the module is truncated or damaged: it never defines %{id}, used by {instruction}"
                )
            }
        }
        Ok(())
    }

    /// Refuses a module that `action` might damage, because some of its words may or may not be ids.
    pub fn ensure_known(&self, action: &str) -> Result<()> {
        match self.instructions.iter().find_map(Instruction::mystery) {
            Some(mystery) => bail!(Unsupported, "{mystery}; kernsmith cannot {action} what it does not understand"),
            None => Ok(()),
        }
    }

    /// The index of the instruction that defines `id`.
    pub fn index_of(&self, id: u32) -> Option<usize> {
        let id = id as usize;
        if id < self.definitions.len() && self.definitions[id] > 0 {
            Some(self.definitions[id] as usize - 1)
        } else {
            None
        }
    }

    pub fn definition(&self, id: u32) -> Option<&Instruction<'a>> {
        Some(&self.instructions[self.index_of(id)?])
    }

    /// The definition of `id`, if it is an `op`.
    pub fn defined_by(&self, id: u32, op: Op) -> Option<&Instruction<'a>> {
        self.definition(id).filter(|definition| definition.op == op)
    }

    pub fn type_of(&self, value: u32) -> Option<&Instruction<'a>> {
        self.definition(self.definition(value)?.result_type)
    }

    pub fn function(&self, id: u32) -> Option<&ParsedFunction> {
        Some(&self.functions[self.defined_by(id, Op::Function)?.function?])
    }

    pub fn body(&self, function: &ParsedFunction) -> &[Instruction<'a>] {
        &self.instructions[function.instructions.clone()]
    }

    pub fn all(&self, op: Op) -> impl Iterator<Item = &Instruction<'a>> {
        self.instructions.iter().filter(move |instruction| instruction.op == op)
    }

    pub fn extended_set(&self, id: u32) -> ExtendedSet {
        self.defined_by(id, Op::ExtInstImport).map(|import| ExtendedSet::named(&import.string(1))).unwrap_or_default()
    }

    pub fn operands(&self, instruction: &Instruction) -> &[ParsedOperand] {
        &self.operands[instruction.operands.clone()]
    }

    /// The ids that an instruction is known to refer to.
    pub fn uses(&self, instruction: &Instruction<'a>) -> impl Iterator<Item = u32> {
        let is_use =
            |operand: &&ParsedOperand| grammar::is_id(operand.kind) && !matches!(operand.kind, OperandKind::IdResult);
        let words = instruction.words;
        self.operands(instruction).iter().filter(is_use).map(move |operand| words[operand.start()])
    }

    /// Those ids, and each unknown word, which may be one.
    pub fn possible_uses(&self, instruction: &Instruction<'a>) -> impl Iterator<Item = u32> {
        let unknown = &instruction.words[instruction.unknown_from.unwrap_or(instruction.words.len())..];
        self.uses(instruction).chain(unknown.iter().copied())
    }

    /// By instruction, whether the `roots` need it, through any chain of uses. A function is needed whole.
    pub fn reach(&self, roots: impl IntoIterator<Item = u32>) -> Vec<bool> {
        let mut reached = vec![false; self.instructions.len()];
        let mut pending: Vec<u32> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            let Some(index) = self.index_of(id).filter(|&index| !reached[index]) else { continue };
            let function = self.instructions[index].function;
            for index in function.map_or(index..index + 1, |function| self.functions[function].instructions.clone()) {
                reached[index] = true;
                pending.extend(self.possible_uses(&self.instructions[index]));
            }
        }
        reached
    }
}

/// The instruction at word `at`, with its operands not yet read.
fn frame(words: &[u32], at: usize) -> Result<Instruction<'_>> {
    let (count, opcode) = ((words[at] >> 16) as usize, words[at] & 0xffff);
    let grammar = grammar::instruction(opcode);
    let mut instruction = Instruction {
        at,
        opcode,
        op: grammar.map_or(Op::Nop, |entry| entry.opcode),
        grammar,
        words: &[],
        unknown_from: None,
        has_surplus: false,
        result: 0,
        result_type: 0,
        function: None,
        operands: 0..0,
    };
    let left = words.len() - at;
    ensure!(count > 0, Invalid, "word {at}: {} has a word count of 0", instruction.name());
    ensure!(
        count <= left,
        Invalid,
        "word {at}: the module is truncated: {} takes {count} words, but only {left} are left",
        instruction.name()
    );
    instruction.words = &words[at + 1..at + count];
    Ok(instruction)
}
