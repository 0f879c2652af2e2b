//! Fixing the number of workgroups that a kernel sees, so that one dispatch can be issued as several.

use std::collections::HashSet;

use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::{
    Version,
    parse::{Instruction, Parsed},
    words::{ModuleHeader, in_native_order, push_instruction, string_len},
};
use crate::Result;

const IS_WORKGROUP_COUNT: [u32; 2] = [Decoration::BuiltIn as u32, BuiltIn::NumWorkgroups as u32];
const PRIVATE: u32 = StorageClass::Private as u32;

/// The module with its `NumWorkgroups` input turned into a private variable that holds `groups`.
pub(crate) fn pin_workgroup_count(words: &[u32], groups: [u32; 3]) -> Result<Vec<u32>> {
    let words = in_native_order(words)?;
    let module = Parsed::new(&words)?;
    let is_built_in = |it: &Instruction| it.op == Op::Decorate && it.words_from(1) == IS_WORKGROUP_COUNT;
    let Some(variable) = module.instructions.iter().find(|it| is_built_in(it)).map(|it| it.word(0)) else {
        return Ok(words.to_vec());
    };
    let pointee = |pointer: u32| module.type_of(pointer).map_or(0, |ty| ty.word(2));
    let vector = pointee(variable);
    let Some(scalar) = module.defined_by(vector, Op::TypeVector).map(|ty| ty.word(1)) else {
        bail!(Invalid, "its NumWorkgroups is not a vector")
    };

    let first_new = module.header.bound;
    let [vector_pointer, scalar_pointer, x, y, z, value, bound] =
        std::array::from_fn(|index| first_new.saturating_add(index as u32));
    let mut pinned = ModuleHeader { bound, ..module.header }.words().to_vec();
    // The variable, and the pointers into it.
    let mut pointers = HashSet::from([variable]);
    for instruction in module.instructions.iter().filter(|it| !is_built_in(it)) {
        let mut operands = instruction.words.to_vec();
        match instruction.op {
            Op::Variable if instruction.result == variable => {
                let mut declare = |op: Op, operands: &[u32]| push_instruction(&mut pinned, op as u32, operands);
                declare(Op::TypePointer, &[vector_pointer, PRIVATE, vector])?;
                declare(Op::TypePointer, &[scalar_pointer, PRIVATE, scalar])?;
                for (id, count) in [x, y, z].into_iter().zip(groups) {
                    declare(Op::Constant, &[scalar, id, count])?;
                }
                declare(Op::ConstantComposite, &[vector, value, x, y, z])?;
                operands = vec![vector_pointer, variable, PRIVATE, value];
            }
            // Until SPIR-V 1.4, an entry point lists only its inputs and outputs.
            Op::EntryPoint if module.header.version < Version::new(1, 4) => {
                let interface = operands.split_off(2 + string_len(instruction.words_from(2)).unwrap_or(0));
                operands.extend(interface.into_iter().filter(|&id| id != variable));
            }
            Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject if pointers.contains(&instruction.word(2)) => {
                pointers.insert(instruction.result);
                operands[0] = if pointee(instruction.result) == vector { vector_pointer } else { scalar_pointer };
            }
            _ => {}
        }
        push_instruction(&mut pinned, instruction.opcode, &operands)?;
    }
    Ok(pinned)
}
