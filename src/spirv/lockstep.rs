//! Subgroup barriers for a device on which a subgroup is one stream of instructions.

use rspirv::spirv::{Op, Scope};

use super::{
    parse::Parsed,
    reflect::Constants,
    words::{in_native_order, push_instruction},
};
use crate::Result;

/// The module with only the memory barrier left of each barrier that waits for a subgroup.
pub(crate) fn without_subgroup_waits(words: &[u32]) -> Result<Vec<u32>> {
    let words = in_native_order(words)?;
    let module = Parsed::new(&words)?;
    let constants = Constants::new(&module);
    let mut rewritten = module.header.words().to_vec();
    for instruction in &module.instructions {
        match (instruction.op, instruction.words) {
            (Op::ControlBarrier, &[waits_for, scope, semantics])
                if constants.small(waits_for) == Some(Scope::Subgroup as u32) =>
            {
                if constants.small(semantics) != Some(0) {
                    push_instruction(&mut rewritten, Op::MemoryBarrier as u32, &[scope, semantics])?;
                }
            }
            _ => push_instruction(&mut rewritten, instruction.opcode, instruction.words)?,
        }
    }
    Ok(rewritten)
}
