//! Text in which each instruction knows the line of source that it came from.

use rspirv::spirv::Op;

use super::print::Disassembler;
use crate::{
    Result,
    spirv::parse::{Instruction, Parsed},
};

/// A line of Khronos's text.
pub(crate) struct ListedLine {
    pub text: String,
    /// Counted from 1.
    pub source_line: Option<u32>,
}

/// The text of `words`, without any source that it holds. `located` is the same code with `OpLine`s. If it is other
/// code, no instruction gets a line.
pub(crate) fn listing(words: &[u32], located: &[u32]) -> Result<Vec<ListedLine>> {
    let (module, located) = (Parsed::new(words)?, Parsed::new(located)?);
    let mut lines = source_lines(&located);
    if !lines.iter().map(|&(op, _)| op).eq(source_lines(&module).iter().map(|&(op, _)| op)) {
        lines.clear();
    }
    let disassembler = Disassembler::naming(&module);
    let unlocated = |text: &str| ListedLine { text: text.to_owned(), source_line: None };
    let mut listed = Vec::from_iter(disassembler.header().lines().map(unlocated));
    let (mut lines, mut is_in_code) = (lines.into_iter(), false);
    for instruction in module.instructions.iter().filter(|instruction| !tells_of_source(instruction)) {
        if instruction.op == Op::Function {
            listed.push(unlocated(""));
            is_in_code = true;
        }
        let source_line = if is_in_code { lines.next().and_then(|(_, line)| line) } else { None };
        listed.push(ListedLine { text: disassembler.line(instruction), source_line });
    }
    Ok(listed)
}

/// Each instruction from the first function on, and its line.
fn source_lines(module: &Parsed) -> Vec<(Op, Option<u32>)> {
    let (mut lines, mut current) = (Vec::new(), None);
    for instruction in &module.instructions {
        match instruction.op {
            Op::Line => current = Some(instruction.word(1)),
            Op::NoLine => current = None,
            op if op == Op::Function || !lines.is_empty() => lines.push((op, current)),
            _ => {}
        }
    }
    lines
}

fn tells_of_source(instruction: &Instruction) -> bool {
    match instruction.op {
        // Its language and version come first, and then any file and text.
        Op::Source => instruction.words.len() > 2,
        op => matches!(op, Op::SourceContinued | Op::Line | Op::NoLine | Op::ModuleProcessed),
    }
}
