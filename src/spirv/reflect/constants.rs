//! The values of scalar constants, with specialisation constants at their defaults.

use std::collections::BTreeMap;

use rspirv::spirv::Op;

use crate::spirv::parse::{Instruction, NumberType, Parsed};

pub(in crate::spirv) struct Constants<'m> {
    module: &'m Parsed<'m>,
    /// Zero above each value's width.
    values: BTreeMap<u32, u64>,
}

impl<'m> Constants<'m> {
    pub fn new(module: &'m Parsed<'m>) -> Constants<'m> {
        let mut constants = Constants { module, values: BTreeMap::new() };
        for instruction in module.instructions.iter().take_while(|instruction| instruction.function.is_none()) {
            if let Some(value) = constants.evaluate(instruction) {
                constants
                    .values
                    .insert(instruction.result, value & u64::MAX >> constants.spare_bits(instruction.result));
            }
        }
        constants
    }

    pub fn bits(&self, id: u32) -> Option<u64> {
        self.values.get(&id).copied()
    }

    pub fn small(&self, id: u32) -> Option<u32> {
        self.bits(id)?.try_into().ok()
    }

    /// The constants that a composite constant is made of.
    pub fn parts(&self, id: u32) -> Option<&'m [u32]> {
        let composite = self.module.definition(id)?;
        matches!(composite.op, Op::ConstantComposite | Op::SpecConstantComposite).then(|| composite.words_from(2))
    }

    /// How much narrower than 64 bits a value is.
    fn spare_bits(&self, id: u32) -> u32 {
        let number = self.module.definition(id).and_then(|value| self.module.number_type(value.result_type));
        64 - number.map_or(64, NumberType::bits).min(64)
    }

    fn signed(&self, id: u32) -> Option<i64> {
        let spare = self.spare_bits(id);
        Some((self.bits(id)? << spare) as i64 >> spare)
    }

    fn evaluate(&self, constant: &Instruction) -> Option<u64> {
        match (constant.op, constant.words_from(2)) {
            (Op::Constant | Op::SpecConstant, &[low]) => Some(low.into()),
            (Op::Constant | Op::SpecConstant, &[low, high]) => Some(u64::from(high) << 32 | u64::from(low)),
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => Some(1),
            (Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull, _) => Some(0),
            (Op::SpecConstantOp, [opcode, operands @ ..]) => self.operation(Op::from_u32(*opcode)?, operands),
            _ => None,
        }
    }

    fn operation(&self, op: Op, operands: &[u32]) -> Option<u64> {
        match (op, operands) {
            (Op::CompositeExtract, [composite, path @ ..]) => {
                let part = |whole, &index: &u32| self.parts(whole)?.get(index as usize).copied();
                self.bits(path.iter().try_fold(*composite, part)?)
            }
            (Op::Select, &[condition, yes, no]) => self.bits(if self.bits(condition)? != 0 { yes } else { no }),
            (Op::UConvert, &[value]) => self.bits(value),
            (Op::SConvert, &[value]) => Some(self.signed(value)? as u64),
            (Op::SNegate, &[value]) => Some(self.bits(value)?.wrapping_neg()),
            (Op::Not, &[value]) => Some(!self.bits(value)?),
            (Op::LogicalNot, &[value]) => Some((self.bits(value)? == 0).into()),
            (_, &[left, right]) => self.binary(op, left, right),
            _ => None,
        }
    }

    fn binary(&self, op: Op, left: u32, right: u32) -> Option<u64> {
        let (a, b) = (self.bits(left)?, self.bits(right)?);
        let (signed_a, signed_b) = (self.signed(left)?, self.signed(right)?);
        Some(match op {
            Op::IAdd => a.wrapping_add(b),
            Op::ISub => a.wrapping_sub(b),
            Op::IMul => a.wrapping_mul(b),
            Op::UDiv => a.checked_div(b)?,
            Op::UMod => a.checked_rem(b)?,
            Op::SDiv => signed_a.checked_div(signed_b)? as u64,
            Op::SRem => signed_a.checked_rem(signed_b)? as u64,
            Op::SMod => match signed_a.checked_rem(signed_b)? {
                rest if rest != 0 && (rest < 0) != (signed_b < 0) => (rest + signed_b) as u64,
                rest => rest as u64,
            },
            Op::ShiftLeftLogical => a.checked_shl(b.try_into().ok()?)?,
            Op::ShiftRightLogical => a.checked_shr(b.try_into().ok()?)?,
            Op::ShiftRightArithmetic => signed_a.checked_shr(b.try_into().ok()?)? as u64,
            Op::BitwiseAnd | Op::LogicalAnd => a & b,
            Op::BitwiseOr | Op::LogicalOr => a | b,
            Op::BitwiseXor => a ^ b,
            Op::IEqual | Op::LogicalEqual => (a == b).into(),
            Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
            Op::ULessThan => (a < b).into(),
            Op::ULessThanEqual => (a <= b).into(),
            Op::UGreaterThan => (a > b).into(),
            Op::UGreaterThanEqual => (a >= b).into(),
            Op::SLessThan => (signed_a < signed_b).into(),
            Op::SLessThanEqual => (signed_a <= signed_b).into(),
            Op::SGreaterThan => (signed_a > signed_b).into(),
            Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
            _ => return None,
        })
    }
}
