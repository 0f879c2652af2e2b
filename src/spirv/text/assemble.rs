//! From text to words.

use std::collections::{HashMap, HashSet};

use rspirv::grammar::OperandKind;
use rspirv::spirv::Op;

use super::{
    ids::Ids,
    number,
    tokens::{AssemblyToken, tokens},
};
use crate::{
    Result,
    spirv::Version,
    spirv::{
        grammar::{self, ExtendedSet, PendingOperands},
        parse::NumberType,
        words::{HEADER_WORDS, ModuleHeader, pack_string, push_instruction, unpack_string},
    },
};

/// Assembles Khronos's text form.
///
/// Numeric ids keep their numbers. The header comes from the comments that a disassembler writes at the top, such as
/// `; Version: 1.3`; the version is 1.6 without one.
pub fn assemble(text: &str) -> Result<Vec<u32>> {
    let text = text.trim_start_matches('\u{feff}');
    let tokens = tokens(text)?;
    ensure!(!tokens.is_empty(), Invalid, "the text has no instructions");
    let mut assembler = Assembler {
        rest: &tokens,
        ids: Ids::new(&tokens)?,
        words: vec![0; HEADER_WORDS],
        numbers: HashMap::new(),
        types: HashMap::new(),
        sets: HashMap::new(),
        has_raw_instruction: false,
    };
    while let Some(first) = assembler.rest.first() {
        assembler.instruction().map_err(|error| error.within(format_args!("line {}", first.line)))?;
    }
    check_definitions(&tokens, assembler.has_raw_instruction)?;
    assembler.words[..HEADER_WORDS].copy_from_slice(&header(text, assembler.ids.bound())?.words());
    Ok(assembler.words)
}

fn header(text: &str, bound: u32) -> Result<ModuleHeader> {
    let comments = text.lines().map(str::trim).filter(|line| !line.is_empty()).map_while(|line| line.strip_prefix(';'));
    let field = |name| comments.clone().find_map(|comment| comment.trim().strip_prefix(name)).map(str::trim);
    let word = |name| field(name).and_then(unsigned).unwrap_or(0);
    let version = field("Version:").and_then(|text| text.parse().ok()).unwrap_or(Version::new(1, 6));
    ensure!(version.major > 0, Invalid, "the comment at the top gives version {version}, but SPIR-V starts at 1.0");
    Ok(ModuleHeader {
        version,
        generator: word("Generator:"),
        bound: bound.max(word("Bound:")),
        schema: word("Schema:"),
    })
}

/// A raw instruction may define any id, so then only second definitions can be told.
fn check_definitions(tokens: &[AssemblyToken], has_raw_instruction: bool) -> Result<()> {
    let mut defined = HashSet::new();
    for id in tokens.windows(2).filter(|pair| pair[1].text == "=").map(|pair| &pair[0]) {
        ensure!(defined.insert(id.text), Invalid, "line {}: {id} is defined a second time", id.line);
    }
    match tokens.iter().find(|token| token.text.starts_with('%') && !defined.contains(token.text)) {
        Some(id) if !has_raw_instruction => bail!(Invalid, "line {}: {id} is never defined", id.line),
        _ => Ok(()),
    }
}

fn unsigned(text: &str) -> Option<u32> {
    Some(number::parse(NumberType::Int { bits: 32, signed: false }, text)?[0])
}

struct Assembler<'t> {
    rest: &'t [AssemblyToken<'t>],
    ids: Ids<'t>,
    words: Vec<u32>,
    /// What the notation of later operands depends on: scalar types, the types of values, and imported sets.
    numbers: HashMap<u32, NumberType>,
    types: HashMap<u32, u32>,
    sets: HashMap<u32, ExtendedSet>,
    has_raw_instruction: bool,
}

impl<'t> Assembler<'t> {
    /// The next token, unless it starts an instruction.
    fn peek_operand(&self) -> Option<&'t AssemblyToken<'t>> {
        let is_result = self.rest.get(1).is_some_and(|second| second.text == "=");
        self.rest.first().filter(|token| !token.is_opcode() && !is_result)
    }

    fn next_operand(&mut self) -> Option<&'t AssemblyToken<'t>> {
        self.peek_operand().inspect(|_| self.rest = &self.rest[1..])
    }

    fn instruction(&mut self) -> Result<()> {
        let (result, name, rest) = match self.rest {
            [id, equals, name, rest @ ..] if equals.text == "=" => (
                Some(self.ids.number(id).ok_or_else(|| error!(Invalid, "{id} is not an id such as %sum"))?),
                name,
                rest,
            ),
            [first, ..] if first.text.starts_with('!') && self.peek_operand().is_some() => {
                self.has_raw_instruction = true;
                let words = self.raw_operands()?;
                self.words.extend(words);
                return Ok(());
            }
            [name, rest @ ..] => (None, name, rest),
            [] => return Ok(()),
        };
        self.rest = rest;
        ensure!(name.is_opcode(), Invalid, "expected an instruction, not {name}");
        if let Some(numbers) = name.text.strip_prefix("OpUnknown") {
            ensure!(result.is_none(), Invalid, "OpUnknown takes its result among its operands");
            return self.unknown_instruction(numbers);
        }
        let entry = grammar::instruction_named(&name.text[2..])
            .ok_or_else(|| error!(Invalid, "{name} is not an instruction"))?;
        match (entry.operands.iter().any(|operand| operand.kind == OperandKind::IdResult), result) {
            (true, None) => bail!(Invalid, "{0} has a result: write %name = {0}", name.text),
            (false, Some(_)) => bail!(Invalid, "{} has no result to name", name.text),
            _ => {}
        }
        let words = self.operands(entry, result).map_err(|error| error.within(name.text))?;
        if let Some(result) = result {
            self.numbers.extend(NumberType::declared_by(entry.opcode, &words).map(|number| (result, number)));
            if entry.opcode == Op::ExtInstImport {
                self.sets.insert(result, ExtendedSet::named(&unpack_string(&words[1..])));
            } else if entry.operands[0].kind == OperandKind::IdResultType {
                self.types.insert(result, words[0]);
            }
        }
        push_instruction(&mut self.words, entry.opcode as u32, &words)
    }

    fn unknown_instruction(&mut self, numbers: &str) -> Result<()> {
        let pair = numbers.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')?.split_once(','));
        let pair = pair.and_then(|(opcode, count)| unsigned(opcode.trim()).zip(unsigned(count.trim())));
        let Some((opcode @ 0..=0xffff, count)) = pair else { bail!(Invalid, "expected OpUnknown(opcode, word count)") };
        let words = self.raw_operands()?;
        ensure!(
            words.len() + 1 == count as usize,
            Invalid,
            "OpUnknown says {count} words, but has {}",
            words.len() + 1
        );
        self.has_raw_instruction = true;
        push_instruction(&mut self.words, opcode, &words)
    }

    fn operands(&mut self, entry: &rspirv::grammar::Instruction, mut result: Option<u32>) -> Result<Vec<u32>> {
        let (mut words, mut expected) = (Vec::new(), PendingOperands::default());
        expected.restart(entry.operands);
        loop {
            if expected.missing() == Some(OperandKind::IdResult) {
                expected.take();
                words.extend(result.take());
            }
            let Some(token) = self.peek_operand() else { break };
            let is_raw = token.text.starts_with('!');
            let Some(kind) = expected.take() else {
                // A raw word after a complete instruction starts the next one.
                ensure!(is_raw, Invalid, "{token} is one operand too many");
                break;
            };
            if is_raw {
                words.extend(self.raw_operands()?);
                // Only a result's type comes before it.
                words.splice(1..1, result);
                return Ok(words);
            }
            self.next_operand();
            let operand = self.operand(entry.opcode, &words, kind, token, &mut expected);
            words.extend(operand.ok_or_else(|| error!(Invalid, "{token} is not {}", describe(kind)))?);
        }
        expected.missing().map_or(Ok(words), |kind| bail!(Invalid, "it ends before {}", describe(kind)))
    }

    /// The words of one operand, which follows the words `before`.
    fn operand(
        &self,
        op: Op,
        before: &[u32],
        kind: OperandKind,
        token: &AssemblyToken,
        expected: &mut PendingOperands,
    ) -> Option<Vec<u32>> {
        let text = token.text;
        let word = match kind {
            _ if grammar::is_id(kind) => self.ids.number(token)?,
            OperandKind::LiteralInteger => unsigned(text)?,
            OperandKind::LiteralString => {
                return token.string().filter(|text| !text.contains('\0')).map(|text| pack_string(&text));
            }
            OperandKind::LiteralFloat => return number::parse(NumberType::Float { bits: 32, encoding: None }, text),
            OperandKind::LiteralContextDependentNumber => {
                let type_id = if op == Op::Switch { self.types.get(before.first()?)? } else { before.first()? };
                return number::parse(*self.numbers.get(type_id)?, text);
            }
            OperandKind::LiteralSpecConstantOpInteger => {
                Some(grammar::instruction_named(text)?.opcode as u32).filter(|&opcode| expected.after_opcode(opcode))?
            }
            OperandKind::LiteralExtInstInteger => {
                let set = *self.sets.get(before.last()?)?;
                let number = set.number_of(text).or_else(|| unsigned(text))?;
                // Where the number is unknown, the core grammar's list of ids stays.
                expected.after_extended(set, number);
                number
            }
            _ => {
                let parts = if grammar::is_mask(kind) { usize::MAX } else { 1 };
                let add = |mask, name| Some(mask | grammar::enumerant_value(kind, name)?);
                let word = text.splitn(parts, '|').try_fold(0, add)?;
                expected.after_enumerant(kind, word);
                word
            }
        };
        Some(vec![word])
    }

    /// Up to the next instruction, operands that stand for their words whatever the grammar expects.
    fn raw_operands(&mut self) -> Result<Vec<u32>> {
        let mut words = Vec::new();
        while let Some(token) = self.next_operand() {
            let digits = token.text.strip_prefix('!').unwrap_or(token.text);
            let word = self.ids.number(token).or_else(|| unsigned(digits)).map(|word| vec![word]);
            let operand = word.or_else(|| token.string().map(|text| pack_string(&text)));
            words.extend(operand.ok_or_else(|| error!(Invalid, "{token} is not an id, a string or a 32-bit word"))?);
        }
        Ok(words)
    }
}

fn describe(kind: OperandKind) -> String {
    match kind {
        _ if grammar::is_id(kind) || kind == OperandKind::PairIdRefIdRef => "an id".into(),
        OperandKind::LiteralInteger => "an unsigned 32-bit integer".into(),
        OperandKind::LiteralString => "a quoted string".into(),
        OperandKind::LiteralFloat => "a 32-bit float".into(),
        OperandKind::LiteralContextDependentNumber => "a value of a scalar type declared before it".into(),
        OperandKind::LiteralSpecConstantOpInteger => "the name of an operation".into(),
        OperandKind::LiteralExtInstInteger => "an instruction of a set imported before it".into(),
        _ => format!("a known {kind:?}"),
    }
}
