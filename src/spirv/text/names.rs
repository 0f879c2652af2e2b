//! Readable names for ids.

use std::collections::{BTreeMap, HashSet};

use rspirv::{grammar::OperandKind, spirv::Op};

use super::number;
use crate::spirv::{
    grammar::name_or_number,
    parse::{Annotations, Instruction, Parsed},
};

/// Keeps the names of deeply nested types short.
const LONGEST: usize = 48;

/// A distinct name for each id that has a debug name or is a simple type or constant. None starts with a digit.
pub(super) fn friendly_names(module: &Parsed) -> BTreeMap<u32, String> {
    let notes = Annotations::new(module);
    let (mut names, mut taken) = (BTreeMap::new(), HashSet::new());
    for definition in module.instructions.iter().filter(|instruction| instruction.result != 0) {
        let id = definition.result;
        let Some(wish) = notes.name(id, None).or_else(|| describe(module, definition, &names)) else { continue };
        // glslang appends a function's parameter types to its name.
        let stem = wish.split('(').next().unwrap_or_default().chars().take(LONGEST);
        let mut name: String = stem.map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        if !name.starts_with(|first: char| !first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}_{id}");
        }
        names.insert(id, name);
    }
    names
}

fn describe(module: &Parsed, definition: &Instruction, names: &BTreeMap<u32, String>) -> Option<String> {
    let word = |index| definition.word(index);
    let name = |index| names.get(&word(index));
    Some(match definition.op {
        Op::TypeVoid => "void".into(),
        Op::TypeBool => "bool".into(),
        Op::TypeInt => format!("{}{}", if word(2) == 0 { 'u' } else { 'i' }, word(1)),
        Op::TypeFloat if definition.words.len() == 2 => format!("f{}", word(1)),
        Op::TypeVector | Op::TypeMatrix => format!("{}x{}", name(1)?, word(2)),
        Op::TypeArray | Op::TypeRuntimeArray => format!("{}_array", name(1)?),
        Op::TypePointer => format!("{}_ptr_{}", name(2)?, name_or_number(OperandKind::StorageClass, word(1))),
        Op::ConstantTrue => "true".into(),
        Op::ConstantFalse => "false".into(),
        Op::Constant => {
            let value = number::print(module.literal_type(definition)?, definition.words_from(2))?;
            format!("{}_{}", name(0)?, value.replace('-', "n"))
        }
        _ => return None,
    })
}
