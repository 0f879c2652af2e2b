//! ONNX Runtime's ops on weights of a few bits.

use super::{
    linear::{check_narrow, in_blocks},
    repack::{KnownCodes, row_words},
    weights::Packed,
};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, axis, numel, product, sizes},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("gather_block_quantized", gather_block_quantized), ("matmul_nbits", matmul_nbits)];

/// A matrix in ONNX Runtime's form: each row's codes follow one another through its bytes, and so do its zero points.
#[derive(Clone, Copy)]
struct Rows {
    rows: usize,
    columns: usize,
    bits: usize,
    block: usize,
}

impl Rows {
    fn new(args: &Args, rows: usize, columns: usize) -> Result<Rows> {
        let (bits, block) = (args.count("bits")?, args.count("block_size")?);
        ensure!(block >= 16 && block.is_power_of_two(), Invalid, "`block_size` is {block}, not a power of two from 16");
        Ok(Rows { rows, columns, bits, block })
    }

    /// `x` as a matrix with `width` elements in each of these rows.
    fn shaped(&self, b: &mut Builder, name: &str, x: ValueId, width: usize) -> Result<ValueId> {
        let Rows { rows, columns, bits, block } = *self;
        ensure!(
            b.fixed_len(x) == product(&[rows, width]),
            Invalid,
            "`{name}` is {}, and {rows} rows of {columns} codes of {bits} bits in blocks of {block} need {rows} by {width}",
            b[x].ty
        );
        b.reshape(x, &[rows, width])
    }

    fn pack(&self, b: &mut Builder, bytes: ValueId, scales: ValueId, zeros: Option<ValueId>) -> Result<Packed> {
        let (Rows { rows, columns, bits, block }, blocks) = (*self, self.columns.div_ceil(self.block));
        let scales = self.shaped(b, "scales", scales, blocks)?;
        let zeros = match zeros {
            None => b.filled(DType::U8, &[rows, blocks], f64::from(1 << (bits - 1)))?,
            Some(zeros) if b.dtype(zeros).is_float() => self.shaped(b, "zero_points", zeros, blocks)?,
            Some(zeros) => {
                let zeros = self.shaped(b, "zero_points", zeros, (blocks * bits).div_ceil(8))?;
                match KnownCodes::of(b, zeros).and_then(|known| known.split(bits, blocks)) {
                    Some(known) => known.bytes(b)?,
                    None => b
                        .list([blocks as i64])
                        .and_then(|count| b.op("Unpack", &[zeros, count], attrs! { bits: bits }))?,
                }
            }
        };
        let codes = match KnownCodes::of(b, bytes).and_then(|known| known.split(bits, columns)) {
            Some(known) => known.words(b)?,
            None => {
                let used = (columns * bits).div_ceil(8);
                let bytes = b.slice(bytes, 1, 0, used, 1)?;
                let bytes = b.pad_with_zeros(bytes, &[0, 0], &[0, 4 * row_words(columns, bits) - used])?;
                b.op("Pack", &[bytes], attrs! { bits: 8, output_type: DType::U32 })?
            }
        };
        Ok(Packed { codes, scales, zeros, levels: None, bits, block, columns })
    }
}

fn matmul_nbits(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (a, bytes) = (args.input(0)?, args.input(1)?);
    let given = sizes(&[args.int("N")?, args.int("K")?])?;
    let matrix = Rows::new(args, given[0], given[1])?;
    let Rows { rows, columns, bits, block } = matrix;
    let Some((_, batch)) = b.dims(a).split_last().filter(|(depth, _)| **depth == columns) else {
        bail!(Invalid, "`a` is {}, and K is {columns}", b[a].ty);
    };
    let (count, shape) = (numel(batch), [batch, &[rows.into()]].concat());
    if let Some(groups) = args.optional(4) {
        let in_order = (0..columns).map(|k| (k / block) as i128);
        let is_plain = b.is_known(groups) && b.known(groups)?.scalars().map(|group| group.int()).eq(in_order);
        ensure!(is_plain, Unsupported, "`g_idx` reorders the blocks; quantise the model without act-order");
    }
    let mut y = if b.numel(bytes).is(0) {
        b.filled(b.dtype(a), &shape, 0.0)?
    } else {
        let stated = [rows, columns.div_ceil(block), block * bits / 8];
        let fits = b.rank(bytes) != 3 || b.fixed_shape(bytes) == stated;
        ensure!(fits, Invalid, "`b` is {}, and N, K, `bits` and `block_size` need u8{stated:?}", b[bytes].ty);
        let bytes = matrix.shaped(b, "b", bytes, product(&stated[1..]))?;
        let packed = matrix.pack(b, bytes, args.input(2)?, args.optional(3))?;
        let a = b.reshape(a, &[count, columns.into()])?;
        let y = packed.multiply(b, a)?;
        b.reshape(y, &shape)?
    };
    if let Some(bias) = args.optional(5) {
        ensure!(b.fixed_shape(bias) == [rows], Invalid, "`bias` is {}, and N is {rows}", b[bias].ty);
        y = b.op("Add", &[y, bias], attrs! {})?;
    }
    Ok(vec![y])
}

fn gather_block_quantized(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (data, indices, scales, zeros) = (args.input(0)?, args.input(1)?, args.input(2)?, args.optional(3));
    let rank = b.rank(data);
    let (picked, blocked) = (axis(args.int("gather_axis")?, rank)?, axis(args.int("quantize_axis")?, rank)?);
    let whole = if b.is_widened(data) {
        let block = args.count("block_size")?;
        let inputs = Vec::from_iter([data, scales].into_iter().chain(zeros));
        let whole = b.op("DequantizeLinear", &inputs, attrs! { axis: blocked, block_size: block })?;
        if rank == 2
            && let Some(packed) = in_blocks(b, data, scales, zeros, blocked, block)?.pack(b, picked == 1)?
        {
            let rows = packed.gather(b, indices, "zeros")?;
            return Ok(vec![if picked == 1 { b.move_axis(rows, b.rank(rows) - 1, 0)? } else { rows }]);
        }
        whole
    } else {
        check_narrow(b, data)?;
        let is_by_rows = b.dtype(data) == DType::U8 && rank >= 2 && picked == 0 && blocked == rank - 1;
        ensure!(is_by_rows, Invalid, "{} must be u8, gathered on its first axis and in blocks on its last", b[data].ty);
        let mut shape = b.fixed_shape(data).to_vec();
        let (rows, bytes) = (product(&shape[..blocked]), shape[blocked]);
        shape[blocked] = bytes * 8 / args.count("bits")?;
        let data = b.reshape(data, &[rows, bytes])?;
        let packed = Rows::new(args, rows, shape[blocked])?.pack(b, data, scales, zeros)?;
        if rank == 2 {
            return Ok(vec![packed.gather(b, indices, "zeros")?]);
        }
        let all = b.op("ks.Iota", &[], attrs! { count: rows })?;
        let whole = packed.gather(b, all, "zeros")?;
        b.reshape(whole, &shape)?
    };
    Ok(vec![gather_or_zeros(b, whole, indices, picked)?])
}

/// A gather in which an index out of range gives zeros.
fn gather_or_zeros(b: &mut Builder, data: ValueId, indices: ValueId, axis: usize) -> Result<ValueId> {
    let size = b.fixed_shape(data)[axis] as f64;
    let mut after = vec![Size::ZERO; b.rank(data)];
    after[axis] = Size::ONE;
    let padded = b.pad_with_zeros(data, &vec![0; after.len()], &after)?;
    let is_negative = b.with_number("Less", indices, 0.0)?;
    let wrapped = b.with_number("Add", indices, size)?;
    let places = b.op("Where", &[is_negative, wrapped, indices], attrs! {})?;
    // Both `size` and -1 name the zeros.
    let places = b.with_number("Min", places, size)?;
    let places = b.with_number("Max", places, -1.0)?;
    b.op("Gather", &[padded, places], attrs! { axis: axis })
}
