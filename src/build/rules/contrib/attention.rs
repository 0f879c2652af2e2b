//! ONNX Runtime's `Attention` and `QAttention`: one product for the queries, keys and values, and then `ks.Attention`.

use super::plus;
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, sizes},
    ir::{Size, ValueId, attrs},
    size::sizes_of,
};

pub(super) const RULES: Rules =
    &[("projected_attention", projected_attention), ("quantized_attention", quantized_attention)];

/// What decides the keys that a query sees, beside the node's attributes.
struct Context {
    mask: Option<ValueId>,
    /// Earlier keys and values, as `[2, batch, head, key, channel]`.
    past: Option<ValueId>,
    /// It is added to the scores.
    bias: Option<ValueId>,
}

fn projected_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let product = b.op("MatMul", &[args.input(0)?, args.input(1)?], attrs! {})?;
    let projected = plus(b, product, args.optional(2))?;
    attend(b, args, projected, Context { mask: args.optional(3), past: args.optional(4), bias: args.optional(5) })
}

fn quantized_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let operands = [0, 1, 3, 4, 6, 7, 2].map(|position| args.optional(position));
    let projected = b.apply("com.microsoft.MatMulIntegerToFloat", operands.into(), attrs! {}, 1)?[0];
    attend(b, args, projected, Context { mask: args.optional(5), past: args.optional(8), bias: None })
}

/// The result, and the keys and values that are now present.
fn attend(b: &mut Builder, args: &Args, projected: ValueId, context: Context) -> Result<Vec<ValueId>> {
    let [q, mut k, mut v] = split_projection(b, args, projected)?;
    let &[batch, heads, queries, depth] = b.dims(q) else { bail!(Internal, "the queries have no four axes") };
    if let Some(past) = context.past {
        ensure!(b.rank(past) == 5 && b.dims(past)[0] == 2, Invalid, "{} is no pair of keys and values", b[past].ty);
        let shape = b.dims(past)[1..].to_vec();
        for (half, new) in [&mut k, &mut v].into_iter().enumerate() {
            let old = b.slice(past, 0, half, 1, 1)?;
            let old = b.reshape(old, &shape)?;
            *new = b.op("Concat", &[old, *new], attrs! { axis: 2 })?;
        }
    }
    let keys = b.dims(k)[2];
    let scores = [batch, heads, queries, keys];

    let mask = added_to_scores(b, args, context.mask, context.bias, scores)?;

    let mut positions = None;
    if args.flag("unidirectional")? {
        let own = b.counting(keys - queries, queries)?;
        let own = b.cast(own, DType::I32)?;
        positions = Some(b.broadcast(own, &[batch, queries])?);
    }
    let attrs = attrs! { scale: stated_scale(args, depth)?, ahead: if positions.is_some() { 0 } else { -1 } };
    let y = b.apply("ks.Attention", vec![Some(q), Some(k), Some(v), mask, None, positions], attrs, 1)?[0];
    let mut outputs = vec![b.reshape(y, &[batch, queries, heads * b.dims(v)[3]])?];
    if args.outputs > 1 {
        let one = [&[Size::ONE], b.dims(k)].concat();
        let halves = [b.reshape(k, &one)?, b.reshape(v, &one)?];
        outputs.push(b.op("Concat", &halves, attrs! { axis: 0 })?);
    }
    Ok(outputs)
}

/// The queries, keys and values that lie side by side in each token's row, as `[batch, head, token, channel]`.
fn split_projection(b: &mut Builder, args: &Args, projected: ValueId) -> Result<[ValueId; 3]> {
    let &[batch, tokens, all] = b.dims(projected) else { bail!(Invalid, "the input is not a batch of tokens") };
    let heads = args.count("num_heads")?;
    let widths = match args.ints("qkv_hidden_sizes") {
        Some(stated) => sizes_of(&sizes(stated)?),
        None => vec![all / 3; 3],
    };
    let fits = widths.len() == 3
        && widths[0] + widths[1] + widths[2] == all
        && widths.iter().all(|width| width.is_multiple_of(heads));
    ensure!(fits, Invalid, "{all} columns are not queries, keys and values of {widths:?} in {heads} heads");
    let mut part = |start: Size, width: Size| {
        let columns = b.slice(projected, 2, start, width, 1)?;
        let by_token = b.reshape(columns, &[batch, tokens, heads.into(), width / heads])?;
        b.move_axis(by_token, 2, 1)
    };
    Ok([part(Size::ZERO, widths[0])?, part(widths[0], widths[1])?, part(widths[0] + widths[1], widths[2])?])
}

/// As ONNX Runtime's ops have it, where 0 stands for the usual one.
pub(crate) fn stated_scale(args: &Args, depth: Size) -> Result<f64> {
    let stated = args.float("scale")?;
    Ok(if stated == 0.0 { (depth.fixed().max(1) as f64).sqrt().recip() } else { stated })
}

/// A padding `mask` and a `bias` as one term. A hidden key is only lowered, so a query that sees none gives ordinary
/// attention.
pub(crate) fn added_to_scores(
    b: &mut Builder,
    args: &Args,
    mask: Option<ValueId>,
    bias: Option<ValueId>,
    scores: [Size; 4],
) -> Result<Option<ValueId>> {
    let mut added = bias;
    if let Some(is_seen) = mask.map(|mask| seen_keys(b, mask, scores)).transpose()?.flatten() {
        let choices = [b.scalar(DType::F32, 0.0)?, b.scalar(DType::F32, args.float("mask_filter_value")?)?];
        let lowering = b.op("Where", &[is_seen, choices[0], choices[1]], attrs! {})?;
        let bias = bias.map(|bias| b.cast(bias, DType::F32)).transpose()?;
        added = Some(plus(b, lowering, bias)?);
    }
    added.map(|added| b.broadcast(added, &scores)).transpose()
}

/// Whether each key is seen, in a shape that broadcasts to `scores`. None if the mask treats all keys alike.
fn seen_keys(b: &mut Builder, mask: ValueId, scores: [Size; 4]) -> Result<Option<ValueId>> {
    let [batch, _, queries, keys] = scores;
    let flags = match *b.dims(mask) {
        [_] => return keys_within_bounds(b, mask, scores).map(Some),
        [rows, columns] if rows == batch && columns == keys => b.reshape(mask, &[batch, Size::ONE, Size::ONE, keys])?,
        [_, columns] if columns == 1 => return Ok(None),
        [_, _, _] if b.dims(mask) == [batch, queries, keys] => b.reshape(mask, &[batch, Size::ONE, queries, keys])?,
        // A square for the longest sequence, in which the queries follow the past.
        [_, heads, rows, columns] if heads == 1 && rows == columns && columns >= keys => {
            let own_rows = b.slice(mask, 2, keys - queries, queries, 1)?;
            b.slice(own_rows, 3, 0, keys, 1)?
        }
        _ => bail!(Invalid, "the mask {} does not fit scores of {scores:?}", b[mask].ty),
    };
    b.with_number("Greater", flags, 0.0).map(Some)
}

/// `bounds` holds the end of each row's keys, and then perhaps the start of each row's.
fn keys_within_bounds(b: &mut Builder, bounds: ValueId, [batch, _, _, keys]: [Size; 4]) -> Result<ValueId> {
    let count = b.numel(bounds);
    ensure!(count == batch || count == batch * 2, Invalid, "the mask {} does not fit a batch of {batch}", b[bounds].ty);
    let key = b.counting(0, keys)?;
    let key = b.cast(key, DType::I32)?;
    let mut compare = |comparison: &str, first: Size| {
        let bound = b.slice(bounds, 0, first, batch, 1)?;
        let bound = b.reshape(bound, &[batch, Size::ONE, Size::ONE, Size::ONE])?;
        b.op(comparison, &[key, bound], attrs! {})
    };
    let is_before_end = compare("Less", Size::ZERO)?;
    if count == batch {
        return Ok(is_before_end);
    }
    let is_after_start = compare("GreaterOrEqual", batch)?;
    b.op("And", &[is_before_end, is_after_start], attrs! {})
}
