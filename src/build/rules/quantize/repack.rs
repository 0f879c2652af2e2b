//! Rearranges known codes of a few bits on the host.

use rayon::prelude::*;

use crate::{
    DType, Result, Tensor, TensorType,
    build::Builder,
    ir::{Attr, ValueId},
    memory,
    ops::Primitive,
    size::fix_all,
};

/// Rows written together, so that a transposition uses all of each cache line that it reads.
const ROWS_AT_ONCE: usize = 128;

/// A matrix of codes that are known at generation.
pub(super) struct KnownCodes {
    /// The codes follow one another through its bytes, from the lowest bits.
    source: Tensor,
    layout: Layout,
    /// What the codes stand for, unless they are integers.
    pub levels: Option<ValueId>,
}

/// Places and strides count codes.
#[derive(Clone, Copy, Debug)]
struct Layout {
    bits: usize,
    is_signed: bool,
    shape: [usize; 2],
    strides: [usize; 2],
    first: usize,
}

impl KnownCodes {
    /// Those of `x`, if it is a matrix of known bytes or of one of ONNX's narrower types.
    pub fn of(b: &Builder, x: ValueId) -> Option<KnownCodes> {
        let (stored, bits, levels) = match b.producer(x).filter(|producer| producer.op.computes(Primitive::Widen)) {
            Some(widen) => {
                let &Attr::Int(bits) = widen.attrs.get("bits")? else { return None };
                let stored = widen.inputs[0].filter(|&stored| b.is_whole(stored))?;
                (stored, bits as usize, widen.inputs[1].filter(|&levels| b.dtype(levels).is_float()))
            }
            None if matches!(b.dtype(x), DType::U8 | DType::I8) => (x, 8, None),
            None => return None,
        };
        let (source, view) = (b.constant_base(stored).filter(|_| !b.is_symbolic(x))?.clone(), b.access(x).view);
        let strides = view.strides(b.dims(x)).filter(|strides| strides.iter().all(|&stride| stride >= 0))?;
        let layout = Layout {
            bits,
            is_signed: b.dtype(x).is_signed(),
            shape: b.fixed_shape(x).try_into().ok()?,
            strides: fix_all(&strides).try_into().ok()?,
            first: view.offset().fixed() as usize,
        };
        Some(KnownCodes { source, layout, levels })
    }

    /// The first `columns` codes of `bits` bits in each row of these bytes, if a row's bytes lie together.
    pub fn split(mut self, bits: usize, columns: usize) -> Option<KnownCodes> {
        let Layout { shape: [rows, bytes], strides: [pitch, step], first, .. } = self.layout;
        let each = 8 / bits;
        let lies_together = self.layout.bits == 8 && (step == 1 || bytes == 1);
        self.layout =
            Layout { bits, is_signed: false, shape: [rows, columns], strides: [pitch * each, 1], first: first * each };
        lies_together.then_some(self)
    }

    pub fn bits(&self) -> usize {
        self.layout.bits
    }

    /// What [`words`](Self::words) and [`bytes`](Self::bytes) add to each code, so that none is negative.
    pub fn bias(&self) -> u8 {
        if self.layout.is_signed { 1 << (self.layout.bits - 1) } else { 0 }
    }

    /// The `codes` of a packed matrix. Where they lie so already, they share the source's bytes.
    pub fn words(&self, b: &mut Builder) -> Result<ValueId> {
        let Layout { bits, is_signed, shape: [rows, columns], strides, first } = self.layout;
        let (row_words, each) = (row_words(columns, bits), 32 / bits);
        let source_words = self.source.ty().byte_len() / 4;
        let lies_in_words = strides == [row_words * each, 1] && first.is_multiple_of(4 * each);
        if is_signed || !lies_in_words || first / each + rows * row_words > source_words {
            return self.repacked(b, bits, TensorType::new(DType::U32, [rows, row_words])?);
        }
        let bytes = self.source.shared_bytes().slice(..4 * source_words);
        let words = b.add_constant(Tensor::from_shared(TensorType::new(DType::U32, [source_words])?, bytes)?);
        b.strided(words, &[rows, row_words], &[row_words, 1], first / each)
    }

    /// A byte for each code.
    pub fn bytes(&self, b: &mut Builder) -> Result<ValueId> {
        self.repacked(b, 8, TensorType::new(DType::U8, self.layout.shape)?)
    }

    fn repacked(&self, b: &mut Builder, bits: usize, ty: TensorType) -> Result<ValueId> {
        let recipe = format_args!("repack {:?} in {bits} bits as {ty}", self.layout);
        let tensor = b.memo.try_get(recipe, [self.source.shared_bytes()], || self.repack(bits, &ty))?;
        Ok(b.add_constant(tensor))
    }

    fn repack(&self, to_bits: usize, ty: &TensorType) -> Result<Tensor> {
        let Layout { bits, shape: [_, columns], strides: [pitch, step], first, .. } = self.layout;
        let (from, mask, bias) = (self.source.bytes(), u8::MAX >> (8 - bits), self.bias());
        let row_bytes = ty.shape()[1] * ty.dtype().size();
        let mut bytes = memory::zeros(ty.byte_len())?;
        bytes.par_chunks_mut((row_bytes * ROWS_AT_ONCE).max(1)).enumerate().for_each(|(group, rows)| {
            for column in 0..columns {
                let (byte, shift) = (column * to_bits / 8, column * to_bits % 8);
                let mut bit = (first + group * ROWS_AT_ONCE * pitch + column * step) * bits;
                for row in rows.chunks_exact_mut(row_bytes) {
                    row[byte] |= ((from[bit / 8] >> (bit % 8) & mask) ^ bias) << shift;
                    bit += pitch * bits;
                }
            }
        });
        Tensor::from_bytes(ty.clone(), bytes)
    }
}

/// The words in a row of a packed matrix.
pub(super) fn row_words(columns: usize, bits: usize) -> usize {
    4 * (columns * bits).div_ceil(128)
}
