//! The ops of softmax attention. Each becomes `ks.Attention`, unless it shows or changes what lies between the matmuls.

use super::attention_steps::{Attention, ZeroRows, check_fit, matmul_by_head, scaled_products};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("attention", attention), ("flex_attention", flex_attention)];

/// A window this wide hides nothing.
const MAX_WINDOW: i64 = 1 << 30;

/// `[batch, token, heads * width]` as `[batch, token, heads, width]`.
pub(crate) fn split_heads(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    match *b.dims(x) {
        [batch, tokens, all] if all.is_multiple_of(heads) => b.reshape(x, &[batch, tokens, heads.into(), all / heads]),
        _ => bail!(Invalid, "{} is not a batch of tokens of {heads} heads", b[x].ty),
    }
}

fn attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (dtype, is_packed) = (b.dtype(args.input(0)?), b.rank(args.input(0)?) == 3);
    let mut by_head = |position: usize, heads: &str| {
        let x = args.input(position)?;
        if is_packed {
            let x = split_heads(b, x, args.count(heads)?)?;
            return b.move_axis(x, 2, 1);
        }
        let agrees = !args.has(heads) || b.dims(x).get(1) == Some(&Size::from(args.count(heads)?));
        ensure!(agrees, Invalid, "`{heads}` is not that of {}", b[x].ty);
        Ok(x)
    };
    let (q, mut k, mut v) = (by_head(0, "q_num_heads")?, by_head(1, "kv_num_heads")?, by_head(2, "kv_num_heads")?);
    let mut cached = Size::ZERO;
    match (args.optional(4), args.optional(5), args.optional(6)) {
        (None, None, _) => {}
        (Some(past_k), Some(past_v), None) => {
            k = b.op("Concat", &[past_k, k], attrs! { axis: 2 })?;
            v = b.op("Concat", &[past_v, v], attrs! { axis: 2 })?;
            cached = b.dims(past_k)[2];
        }
        _ => bail!(Invalid, "the past keys and values come together, and never with `nonpad_kv_seqlen`"),
    }
    let attention = onnx_attention(b, args, [q, k, v], cached)?;

    let precision = match args.int("softmax_precision").map_or(Ok(dtype), DType::from_onnx)? {
        // Softmax computes on narrow floats in f32 as it is.
        DType::F32 if dtype != DType::F64 => dtype,
        asked => asked,
    };
    let (mut y, shown) = if args.outputs > 3 || precision != dtype {
        let steps = attention.in_steps(b, Some(precision))?;
        let modes = [steps.scores, steps.capped, steps.biased, steps.weights];
        (steps.y, Some(modes[args.int("qk_matmul_output_mode")? as usize]))
    } else {
        (attention.fused(b)?, None)
    };
    if let (true, &[batch, heads, queries, width]) = (is_packed, b.dims(y)) {
        y = b.move_axis(y, 1, 2)?;
        y = b.reshape(y, &[batch, queries, heads * width])?;
    }
    Ok([y, k, v].into_iter().chain(shown).collect())
}

/// What an `Attention` node asks for, where the first `cached` keys came before its queries.
fn onnx_attention(b: &mut Builder, args: &Args, [q, k, v]: [ValueId; 3], cached: Size) -> Result<Attention> {
    let shape @ [batch, _, queries, keys] = check_fit(b, [q, k, v])?;
    let softcap = args.float("softcap")?;
    ensure!(softcap >= 0.0, Invalid, "`softcap` is {softcap}");
    let reach = |name: &str| match args.int(name)? {
        -1 => Ok(None),
        size @ 0.. => Ok(Some(size).filter(|&size| size < (queries + keys).constant().unwrap_or(MAX_WINDOW))),
        size => bail!(Invalid, "`{name}` is {size}"),
    };
    let (behind, ahead) = (reach("left_window_size")?, reach("right_window_size")?);
    let ahead = if args.flag("is_causal")? { Some(0) } else { ahead };

    let mut lengths = None;
    if let Some(given) = args.optional(6) {
        let given = b.reshape(given, &[batch])?;
        lengths = Some(b.cast(given, DType::I32)?);
    }
    let mut positions = None;
    if behind.or(ahead).is_some() {
        // The queries follow the keys that were cached, or end where the cache does.
        let first = if lengths.is_some() { -queries } else { cached };
        let counted = b.counting(first, queries)?;
        let mut own = b.cast(counted, DType::I32)?;
        if let Some(lengths) = lengths {
            let ends = b.reshape(lengths, &[batch, Size::ONE])?;
            own = b.op("Add", &[own, ends], attrs! {})?;
        }
        positions = Some(b.broadcast(own, &[batch, queries])?);
    }
    Ok(Attention {
        factors: [q, k, b.cast(v, b.dtype(q))?],
        mask: args.optional(3).map(|mask| whole_mask(b, args, mask, shape)).transpose()?,
        lengths,
        positions,
        sinks: None,
        scale: scale(b, args, q),
        softcap,
        behind,
        ahead,
        zero_rows: ZeroRows::Blind,
    })
}

/// `mask` as booleans or in the queries' type, with an element for each score.
fn whole_mask(b: &mut Builder, args: &Args, mut mask: ValueId, shape: [Size; 4]) -> Result<ValueId> {
    let is_bool = b.dtype(mask) == DType::Bool;
    if !is_bool {
        mask = b.cast(mask, b.dtype(args.input(0)?))?;
    }
    // A short mask hides the keys past its end. Before opset 24, a mask of one key broadcasts.
    if let [outer @ .., keys] = b.dims(mask)
        && *keys < shape[3]
        && (*keys != 1 || args.opset >= 24)
    {
        let rest = [outer, &[shape[3] - *keys]].concat();
        let rest = b.filled(b.dtype(mask), &rest, if is_bool { 0.0 } else { f64::NEG_INFINITY })?;
        mask = b.op("Concat", &[mask, rest], attrs! { axis: -1 })?;
    }
    b.broadcast(mask, &shape)
}

fn flex_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let factors @ [q, k, v] = [args.input(0)?, args.input(1)?, args.input(2)?];
    check_fit(b, factors)?;
    let (dtype, scale) = (b.dtype(v), scale(b, args, q));
    let usual = if dtype == DType::F64 { dtype } else { DType::F32 };
    let precision = args.int("softmax_precision").map_or(Ok(usual), DType::from_onnx)?;
    if precision == usual && !args.has("score_mod") && !args.has("prob_mod") {
        return Ok(vec![Attention::plain(factors, scale).fused(b)?]);
    }
    let modified = |b: &mut Builder, name: &str, x: ValueId| match args.has(name) {
        false => Ok(x),
        true => match b.inline(args.graph(name)?, &[Some(x)])?[..] {
            [result] if b[result].ty == b[x].ty => Ok(result),
            _ => bail!(Invalid, "`{name}` must give one {}", b[x].ty),
        },
    };
    let scores = scaled_products(b, q, k, scale)?;
    let scores = b.cast(scores, precision)?;
    let scores = modified(b, "score_mod", scores)?;
    let weights = b.op("Softmax", &[scores], attrs! {})?;
    let (weights, v) = (modified(b, "prob_mod", weights)?, b.cast(v, precision)?);
    let y = matmul_by_head(b, weights, v)?;
    Ok(vec![b.cast(y, dtype)?])
}

fn scale(b: &Builder, args: &Args, q: ValueId) -> f64 {
    args.float("scale").unwrap_or_else(|_| (b.dims(q)[3].fixed().max(1) as f64).sqrt().recip())
}
