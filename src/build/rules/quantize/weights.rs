//! Weights that stay packed. templates/quantize/weights.def describes their form.
//!
//! A dequantisation is built like any op, and also notes what its result was made from. A matmul or a gather of that
//! result then reads the packed weights instead. If nothing else reads the result, it is never computed.

use super::repack::KnownCodes;
use crate::{
    DType, Result,
    build::Builder,
    ir::{Attrs, ValueId, attrs},
    ops::Primitive,
};

/// The matmuls' kernels decode this many neighbours with one scale.
const RUN: usize = 8;

/// What a matrix of weights was decoded from.
#[derive(Clone)]
pub(in crate::build) enum Dequantized {
    Linear(Linear),
    /// The bytes of blocks in one of GGUF's formats.
    Blocks {
        bytes: ValueId,
        format: String,
    },
}

/// A matrix of codes, whose scales and zero points each serve a block of this shape.
#[derive(Clone)]
pub(in crate::build) struct Linear {
    pub(super) x: ValueId,
    pub(super) scale: ValueId,
    pub(super) zero: Option<ValueId>,
    pub(super) block: [usize; 2],
}

/// The operands of a packed matrix.
pub(super) struct Packed {
    pub codes: ValueId,
    pub scales: ValueId,
    pub zeros: ValueId,
    pub levels: Option<ValueId>,
    pub bits: usize,
    pub block: usize,
    pub columns: usize,
}

impl Packed {
    /// `a`, which is [M, K], times its transpose.
    pub fn multiply(&self, b: &mut Builder, a: ValueId) -> Result<ValueId> {
        self.apply(b, "ks.PackedMatMul", a, attrs! {})
    }

    /// A row for each of `indices`. `outside` says what one out of range gives.
    pub fn gather(&self, b: &mut Builder, indices: ValueId, outside: &str) -> Result<ValueId> {
        let shape = [b.dims(indices), &[self.columns.into()]].concat();
        let list = b.reshape(indices, &[b.numel(indices)])?;
        let rows = self.apply(b, "ks.GatherPacked", list, attrs! { columns: self.columns, outside: outside })?;
        b.reshape(rows, &shape)
    }

    fn apply(&self, b: &mut Builder, op: &str, first: ValueId, mut attrs: Attrs) -> Result<ValueId> {
        attrs.extend(attrs! { bits: self.bits, block: self.block });
        let inputs = [first, self.codes, self.scales, self.zeros].into_iter().chain(self.levels);
        b.op(op, &Vec::from_iter(inputs), attrs)
    }
}

impl Linear {
    /// The matrix or its transpose as packed weights, if its codes are known and its blocks lie along its rows.
    pub(super) fn pack(&self, b: &mut Builder, is_transposed: bool) -> Result<Option<Packed>> {
        let order = if is_transposed { [1, 0] } else { [0, 1] };
        let x = b.transpose(self.x, &order)?;
        let Some(codes) = KnownCodes::of(b, x) else { return Ok(None) };
        let (&[rows, columns], [height, width]) = (b.fixed_shape(x), order.map(|axis| self.block[axis])) else {
            return Ok(None);
        };
        let block = if width >= columns { columns.next_multiple_of(RUN) } else { width };
        if height != 1 && height < rows || !block.is_multiple_of(RUN) {
            return Ok(None);
        }
        let blocks = [rows, columns.div_ceil(block)];
        let scales = b.transpose(self.scale, &order)?;
        let scales = if b.is_known(scales) { b.copy(scales)? } else { scales };
        let zeros = match self.zero {
            None => b.scalar(DType::U8, codes.bias().into())?,
            Some(zero) => {
                let zero = b.transpose(zero, &order)?;
                match KnownCodes::of(b, zero).filter(|_| codes.levels.is_none()) {
                    Some(known) if known.bits() == codes.bits() => known.bytes(b)?,
                    _ => b.cast(zero, DType::F32).and_then(|zero| b.with_number("Add", zero, codes.bias().into()))?,
                }
            }
        };
        let (scales, zeros) = (b.broadcast(scales, &blocks)?, b.broadcast(zeros, &blocks)?);
        Ok(Some(Packed {
            codes: codes.words(b)?,
            scales,
            zeros,
            levels: codes.levels,
            bits: codes.bits(),
            block,
            columns,
        }))
    }
}

impl Builder<'_> {
    /// Notes that the matrix `y` was decoded from `source`.
    pub(super) fn note_dequantized(&mut self, y: ValueId, source: Dequantized) {
        if self.rank(y) == 2 && !self.is_symbolic(y) && self.numel(y) > 0 {
            self.dequantized.entry(self.base(y)).or_default().push((y, source));
        }
    }

    /// What the matrix `w` was decoded from, and whether it is the transpose of that. Its floats may have been converted.
    fn source_of(&mut self, w: ValueId) -> Result<Option<(Dequantized, bool)>> {
        let base = self.base(w);
        if self.rank(w) != 2 || self.is_symbolic(w) || !matches!(self.dtype(w), DType::F32 | DType::F16 | DType::BF16) {
            return Ok(None);
        }
        for (y, source) in self.dequantized.get(&base).cloned().unwrap_or_default() {
            for (is_transposed, order) in [(false, [0, 1]), (true, [1, 0])] {
                let y = self.transpose(y, &order)?;
                if self.dims(y) == self.dims(w) && self.access(y) == self.access(w) {
                    return Ok(Some((source, is_transposed)));
                }
            }
        }
        let cast = self.producer(w).filter(|producer| producer.op.computes(Primitive::Cast));
        let Some(uncast) = cast.and_then(|cast| cast.inputs[0]).filter(|&x| self.is_whole(x)) else { return Ok(None) };
        let (view, shape) = (self.access(w).view, self.dims(w).to_vec());
        let uncast = self.view(uncast, &view, &shape)?;
        self.source_of(uncast)
    }

    /// The product of the matrices `left` and `right`, if `right` is weights that can stay packed.
    pub(in crate::build) fn multiply_packed(&mut self, left: ValueId, right: ValueId) -> Result<Option<ValueId>> {
        match self.source_of(right)? {
            Some((Dequantized::Linear(linear), is_transposed)) => {
                linear.pack(self, !is_transposed)?.map(|packed| packed.multiply(self, left)).transpose()
            }
            Some((Dequantized::Blocks { bytes, format }, true)) => {
                let rows = self.dims(right)[1];
                let blocks = self.reshape(bytes, &[rows, self.numel(bytes) / rows])?;
                self.op("ks.BlockMatMul", &[left, blocks], attrs! { format: format.as_str() }).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The rows of `table` that `indices` picks, if `table` is weights that can stay packed.
    pub(in crate::build) fn gather_packed(&mut self, table: ValueId, indices: ValueId) -> Result<Option<ValueId>> {
        let rows = match self.source_of(table)? {
            Some((Dequantized::Linear(linear), is_transposed)) => {
                let Some(packed) = linear.pack(self, is_transposed)? else { return Ok(None) };
                packed.gather(self, indices, "fault")?
            }
            Some((Dequantized::Blocks { bytes, format }, false)) => {
                let (count, shape) = (self.dims(table)[0], [self.dims(indices), &self.dims(table)[1..]].concat());
                let blocks = self.reshape(bytes, &[count, self.numel(bytes) / count])?;
                let picked = self.op("Gather", &[blocks, indices], attrs! {})?;
                let picked = self.reshape(picked, &[self.numel(picked)])?;
                let rows = self.op("ks.DecodeBlocks", &[picked], attrs! { format: format.as_str() })?;
                self.reshape(rows, &shape)?
            }
            _ => return Ok(None),
        };
        self.cast(rows, self.dtype(table)).map(Some)
    }
}
