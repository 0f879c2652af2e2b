//! ONNX Runtime's products of bytes: ONNX's integer product, scaled in its epilogue.

use super::{attrs_for, delegate, in_layout, plus};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("matmul_to_float", matmul_to_float),
    ("quantized_conv_in_any_layout", conv),
    ("quantized_gemm", gemm),
    ("quantized_lstm", lstm),
];

/// `sums` of products in f32, given the scales of their two factors.
fn rescaled(b: &mut Builder, sums: ValueId, scales: [ValueId; 2]) -> Result<ValueId> {
    let mut operand = |scale: ValueId| {
        let scale = if b.numel(scale).is(1) { b.without_axes(scale)? } else { scale };
        b.widen(scale)
    };
    let scales = [operand(scales[0])?, operand(scales[1])?];
    let operands = [b.cast(sums, DType::F32)?, b.op("Mul", &scales, attrs! {})?];
    b.op("Mul", &operands, attrs! {})
}

fn matmul_to_float(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let operands = [0, 1, 4, 5].map(|position| args.optional(position));
    let sums = b.apply("MatMulInteger", operands.into(), attrs! {}, 1)?[0];
    let product = rescaled(b, sums, [args.input(2)?, args.input(3)?])?;
    let bias = args.optional(6).map(|bias| b.widen(bias)).transpose()?;
    let y = plus(b, product, bias)?;
    Ok(vec![b.store_as(y, b.dtype(args.input(2)?))?])
}

/// The bias is in the scale of the sums, so `alpha` applies to it too. With no scale of its own, the result is f32.
fn gemm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut matrix = |position: usize, flag: &str| {
        b.transpose(args.input(position)?, if args.flag(flag)? { &[1, 0] } else { &[0, 1] })
    };
    let operands = [matrix(0, "transA")?, matrix(3, "transB")?, args.input(2)?, args.input(5)?];
    let sums = b.op("MatMulInteger", &operands, attrs! {})?;
    let sums = plus(b, sums, args.optional(6))?;
    let left_scale = b.scaled(args.input(1)?, args.float("alpha")?)?;
    let y = rescaled(b, sums, [left_scale, args.input(4)?])?;
    match args.optional(7) {
        Some(scale) => b.apply("QuantizeLinear", vec![Some(y), Some(scale), args.optional(8)], attrs! {}, 1),
        None => Ok(vec![y]),
    }
}

fn conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let convolve = |b: &mut Builder, x| delegate(b, "QLinearConv", args, [&[Some(x)], &args.inputs[1..]].concat());
    Ok(vec![in_layout(b, args.input(0)?, args.flag("channels_last")?, convolve)?])
}

/// An LSTM on what the bytes stand for. The input is rounded to bytes, as ONNX Runtime rounds it; the state is not.
fn lstm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let rounded = b.apply("DynamicQuantizeLinear", vec![args.optional(0)], attrs! {}, 3)?;
    let mut inputs = args.inputs[..8].to_vec();
    inputs[0] = Some(b.op("DequantizeLinear", &rounded, attrs! {})?);
    inputs[1] = Some(recurrent_weights(b, [args.input(1)?, args.input(8)?, args.input(9)?])?);
    inputs[2] = Some(recurrent_weights(b, [args.input(2)?, args.input(10)?, args.input(11)?])?);
    b.apply("LSTM", inputs, attrs_for(b, "LSTM", args)?, args.outputs)
}

/// Bytes of `[direction, input, gate and unit]` as LSTM's weights. Scales are by direction, or by column too.
fn recurrent_weights(b: &mut Builder, [bytes, scale, zero]: [ValueId; 3]) -> Result<ValueId> {
    let &[directions, _, columns] = b.dims(bytes) else { bail!(Invalid, "{} needs three axes", b[bytes].ty) };
    let mut by_row = |parameter: ValueId| {
        let rows = if b.rank(parameter) == 2 { columns } else { Size::ONE };
        let parameter = b.reshape(parameter, &[directions, rows, Size::ONE])?;
        b.cast(parameter, DType::F32)
    };
    let (scale, zero) = (by_row(scale)?, by_row(zero)?);
    let codes = b.transpose(bytes, &[0, 2, 1])?;
    let codes = b.cast(codes, DType::F32)?;
    let centred = b.op("Sub", &[codes, zero], attrs! {})?;
    b.op("Mul", &[centred, scale], attrs! {})
}
