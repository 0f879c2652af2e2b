//! Linear quantisation. It is elementwise, once the scale and the zero point broadcast to the tensor.

use super::weights::{Dequantized, Linear};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, axis, sizes},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules =
    &[("dequantize", dequantize), ("dynamic_quantize", dynamic_quantize), ("quantize", quantize)];

/// A scale or a zero point, for the whole tensor, along its axis or by blocks, in a shape that broadcasts to it.
fn spread(b: &mut Builder, args: &Args, parameter: ValueId) -> Result<ValueId> {
    let (x, block) = (args.input(0)?, sizes(&[args.int("block_size")?])?[0]);
    if b.numel(parameter) == 1 {
        return b.without_axes(parameter);
    }
    let mut shape = b.dims(x).to_vec();
    let axis = axis(args.int("axis")?, shape.len())?;
    let length = shape[axis];
    if block == 0 {
        ensure!(b.dims(parameter) == [length], Invalid, "{} does not fit axis {axis} of {}", b[parameter].ty, b[x].ty);
        return b.reshape(parameter, &[vec![length], vec![Size::ONE; shape.len() - axis - 1]].concat());
    }
    let (block, blocks) = (length.min(block), length.div_ceil(block));
    shape[axis] = blocks;
    ensure!(b.dims(parameter) == shape, Invalid, "{} does not fit blocks of {block} in {}", b[parameter].ty, b[x].ty);
    let with = |sizes: &[Size]| [&shape[..axis], sizes, &shape[axis + 1..]].concat();
    let each = b.reshape(parameter, &with(&[blocks, Size::ONE]))?;
    let repeated = b.broadcast(each, &with(&[blocks, block]))?;
    let repeated = b.reshape(repeated, &with(&[blocks * block]))?;
    b.slice(repeated, axis, 0, length, 1)
}

/// The type that an attribute names, unless it is 0.
fn stated_type(args: &Args, name: &str) -> Result<Option<DType>> {
    Some(args.int(name)?).filter(|&code| code != 0).map(DType::from_onnx).transpose()
}

fn quantize(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (scale, stated) = (spread(b, args, args.input(1)?)?, stated_type(args, "output_dtype")?);
    let zero = match args.optional(2) {
        Some(zero) => spread(b, args, zero)?,
        None => b.scalar(stated.unwrap_or(DType::U8), 0.0)?,
    };
    ensure!(stated.is_none_or(|stated| stated == b.dtype(zero)), Invalid, "`output_dtype` is not the zero point's");
    let precision = stated_type(args, "precision")?.unwrap_or(b.dtype(scale));
    let precision = if precision.is_float() { precision } else { DType::F32 };
    let mut operand = |x: ValueId| b.cast(x, precision).and_then(|x| b.widen(x));
    let operands = [operand(args.input(0)?)?, operand(scale)?];
    let quotient = b.op("Div", &operands, attrs! {})?;
    let quotient = b.cast(quotient, precision)?;
    Ok(vec![b.op("ks.Saturate", &[quotient, zero], attrs! {})?])
}

fn dequantize(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    check_narrow(b, args.input(0)?)?;
    let scale = spread(b, args, args.input(1)?)?;
    let dtype = stated_type(args, "output_dtype")?.unwrap_or(b.dtype(scale));
    ensure!(dtype.is_float(), Invalid, "`output_dtype` is {dtype}, which is not a float");
    let mut x = b.cast(args.input(0)?, DType::F32)?;
    if let Some(zero) = args.optional(2) {
        let zero = spread(b, args, zero).and_then(|zero| b.cast(zero, DType::F32))?;
        x = b.op("Sub", &[x, zero], attrs! {})?;
    }
    let scale = b.widen(scale)?;
    let y = b.op("Mul", &[x, scale], attrs! {})?;
    let y = b.store_as(y, dtype)?;
    if let Some(linear) = as_matrix(b, args)? {
        b.note_dequantized(y, Dequantized::Linear(linear));
    }
    Ok(vec![y])
}

/// Floats are codes only where they stand for one of ONNX's narrower types.
pub(super) fn check_narrow(b: &Builder, x: ValueId) -> Result<()> {
    ensure!(!b.dtype(x).is_float() || b.is_widened(x), Invalid, "{} is not a quantised type", b[x].ty);
    Ok(())
}

/// The operands of a dequantisation of weights, if they are a matrix. Their shapes have been checked.
fn as_matrix(b: &mut Builder, args: &Args) -> Result<Option<Linear>> {
    let (x, scale, zero) = (args.input(0)?, args.input(1)?, args.optional(2));
    let is_weight = b.is_known(x) || b.is_widened(x) && !b.is_symbolic(x);
    if !is_weight || b.rank(x) != 2 || zero.is_some_and(|zero| b.numel(zero) != b.numel(scale)) {
        return Ok(None);
    }
    let (mut block, mut blocks) = ([0, 1].map(|axis| b.fixed_shape(x)[axis]), [1, 1]);
    if b.fixed_len(scale) != 1 {
        let (axis, size) = (axis(args.int("axis")?, 2)?, args.int("block_size")? as usize);
        if size > 0 {
            return in_blocks(b, x, scale, zero, axis, size).map(Some);
        }
        (blocks[axis], block[axis]) = (block[axis], 1);
    }
    let zero = zero.map(|zero| b.reshape(zero, &blocks)).transpose()?;
    Ok(Some(Linear { x, scale: b.reshape(scale, &blocks)?, zero, block }))
}

/// The matrix `x`, in blocks of `size` along `axis`.
pub(super) fn in_blocks(
    b: &mut Builder,
    x: ValueId,
    scale: ValueId,
    zero: Option<ValueId>,
    axis: usize,
    size: usize,
) -> Result<Linear> {
    let mut block = [1, 1];
    block[axis] = size;
    let blocks = [0, 1].map(|axis| b.fixed_shape(x)[axis].div_ceil(block[axis]));
    let zero = zero.map(|zero| b.broadcast(zero, &blocks)).transpose()?;
    Ok(Linear { x, scale: b.broadcast(scale, &blocks)?, zero, block })
}

fn dynamic_quantize(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let mut end = |reduction: &str, bound: &str| {
        b.op(reduction, &[x], attrs! { keepdims: false }).and_then(|end| b.with_number(bound, end, 0.0))
    };
    let (low, high) = (end("ReduceMin", "Min")?, end("ReduceMax", "Max")?);
    let scale = b.op("ks.ByteScale", &[low, high], attrs! {})?;
    let depth = b.op("Neg", &[low], attrs! {})?;
    let zero = b.op("QuantizeLinear", &[depth, scale], attrs! {})?;
    Ok(vec![b.op("QuantizeLinear", &[x, scale, zero], attrs! {})?, scale, zero])
}
