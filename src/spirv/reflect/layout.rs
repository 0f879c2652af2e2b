//! The sizes of types: by their decorations where they have them, and otherwise by Vulkan's standard buffer layout.

use std::collections::BTreeMap;

use rspirv::spirv::{AddressingModel, Decoration, FPEncoding, Op};

use super::Constants;
use crate::{
    DType,
    spirv::parse::{Annotations, Instruction, NumberType, Parsed},
};

/// Sizes saturate, so a type too large to count is past every limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct TypeLayout {
    pub size: u32,
    pub align: u32,
}

impl TypeLayout {
    pub const EMPTY: TypeLayout = TypeLayout { size: 0, align: 1 };

    fn scalar(size: u32) -> TypeLayout {
        TypeLayout { size, align: size }
    }

    fn vector(self, len: u32) -> TypeLayout {
        TypeLayout {
            size: self.size.saturating_mul(len),
            align: self.align.saturating_mul(if len == 3 { 4 } else { len.max(1) }),
        }
    }

    fn array(self, len: u32, stride: Option<u32>) -> TypeLayout {
        TypeLayout { size: stride.unwrap_or(round_up(self.size, self.align)).saturating_mul(len), ..self }
    }

    /// This layout with a member at `offset`, or else at the first place after the others.
    pub fn with(self, member: TypeLayout, offset: Option<u32>) -> TypeLayout {
        let end = offset.unwrap_or(round_up(self.size, member.align)).saturating_add(member.size);
        TypeLayout { size: self.size.max(end), align: self.align.max(member.align) }
    }
}

fn round_up(size: u32, align: u32) -> u32 {
    size.checked_next_multiple_of(align).unwrap_or(u32::MAX)
}

pub(super) struct Layouts<'m> {
    module: &'m Parsed<'m>,
    notes: &'m Annotations<'m>,
    known: BTreeMap<u32, TypeLayout>,
}

impl<'m> Layouts<'m> {
    /// One pass is enough, and nothing recurses, because a type follows its parts.
    pub fn new(module: &'m Parsed<'m>, notes: &'m Annotations<'m>, constants: &Constants) -> Layouts<'m> {
        let mut layouts = Layouts { module, notes, known: BTreeMap::new() };
        let mut pointer = TypeLayout::scalar(8);
        for found in module.instructions.iter().take_while(|instruction| instruction.function.is_none()) {
            let (id, layout) = match found.op {
                Op::MemoryModel if found.word(0) == AddressingModel::Physical32 as u32 => {
                    pointer = TypeLayout::scalar(4);
                    continue;
                }
                Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => (found.word(0), Some(pointer)),
                _ => (found.result, layouts.compute(found, constants)),
            };
            layouts.known.extend(layout.map(|layout| (id, layout)));
        }
        layouts
    }

    pub fn of(&self, type_id: u32) -> Option<TypeLayout> {
        self.known.get(&type_id).copied()
    }

    /// The layout of a struct's member, whose decorations say how a matrix lies.
    pub fn of_member(&self, block: &Instruction, member: u32) -> Option<TypeLayout> {
        let type_id = block.word(1 + member as usize);
        let stride = self.notes.value(block.result, Some(member), Decoration::MatrixStride);
        let (Some(matrix), Some(stride)) = (self.module.defined_by(type_id, Op::TypeMatrix), stride) else {
            return self.of(type_id);
        };
        let by_rows = self.notes.find(block.result, Some(member), Decoration::RowMajor).is_some();
        let lines = if by_rows { self.module.definition(matrix.word(1))?.word(2) } else { matrix.word(2) };
        Some(self.of(type_id)?.array(lines, Some(stride)))
    }

    fn compute(&self, found: &Instruction, constants: &Constants) -> Option<TypeLayout> {
        let element = || self.of(found.word(1));
        let stride = || self.notes.value(found.result, None, Decoration::ArrayStride);
        Some(match found.op {
            Op::TypeBool => TypeLayout::scalar(4),
            Op::TypeInt | Op::TypeFloat => TypeLayout::scalar(found.word(1).div_ceil(8).max(1)),
            Op::TypeVector => element()?.vector(found.word(2)),
            Op::TypeMatrix => element()?.array(found.word(2), None),
            Op::TypeArray => element()?.array(constants.bits(found.word(2))?.try_into().unwrap_or(u32::MAX), stride()),
            Op::TypeStruct => {
                let offset = |member| self.notes.value(found.result, Some(member), Decoration::Offset);
                let add = |whole: TypeLayout, member| Some(whole.with(self.of_member(found, member)?, offset(member)));
                let whole = (0..found.words_from(1).len() as u32).try_fold(TypeLayout::EMPTY, add)?;
                if offset(0).is_some() { whole } else { whole.array(1, None) }
            }
            _ => return None,
        })
    }
}

/// The tensor element type that a scalar type corresponds to.
pub(super) fn dtype(module: &Parsed, type_id: u32) -> Option<DType> {
    if module.defined_by(type_id, Op::TypeBool).is_some() {
        return Some(DType::Bool);
    }
    let (choices, bits) = match module.number_type(type_id)? {
        NumberType::Int { bits, signed } => return integer(bits, signed),
        NumberType::Float { bits, encoding: None } => (&[DType::F16, DType::F32, DType::F64][..], bits),
        NumberType::Float { bits, encoding } if encoding == Some(FPEncoding::BFloat16KHR as u32) => {
            (&[DType::BF16][..], bits)
        }
        NumberType::Float { .. } => return None,
    };
    choices.iter().copied().find(|dtype| dtype.size() * 8 == bits as usize)
}

pub(super) fn integer(bits: u32, signed: bool) -> Option<DType> {
    DType::all()
        .find(|dtype| dtype.size() * 8 == bits as usize && if signed { dtype.is_signed() } else { dtype.is_unsigned() })
}
