//! What a module needs and touches, read from its instructions.

mod access;
mod constants;
mod demands;
mod facts;
mod layout;
mod matrices;
mod resources;

use std::collections::BTreeMap;

use rspirv::{
    grammar::OperandKind,
    spirv::{BuiltIn, Decoration, ExecutionMode, Op},
};

use super::{
    grammar::name_or_number,
    parse::{Annotations, Instruction, Linkage, Parsed},
    words::in_native_order,
};
use crate::Result;
pub(super) use constants::Constants;
pub(crate) use demands::{Demand, Trait};
pub use facts::*;
use layout::Layouts;

/// Reads a module's interface, and which of its bindings its code reads and writes.
///
/// Specialisation constants count at their default values.
pub fn reflect(words: &[u32]) -> Result<Reflection> {
    let words = in_native_order(words)?;
    let module = &Parsed::new(&words)?;
    let notes = &Annotations::new(module);
    let constants = &Constants::new(module);
    let reader = Reflector { module, notes, constants, layouts: Layouts::new(module, notes, constants) };

    let (imports, exports): (Vec<Linkage>, Vec<Linkage>) =
        notes.symbols(module).into_iter().partition(Linkage::is_import);
    let entries = module.all(Op::EntryPoint).map(|entry| entry.word(1));
    let reached = module.reach(entries.chain(exports.iter().map(|export| export.id)));
    let mut unknown: Vec<String> = module.instructions.iter().filter_map(Instruction::mystery).collect();
    let push_constants = reader.push_constants(&mut unknown);
    let (matrix_types, matrix_products) = reader.matrices(&mut unknown);
    Ok(Reflection {
        version: module.header.version,
        kind: kind(module, notes),
        entry_points: reader.entry_points(),
        bindings: reader.bindings(&reached),
        push_constant_bytes: push_constants.iter().map(|c| c.offset.saturating_add(c.size)).max().unwrap_or(0),
        push_constants,
        shared_bytes: reader.shared_bytes(&reached, &mut unknown),
        capabilities: module.all(Op::Capability).map(|c| name_or_number(OperandKind::Capability, c.word(0))).collect(),
        extensions: module.all(Op::Extension).map(|extension| extension.string(0)).collect(),
        spec_constants: reader.spec_constants(),
        matrix_types,
        matrix_products,
        exports: exports.into_iter().map(|symbol| symbol.name).collect(),
        imports: imports.into_iter().map(|symbol| symbol.name).collect(),
        unknown,
        demands: reader.demands(),
    })
}

pub(super) fn is_esimd(notes: &Annotations, function: u32) -> bool {
    notes.has(function, Decoration::VectorComputeFunctionINTEL)
}

/// Declarations do not count: the SPMD half of a split module declares the ESIMD functions that it calls.
pub(super) fn kind(module: &Parsed, notes: &Annotations) -> Kind {
    let defines = |esimd| module.functions.iter().any(|f| f.has_body && is_esimd(notes, f.id) == esimd);
    match (defines(false), defines(true)) {
        (true, true) => Kind::Mixed,
        (false, true) => Kind::Esimd,
        (_, false) => Kind::Spmd,
    }
}

/// A module with the tables that every part of reflection consults.
struct Reflector<'m> {
    module: &'m Parsed<'m>,
    notes: &'m Annotations<'m>,
    constants: &'m Constants<'m>,
    layouts: Layouts<'m>,
}

impl Reflector<'_> {
    fn entry_points(&self) -> Vec<EntryPoint> {
        let modes =
            self.module.instructions.iter().filter(|it| matches!(it.op, Op::ExecutionMode | Op::ExecutionModeId));
        let modes: BTreeMap<_, _> = modes.map(|mode| ((mode.word(0), mode.word(1)), mode.words_from(2))).collect();
        // A constant decorated as the built-in takes precedence over both modes.
        let built_in = self.workgroup_size_constant();
        let describe = |entry: &Instruction| {
            let mode = |mode: ExecutionMode| modes.get(&(entry.word(1), mode as u32)).copied();
            let workgroup_size: Option<Vec<u32>> = match built_in.or(mode(ExecutionMode::LocalSizeId)) {
                Some(ids) => ids.iter().map(|&id| self.constants.small(id)).collect(),
                None => mode(ExecutionMode::LocalSize).map(<[u32]>::to_vec),
            };
            EntryPoint {
                name: entry.string(2),
                model: name_or_number(OperandKind::ExecutionModel, entry.word(0)),
                workgroup_size: workgroup_size.and_then(|size| size.try_into().ok()),
                subgroup_size: mode(ExecutionMode::SubgroupSize).and_then(|size| size.first().copied()),
            }
        };
        self.module.all(Op::EntryPoint).map(describe).collect()
    }

    fn workgroup_size_constant(&self) -> Option<&[u32]> {
        let built_in = [Decoration::BuiltIn as u32, BuiltIn::WorkgroupSize as u32];
        let globals = self.module.instructions.iter().take_while(|instruction| instruction.function.is_none());
        let mut decorated = globals.filter(|found| found.op == Op::Decorate && found.words_from(1) == built_in);
        decorated.find_map(|decoration| self.constants.parts(decoration.word(0)))
    }

    fn spec_constants(&self) -> Vec<SpecConstant> {
        let describe = |constant: &Instruction| {
            Some(SpecConstant {
                id: self.notes.value(constant.result, None, Decoration::SpecId)?,
                name: self.notes.name(constant.result, None).unwrap_or_default(),
                dtype: layout::dtype(self.module, constant.result_type),
                default_bits: self.constants.bits(constant.result)?,
            })
        };
        let is_special = |op| matches!(op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse);
        self.module.instructions.iter().filter(|constant| is_special(constant.op)).filter_map(describe).collect()
    }
}
