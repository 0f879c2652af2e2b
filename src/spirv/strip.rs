//! Removing debug information.

use std::collections::BTreeSet;

use rspirv::spirv::Op;

use super::{
    parse::{Instruction, Parsed},
    words::{in_native_order, push_instruction},
};
use crate::Result;

/// The module without its debug names, source text and line numbers. Ids stay as they are, and so do the names of
/// entry points, imports and exports.
pub fn strip_names(words: &[u32]) -> Result<Vec<u32>> {
    let words = in_native_order(words)?;
    let module = Parsed::new(&words)?;
    let kept = || module.instructions.iter().filter(|instruction| !is_debug(instruction));
    // A string stays while anything else may refer to it, as the format of a printf does.
    let mut unused: BTreeSet<u32> = module.all(Op::String).map(|string| string.result).collect();
    if !unused.is_empty() {
        kept().flat_map(|instruction| module.possible_uses(instruction)).for_each(|id| _ = unused.remove(&id));
    }
    let mut stripped = module.header.words().to_vec();
    for instruction in kept().filter(|instruction| !unused.contains(&instruction.result)) {
        push_instruction(&mut stripped, instruction.opcode, instruction.words)?;
    }
    Ok(stripped)
}

fn is_debug(instruction: &Instruction) -> bool {
    use Op::*;
    matches!(
        instruction.op,
        Name | MemberName | Source | SourceContinued | SourceExtension | Line | NoLine | ModuleProcessed
    )
}
