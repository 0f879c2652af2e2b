//! What a module asks of whatever runs it, each with the instruction to blame.

use indexmap::IndexMap;
use rspirv::{
    grammar::OperandKind,
    spirv::{Capability, ExecutionMode, Op, Scope, StorageClass},
};

use super::Reflector;
use crate::spirv::{
    grammar,
    parse::{Instruction, NumberType},
};

/// Something in a module that not every device allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Trait {
    Capability(Capability),
    /// A float-control execution mode, for floats of this many bits.
    FloatMode(ExecutionMode, u32),
    /// The rest have no capability of their own.
    LocalSizeId,
    /// A subgroup operation on a type that is not 32 bits wide, other than a double.
    SubgroupExtendedTypes,
    /// An atomic on a float or a 64-bit integer in workgroup memory.
    WideSharedAtomic,
    /// An atomic on a float that is not 32 bits wide, or one that has no capability, such as an exchange.
    OtherFloatAtomic,
    InitializedSharedMemory,
    DeviceScope,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Demand {
    pub what: Trait,
    /// The first instruction that has it.
    pub by: String,
}

impl Reflector<'_> {
    pub(super) fn demands(&self) -> Vec<Demand> {
        let mut first: IndexMap<Trait, &Instruction> = IndexMap::new();
        for found in &self.module.instructions {
            if let Some(what) = self.trait_of(found) {
                first.entry(what).or_insert(found);
            }
            let mut scopes = self.module.operands(found).iter().filter(|it| matches!(it.kind, OperandKind::IdScope));
            if scopes.any(|scope| self.constants.small(found.word(scope.start())) == Some(Scope::Device as u32)) {
                first.entry(Trait::DeviceScope).or_insert(found);
            }
        }
        let demand = |(what, found): (Trait, &Instruction)| {
            let user = match what {
                Trait::Capability(capability) => self.first_user(capability),
                _ => None,
            };
            Demand { what, by: user.unwrap_or(found).to_string() }
        };
        first.into_iter().map(demand).collect()
    }

    fn trait_of(&self, found: &Instruction) -> Option<Trait> {
        use ExecutionMode::*;
        let name = found.grammar?.opname;
        match found.op {
            Op::Capability => Capability::from_u32(found.word(0)).map(Trait::Capability),
            Op::ExecutionMode | Op::ExecutionModeId => match ExecutionMode::from_u32(found.word(1))? {
                mode @ (DenormPreserve
                | DenormFlushToZero
                | SignedZeroInfNanPreserve
                | RoundingModeRTE
                | RoundingModeRTZ) => Some(Trait::FloatMode(mode, found.word(2))),
                LocalSizeId => Some(Trait::LocalSizeId),
                _ => None,
            },
            Op::Variable => (found.word(2) == StorageClass::Workgroup as u32 && found.words.len() > 3)
                .then_some(Trait::InitializedSharedMemory),
            _ if name.starts_with("GroupNonUniform") => {
                let extended = |id| match self.scalar_of(self.module.type_of(id)?)? {
                    NumberType::Int { bits, .. } => Some(bits != 32),
                    NumberType::Float { bits, .. } => Some(bits < 32),
                };
                self.module.uses(found).any(|id| extended(id) == Some(true)).then_some(Trait::SubgroupExtendedTypes)
            }
            _ if name.starts_with("Atomic") => {
                let (shared, number) = self.atomic_target(found)?;
                match number {
                    NumberType::Int { bits: 32, .. } => None,
                    _ if shared => Some(Trait::WideSharedAtomic),
                    NumberType::Int { .. } => None,
                    NumberType::Float { bits: 32, .. } if found.op == Op::AtomicFAddEXT => None,
                    NumberType::Float { .. } => Some(Trait::OtherFloatAtomic),
                }
            }
            _ => None,
        }
    }

    fn scalar_of(&self, ty: &Instruction) -> Option<NumberType> {
        self.module.number_type(if ty.op == Op::TypeVector { ty.word(1) } else { ty.result })
    }

    /// Whether an atomic works on workgroup memory, and on what type.
    fn atomic_target(&self, atomic: &Instruction) -> Option<(bool, NumberType)> {
        let pointer = self.module.type_of(atomic.word(if atomic.result == 0 { 0 } else { 2 }))?;
        let number = self.scalar_of(self.module.definition(pointer.word(2))?)?;
        Some((pointer.word(1) == StorageClass::Workgroup as u32, number))
    }

    /// The first instruction that the capability is there for.
    fn first_user(&self, capability: Capability) -> Option<&Instruction<'_>> {
        use Capability::*;
        let declares = |found: &Instruction, op, bits| found.op == op && found.word(1) == bits;
        let has_operand = |found: &Instruction| {
            let operands = self.module.operands(found).iter();
            let mut values = operands.filter_map(|it| grammar::enumerant(it.kind, found.word(it.start())));
            values.any(|value| value.required_capabilities().contains(&capability))
        };
        let mut candidates = self.module.instructions.iter().filter(|found| found.op != Op::Capability);
        match capability {
            Shader | Kernel => None,
            Float16 => candidates.find(|found| declares(found, Op::TypeFloat, 16)),
            Float64 => candidates.find(|found| declares(found, Op::TypeFloat, 64)),
            Int8 | StorageBuffer8BitAccess => candidates.find(|found| declares(found, Op::TypeInt, 8)),
            Int16 => candidates.find(|found| declares(found, Op::TypeInt, 16)),
            Int64 => candidates.find(|found| declares(found, Op::TypeInt, 64)),
            StorageBuffer16BitAccess => {
                candidates.find(|found| declares(found, Op::TypeInt, 16) || declares(found, Op::TypeFloat, 16))
            }
            Int64Atomics => candidates.find(|found| {
                found.grammar.is_some_and(|entry| entry.opname.starts_with("Atomic"))
                    && self.atomic_target(found).is_some_and(|(_, number)| number.bits() == 64)
            }),
            _ => candidates.find(|found| {
                found.grammar.is_some_and(|entry| entry.capabilities.contains(&capability))
                    || found.function.is_none() && has_operand(found)
            }),
        }
    }
}
