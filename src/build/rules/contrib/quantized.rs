//! The QLinear ops that have no product: each dequantises its operands, applies one of ONNX's ops, and quantises.

use super::{attrs_for, delegate, in_layout};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("quantized_add", |b, args| binary(b, args, "Add")),
    ("quantized_average_pool", |b, args| unary(b, args, "AveragePool")),
    ("quantized_concat", concat),
    ("quantized_global_average_pool", |b, args| unary(b, args, "GlobalAveragePool")),
    ("quantized_leaky_relu", |b, args| unary(b, args, "LeakyRelu")),
    ("quantized_mean", |b, args| unary(b, args, "ReduceMean")),
    ("quantized_mul", |b, args| binary(b, args, "Mul")),
    ("quantized_sigmoid", |b, args| unary(b, args, "Sigmoid")),
    ("quantized_softmax", softmax),
    ("quantized_where", select),
];

/// The floats that the input at `position` stands for. Its scale and any zero point follow it.
fn dequantized(b: &mut Builder, args: &Args, position: usize) -> Result<ValueId> {
    let inputs = vec![Some(args.input(position)?), Some(args.input(position + 1)?), args.optional(position + 2)];
    Ok(b.apply("DequantizeLinear", inputs, attrs! {}, 1)?[0])
}

/// `y` as `dtype`, in the scale at `position` and any zero point that follows it.
fn quantized(b: &mut Builder, args: &Args, y: ValueId, position: usize, dtype: DType) -> Result<Vec<ValueId>> {
    let inputs = vec![Some(y), Some(args.input(position)?), args.optional(position + 1)];
    b.apply("QuantizeLinear", inputs, attrs! { output_dtype: dtype }, 1)
}

fn unary(b: &mut Builder, args: &Args, op: &str) -> Result<Vec<ValueId>> {
    let x = dequantized(b, args, 0)?;
    let has_channels_last = args.has("channels_last") && args.flag("channels_last")?;
    let y = in_layout(b, x, has_channels_last, |b, x| delegate(b, op, args, vec![Some(x)]))?;
    quantized(b, args, y, 3, b.dtype(args.input(0)?))
}

/// The node states the opset that gives its `axis` a meaning.
fn softmax(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = dequantized(b, args, 0)?;
    let call = Args::new(&b.find_op("Softmax")?, vec![Some(x)], attrs_for(b, "Softmax", args)?, 1);
    let y = b.call(Args { opset: args.int("opset")?, ..call })?[0];
    quantized(b, args, y, 3, b.dtype(args.input(0)?))
}

fn binary(b: &mut Builder, args: &Args, op: &str) -> Result<Vec<ValueId>> {
    let operands = [dequantized(b, args, 0)?, dequantized(b, args, 3)?];
    let y = b.op(op, &operands, attrs! {})?;
    quantized(b, args, y, 6, b.dtype(args.input(0)?))
}

fn select(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let operands = [args.input(0)?, dequantized(b, args, 1)?, dequantized(b, args, 4)?];
    let y = b.op("Where", &operands, attrs! {})?;
    quantized(b, args, y, 7, b.dtype(args.input(1)?))
}

/// Each part is brought to the result's scale first, so that only bytes are moved.
fn concat(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let dtype = b.dtype(args.input(1)?);
    let mut parts = Vec::new();
    for position in (2..args.inputs.len()).step_by(3) {
        let part = dequantized(b, args, position)?;
        parts.push(Some(quantized(b, args, part, 0, dtype)?[0]));
    }
    Ok(vec![delegate(b, "Concat", args, parts)?])
}
