//! Values of any type, as the words that a probe takes.

use rspirv::spirv::Op;

use super::Prober;
use crate::{DType, spirv::parse::NumberType};

/// An odd number with no pattern in its bits.
const MIXER: u32 = 0x9e37_79b1;

/// Only so many elements of an array count in a digest.
const MAX_ELEMENTS: u32 = 16;

impl Prober<'_> {
    /// The variable that a pointer leads into.
    pub(super) fn root(&self, mut pointer: u32) -> u32 {
        while let Some(chain) = self.module.definition(pointer)
            && matches!(chain.op, Op::AccessChain | Op::InBoundsAccessChain)
        {
            pointer = chain.word(2);
        }
        pointer
    }

    pub(super) fn type_of(&self, value: u32) -> u32 {
        self.module.definition(value).map_or(0, |value| value.result_type)
    }

    pub(super) fn pointee(&self, pointer: u32) -> u32 {
        self.module.type_of(pointer).map_or(0, |ty| ty.word(2))
    }

    /// The numbers and booleans in a value, each after its type.
    pub(super) fn scalars(&mut self, ty: u32, value: u32) -> Vec<(u32, u32)> {
        let Some(declared) = self.module.definition(ty) else { return Vec::new() };
        let parts = match declared.op {
            Op::TypeBool | Op::TypeInt | Op::TypeFloat => return vec![(ty, value)],
            Op::TypeVector | Op::TypeMatrix | Op::TypeArray => {
                vec![declared.word(1); self.len(declared).min(MAX_ELEMENTS) as usize]
            }
            Op::TypeStruct => declared.words_from(1).to_vec(),
            _ => Vec::new(),
        };
        let mut scalars = Vec::new();
        for (place, ty) in (0..).zip(parts) {
            let part = self.editor.extract(ty, value, place);
            scalars.extend(self.scalars(ty, part));
        }
        scalars
    }

    /// A number or a boolean as a `uint`: the low bits of an integer, and those of a float as an f32.
    pub(super) fn bits(&mut self, ty: u32, value: u32) -> u32 {
        let (uint, editor) = (self.editor.uint, &mut self.editor);
        match self.module.number_type(ty) {
            _ if ty == uint => value,
            Some(number) if number.bits() == 32 => editor.compute(Op::Bitcast, uint, &[value]),
            Some(NumberType::Int { .. }) => editor.compute(Op::UConvert, uint, &[value]),
            Some(NumberType::Float { .. }) => {
                let float = editor.ty(Op::TypeFloat, &[32], &[]);
                let single = editor.compute(Op::FConvert, float, &[value]);
                editor.compute(Op::Bitcast, uint, &[single])
            }
            None => {
                let [one, zero] = [1, 0].map(|number| editor.constant(number));
                editor.compute(Op::Select, uint, &[value, one, zero])
            }
        }
    }

    /// A `uint` that is equal for equal values, and seldom for others.
    pub(super) fn digest(&mut self, value: u32) -> u32 {
        let (uint, mixer) = (self.editor.uint, self.editor.constant(MIXER));
        let mut digest = self.editor.constant(0);
        for (ty, scalar) in self.scalars(self.type_of(value), value) {
            let (bits, mixed) = (self.bits(ty, scalar), self.editor.compute(Op::IMul, uint, &[digest, mixer]));
            digest = self.editor.compute(Op::IAdd, uint, &[mixed, bits]);
        }
        digest
    }

    /// How to read what [`Prober::bits`] makes of a type.
    pub(super) fn printed_type(&self, ty: u32) -> DType {
        match self.module.number_type(ty) {
            Some(NumberType::Float { .. }) => DType::F32,
            Some(NumberType::Int { signed: true, .. }) => DType::I32,
            Some(NumberType::Int { .. }) => DType::U32,
            None => DType::Bool,
        }
    }
}
