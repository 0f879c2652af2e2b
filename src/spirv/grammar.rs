//! rspirv's grammar, indexed for lookup, and the order in which an instruction's operands follow one another.

use std::{collections::HashMap, sync::LazyLock};

use rspirv::{
    binary::Disassemble,
    dr::Operand,
    grammar::{self, ExtendedInstruction, Instruction, LogicalOperand, OperandKind, OperandQuantifier},
    spirv,
};

use super::debug_names;

/// The core instruction with this opcode.
pub(super) fn instruction(opcode: u32) -> Option<&'static Instruction<'static>> {
    static BY_OPCODE: LazyLock<Vec<Option<&'static Instruction<'static>>>> = LazyLock::new(|| {
        let all = || grammar::INSTRUCTION_TABLE.iter();
        let mut table = vec![None; all().map(|entry| entry.opcode as usize + 1).max().unwrap_or(0)];
        for entry in all() {
            table[entry.opcode as usize].get_or_insert(entry);
        }
        table
    });
    *BY_OPCODE.get(opcode as usize)?
}

/// The name in rspirv's grammar of an instruction or capability that Khronos has since promoted.
fn unpromoted(name: &str) -> &str {
    match name {
        "ControlBarrierArriveEXT" => "ControlBarrierArriveINTEL",
        "ControlBarrierWaitEXT" => "ControlBarrierWaitINTEL",
        "CooperativeMatrixConvertUseEXT" => "CooperativeMatrixConvertNV",
        "CooperativeMatrixPerElementOpEXT" => "CooperativeMatrixPerElementOpNV",
        "CooperativeMatrixPerElementOperationsEXT" => "CooperativeMatrixPerElementOperationsNV",
        "CooperativeMatrixReduceEXT" => "CooperativeMatrixReduceNV",
        "CooperativeMatrixReductionsEXT" => "CooperativeMatrixReductionsNV",
        "RayTracingOpacityMicromapKHR" => "RayTracingOpacityMicromapEXT",
        "SplitBarrierEXT" => "SplitBarrierINTEL",
        _ => name,
    }
}

/// The core instruction of this name, without its `Op`, or of a name that it had before.
pub(super) fn instruction_named(name: &str) -> Option<&'static Instruction<'static>> {
    static BY_NAME: LazyLock<HashMap<&str, &'static Instruction<'static>>> =
        LazyLock::new(|| grammar::INSTRUCTION_TABLE.iter().map(|entry| (entry.opname, entry)).collect());
    const PROMOTIONS: [(&str, &str); 8] = [
        ("KHR", ""),
        ("EXT", ""),
        ("GOOGLE", ""),
        ("NV", "KHR"),
        ("NV", "EXT"),
        ("INTEL", "ALTERA"),
        ("CooperativeVectorNV", "VectorIdEXT"),
        ("ClusterIdNV", "IntersectionClusterIdNV"),
    ];
    let promoted = |(old, new): (&str, &str)| BY_NAME.get(format!("{}{new}", name.strip_suffix(old)?).as_str());
    BY_NAME.get(unpromoted(name)).or_else(|| PROMOTIONS.into_iter().find_map(promoted)).copied()
}

/// An imported set of extended instructions.
#[derive(Clone, Copy, Default)]
pub(super) struct ExtendedSet {
    table: Option<&'static grammar::InstructionTable<grammar::ExtInstOp>>,
    /// Its instructions mean nothing to the program, and all their operands are ids.
    pub non_semantic: bool,
}

impl ExtendedSet {
    pub fn named(name: &str) -> ExtendedSet {
        let unversioned =
            if name.starts_with("NonSemantic.ClspvReflection.") { "NonSemantic.ClspvReflection" } else { name };
        ExtendedSet { table: grammar::ext_inst_table(unversioned), non_semantic: name.starts_with("NonSemantic.") }
    }

    pub fn is_known(self) -> bool {
        self.table.is_some() || self.non_semantic
    }

    pub fn instruction(self, number: u32) -> Option<&'static ExtendedInstruction<'static>> {
        self.table?.lookup_opcode(number)
    }

    pub fn number_of(self, name: &str) -> Option<u32> {
        self.table?.iter().find(|entry| entry.opname == name).map(|entry| entry.opcode.into())
    }
}

/// Connects each kind of enumeration and of bit mask in the grammar to its Rust type.
macro_rules! enumerations {
    (values: $($value:ident)*; masks: $($mask:ident)*) => {
        /// An enumerant, or one bit of a mask, if the grammar knows it.
        pub(super) fn enumerant(kind: OperandKind, word: u32) -> Option<Operand> {
            match kind {
                $(OperandKind::$value => spirv::$value::from_u32(word).map(Operand::$value),)*
                $(OperandKind::$mask => spirv::$mask::from_bits(word).map(Operand::$mask),)*
                _ => None,
            }
        }

        /// How Khronos's text spells an enumerant or a whole mask.
        pub(super) fn enumerant_name(kind: OperandKind, word: u32) -> Option<String> {
            let name = match kind {
                $(OperandKind::$value => format!("{:?}", spirv::$value::from_u32(word)?),)*
                $(OperandKind::$mask => spirv::$mask::from_bits(word)?.disassemble(),)*
                _ => debug_names::name(kind, word)?,
            };
            // Rust's names for these have a prefix, since `2D` is no identifier.
            Some(if kind == OperandKind::Dim { name.trim_start_matches("Dim").to_owned() } else { name })
        }

        /// The enumerant, or the one bit of a mask, that `name` spells.
        pub(super) fn enumerant_value(kind: OperandKind, name: &str) -> Option<u32> {
            let rust_name = if kind == OperandKind::Dim { &format!("Dim{name}") } else { unpromoted(name) };
            match kind {
                $(OperandKind::$value => rust_name.parse::<spirv::$value>().ok().map(|value| value as u32),)*
                _ if is_debug_enumeration(kind) => debug_names::value(kind, name),
                _ => {
                    // Some bits have been promoted or have changed vendor, and their earlier names are still in use.
                    let renames = [("", ""), ("KHR", ""), ("INTEL", "ALTERA"), ("INTEL", "EXT")];
                    let spellings = renames.map(|(old, new)| name.replace(old, new));
                    let spelt = |&bit: &u32| enumerant_name(kind, bit).is_some_and(|name| spellings.contains(&name));
                    bits(u32::MAX).chain([0]).find(spelt)
                }
            }
        }

        pub(super) fn is_mask(kind: OperandKind) -> bool {
            matches!(kind, debug_names::FLAGS $(| OperandKind::$mask)*)
        }
    };
}

enumerations! {
    values: SourceLanguage ExecutionModel AddressingModel MemoryModel ExecutionMode StorageClass Dim
        SamplerAddressingMode SamplerFilterMode ImageFormat ImageChannelOrder ImageChannelDataType FPRoundingMode
        FPDenormMode QuantizationModes FPOperationMode OverflowModes LinkageType AccessQualifier HostAccessQualifier
        FunctionParameterAttribute Decoration BuiltIn Scope GroupOperation KernelEnqueueFlags Capability
        RayQueryIntersection RayQueryCommittedIntersectionType RayQueryCandidateIntersectionType PackedVectorFormat
        CooperativeMatrixLayout CooperativeMatrixUse TensorClampMode InitializationModeQualifier LoadCacheControl
        StoreCacheControl NamedMaximumNumberOfRegisters FPEncoding CooperativeVectorMatrixLayout ComponentType;
    masks: ImageOperands FPFastMathMode SelectionControl LoopControl FunctionControl MemorySemantics MemoryAccess
        KernelProfilingInfo RayFlags FragmentShadingRate RawAccessChainOperands CooperativeMatrixOperands
        CooperativeMatrixReduce TensorAddressingOperands MatrixMultiplyAccumulateOperands TensorOperands
}

/// An enumerant's name, or its number where the grammar has none.
pub(super) fn name_or_number(kind: OperandKind, word: u32) -> String {
    enumerant_name(kind, word).unwrap_or_else(|| word.to_string())
}

fn bits(mask: u32) -> impl DoubleEndedIterator<Item = u32> {
    (0..32).map(|shift| 1 << shift).filter(move |bit| mask & bit != 0)
}

/// Whether this is an enumeration of a debug-information set, whose values rspirv does not name.
pub(super) fn is_debug_enumeration(kind: OperandKind) -> bool {
    use OperandKind::*;
    matches!(
        kind,
        Debuginfo(_) | OpenclDebuginfo100(_) | NonsemanticShaderDebuginfo100(_) | NonsemanticClspvreflection(_)
    )
}

pub(super) fn is_id(kind: OperandKind) -> bool {
    use OperandKind::*;
    matches!(kind, IdRef | IdResult | IdResultType | IdScope | IdMemorySemantics)
}

/// The operands that an instruction may still have, the next one last. Both the parser and the assembler follow it.
#[derive(Default)]
pub(super) struct PendingOperands(Vec<LogicalOperand>);

impl PendingOperands {
    pub fn restart(&mut self, operands: &[LogicalOperand]) {
        self.0.clear();
        self.insert(operands);
    }

    fn insert(&mut self, operands: &[LogicalOperand]) {
        self.0.extend(operands.iter().rev().cloned());
    }

    /// The kind of an operand that is present.
    pub fn take(&mut self) -> Option<OperandKind> {
        use OperandKind::*;
        let LogicalOperand { kind, quantifier } = *self.0.last()?;
        if quantifier != OperandQuantifier::ZeroOrMore {
            self.0.pop();
        }
        let (first, second) = match kind {
            // Only OpSwitch has this pair, and its literal is as wide as its selector.
            PairLiteralIntegerIdRef => (LiteralContextDependentNumber, IdRef),
            PairIdRefLiteralInteger => (IdRef, LiteralInteger),
            PairIdRefIdRef => (IdRef, IdRef),
            _ => return Some(kind),
        };
        self.0.push(LogicalOperand { kind: second, quantifier: OperandQuantifier::One });
        Some(first)
    }

    /// The kind of the next operand, if the instruction cannot end here.
    pub fn missing(&self) -> Option<OperandKind> {
        self.0.iter().rfind(|operand| operand.quantifier == OperandQuantifier::One).map(|operand| operand.kind)
    }

    /// Expects the parameters that an enumerant or a mask brings. False if the value is unknown.
    pub fn after_enumerant(&mut self, kind: OperandKind, word: u32) -> bool {
        let Some(value) = enumerant(kind, word) else { return false };
        if is_mask(kind) {
            // Parameters come in the order of their bits, which rspirv does not keep when given several.
            for bit in bits(word).rev().filter_map(|bit| enumerant(kind, bit)) {
                self.insert(&bit.additional_operands());
            }
        } else {
            self.insert(&value.additional_operands());
        }
        true
    }

    /// Expects the operands of the instruction that an OpSpecConstantOp names. False if it is unknown.
    pub fn after_opcode(&mut self, opcode: u32) -> bool {
        let is_result =
            |operand: &&LogicalOperand| matches!(operand.kind, OperandKind::IdResultType | OperandKind::IdResult);
        let Some(entry) = instruction(opcode) else { return false };
        self.restart(&entry.operands[entry.operands.iter().take_while(is_result).count()..]);
        true
    }

    /// Expects the operands of an extended instruction. False if it is unknown.
    pub fn after_extended(&mut self, set: ExtendedSet, number: u32) -> bool {
        if set.non_semantic {
            return true;
        }
        set.instruction(number).map(|entry| self.restart(entry.operands)).is_some()
    }
}
