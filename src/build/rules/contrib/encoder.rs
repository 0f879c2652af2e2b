//! The layers around an encoder's attention.

use super::{attrs_for, plus};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("embed_layer_norm", |b, args| embed_layer_norm(b, args, args.optional(8), |_, _, rows| Ok(rows))),
    ("fast_gelu", fast_gelu),
    ("quantized_embed_layer_norm", quantized_embed_layer_norm),
    ("skip_layer_norm", skip_layer_norm),
];

fn fast_gelu(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let biased = plus(b, args.input(0)?, args.optional(1))?;
    Ok(vec![b.op("Gelu", &[biased], attrs! { approximate: "tanh" })?])
}

/// The result, the mean, the inverse of the deviation, and the sum before the norm.
fn skip_layer_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let biased = plus(b, args.input(0)?, args.optional(4))?;
    let sum = plus(b, biased, args.optional(1))?;
    let attrs = attrs_for(b, "LayerNormalization", args)?;
    let inputs = vec![Some(sum), args.optional(2), args.optional(3)];
    let mut outputs = b.apply("LayerNormalization", inputs, attrs, args.outputs.min(3))?;
    outputs.extend((args.outputs > 3).then_some(sum));
    Ok(outputs)
}

/// Each of inputs 2 to 6 has its scale six places on, and its zero point eleven.
fn quantized_embed_layer_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    embed_layer_norm(b, args, None, |b, position, bytes| {
        b.op("DequantizeLinear", &[bytes, args.input(position + 6)?, args.input(position + 11)?], attrs! {})
    })
}

/// The result, the number of ones in each row of the mask, and the sum before the norm.
///
/// `decode` gives the floats for rows of the input at a position, so that a quantised table stays in bytes.
fn embed_layer_norm(
    b: &mut Builder,
    args: &Args,
    position_ids: Option<ValueId>,
    decode: impl Fn(&mut Builder, usize, ValueId) -> Result<ValueId>,
) -> Result<Vec<ValueId>> {
    let ids = args.input(0)?;
    let &[batch, tokens] = b.dims(ids) else { bail!(Invalid, "{} is not a batch of tokens", b[ids].ty) };
    let look_up = |b: &mut Builder, table: usize, indices: ValueId| {
        let rows = b.op("Gather", &[args.input(table)?, indices], attrs! {})?;
        decode(b, table, rows)
    };
    let words = look_up(b, 2, ids)?;
    let positions = match position_ids {
        Some(given) => look_up(b, 3, given)?,
        None => {
            let first_rows = b.slice(args.input(3)?, 0, 0, tokens, 1)?;
            decode(b, 3, first_rows)?
        }
    };
    let segments = args.optional(1).map(|segment_ids| look_up(b, 4, segment_ids)).transpose()?;
    let sum = plus(b, words, Some(positions))?;
    let sum = plus(b, sum, segments)?;

    let operands = [sum, decode(b, 5, args.input(5)?)?, decode(b, 6, args.input(6)?)?];
    let y = b.op("LayerNormalization", &operands, attrs_for(b, "LayerNormalization", args)?)?;
    let lengths = match args.optional(7) {
        Some(mask) => {
            let is_one = b.with_number("Equal", mask, 1.0)?;
            let ones = b.cast(is_one, DType::I32)?;
            b.op("ReduceSum", &[ones], attrs! { axes: vec![-1i64], keepdims: false })?
        }
        None => b.filled(DType::I32, &[batch], 0.0)?,
    };
    Ok(vec![y, lengths, sum])
}
