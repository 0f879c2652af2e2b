//! From words to text.

use std::collections::BTreeMap;

use rspirv::{grammar::OperandKind, spirv::Op};

use super::{names::friendly_names, number};
use crate::{
    Result,
    spirv::{
        grammar::{self, ExtendedSet},
        parse::{Instruction, NumberType, Parsed, ParsedOperand},
        words::{in_native_order, pack_string, unpack_string},
    },
};

/// The column that opcodes start in.
const MARGIN: usize = 15;

/// Khronos's text for a module, with ids named after their debug names, types and values.
///
/// It assembles to the same instructions with the ids renumbered. A module with words that the grammar does not know
/// keeps its numeric ids, since those words may refer to them.
pub fn disassemble(words: &[u32]) -> Result<String> {
    let words = in_native_order(words)?;
    Ok(Disassembler::naming(&Parsed::new(&words)?).text())
}

/// Khronos's text for a module, with numeric ids, which assembles to the very same words.
pub fn disassemble_exact(words: &[u32]) -> Result<String> {
    let words = in_native_order(words)?;
    Ok(Disassembler { module: &Parsed::new(&words)?, names: BTreeMap::new() }.text())
}

pub(super) struct Disassembler<'m> {
    module: &'m Parsed<'m>,
    names: BTreeMap<u32, String>,
}

impl<'m> Disassembler<'m> {
    pub fn naming(module: &'m Parsed<'m>) -> Self {
        let is_known = |import: &Instruction| ExtendedSet::named(&import.string(1)).is_known();
        let can_rename = module.ensure_known("name").is_ok() && module.all(Op::ExtInstImport).all(is_known);
        Disassembler { module, names: if can_rename { friendly_names(module) } else { BTreeMap::new() } }
    }

    pub fn header(&self) -> String {
        let header = self.module.header;
        format!(
            "; SPIR-V\n; Version: {}\n; Generator: {:#010x}\n; Bound: {}\n; Schema: {}\n",
            header.version, header.generator, header.bound, header.schema
        )
    }

    fn text(&self) -> String {
        let mut text = self.header();
        for instruction in &self.module.instructions {
            if instruction.op == Op::Function {
                text.push('\n');
            }
            text += &self.line(instruction);
            text.push('\n');
        }
        text
    }

    fn id(&self, id: u32) -> String {
        self.names.get(&id).map_or_else(|| format!("%{id}"), |name| format!("%{name}"))
    }

    pub fn line(&self, instruction: &Instruction) -> String {
        // Khronos's assembler refuses a set that it does not know, and an operand too many.
        let is_foreign = match instruction.op {
            Op::ExtInstImport => !ExtendedSet::named(&instruction.string(1)).is_known(),
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => !self.module.extended_set(instruction.word(2)).is_known(),
            _ => instruction.grammar.is_none(),
        };
        if !is_foreign && !instruction.has_surplus {
            return self.named_line(instruction);
        }
        let words: String = instruction.words.iter().map(|word| format!(" {word}")).collect();
        let line = format!("{:MARGIN$}OpUnknown({}, {}){words}", "", instruction.opcode, instruction.words.len() + 1);
        match instruction.grammar {
            Some(_) => format!("{line} ; {}", self.named_line(instruction).trim().replace(['\n', '\r'], " ")),
            None => line,
        }
    }

    fn named_line(&self, instruction: &Instruction) -> String {
        let result = if instruction.result == 0 { String::new() } else { self.id(instruction.result) + " = " };
        let mut line = format!("{result:>MARGIN$}{}", instruction.name());
        // After one raw word an assembler no longer follows the grammar, and takes only ids and numbers.
        let mut raw = false;
        for &operand in self.module.operands(instruction).iter().filter(|it| it.kind != OperandKind::IdResult) {
            let spelling = if raw && !grammar::is_id(operand.kind) { None } else { self.operand(instruction, operand) };
            raw |= spelling.is_none();
            line += &spelling.map_or_else(|| raw_words(operand.words(instruction)), |text| format!(" {text}"));
        }
        line + &instruction.unknown_from.map(|start| raw_words(instruction.words_from(start))).unwrap_or_default()
    }

    /// An operand's text, unless no text would give its words back.
    fn operand(&self, instruction: &Instruction, operand: ParsedOperand) -> Option<String> {
        let words = operand.words(instruction);
        let word = words[0];
        match operand.kind {
            kind if grammar::is_id(kind) => Some(self.id(word)),
            OperandKind::LiteralInteger => Some(word.to_string()),
            OperandKind::LiteralString => quoted(words),
            OperandKind::LiteralFloat => number::print(NumberType::Float { bits: 32, encoding: None }, words),
            OperandKind::LiteralContextDependentNumber => number::print(self.module.literal_type(instruction)?, words),
            OperandKind::LiteralSpecConstantOpInteger => Some(grammar::instruction(word)?.opname.to_owned()),
            OperandKind::LiteralExtInstInteger => {
                let entry = self.module.extended_set(instruction.word(2)).instruction(word);
                Some(entry.map_or_else(|| word.to_string(), |entry| entry.opname.to_owned()))
            }
            // Khronos's assembler takes a single name, not a mask, where this operand is required.
            OperandKind::MemoryAccess if word.count_ones() > 1 && is_tensor_access(instruction.op) => None,
            kind => grammar::enumerant_name(kind, word),
        }
    }
}

fn is_tensor_access(op: Op) -> bool {
    matches!(op, Op::CooperativeMatrixLoadTensorNV | Op::CooperativeMatrixStoreTensorNV)
}

fn raw_words(words: &[u32]) -> String {
    words.iter().map(|word| if *word <= 0xffff { format!(" !{word}") } else { format!(" !{word:#010x}") }).collect()
}

/// The text form has no escapes for bytes that are not UTF-8, nor for controls, which a terminal would obey.
fn quoted(words: &[u32]) -> Option<String> {
    let text = unpack_string(words);
    let printable = text.chars().all(|c| !c.is_control() || matches!(c, '\n' | '\r' | '\t'));
    (printable && pack_string(&text) == words)
        .then(|| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
}
