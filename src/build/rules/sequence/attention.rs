//! Softmax attention, written as softmax(scale q kᵀ + bias) v wherever the attributes allow, since that form fuses.

use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[("attention", attention), ("flex_attention", flex_attention)];

/// `[batch, token, heads * width]` as `[batch, token, heads, width]`.
pub(crate) fn split_heads(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    match *b.shape(x) {
        [batch, tokens, all] if all.is_multiple_of(heads) => b.reshape(x, &[batch, tokens, heads, all / heads]),
        _ => bail!(Invalid, "{} is not a batch of tokens of {heads} heads", b[x].ty),
    }
}

fn attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (dtype, is_packed) = (b.dtype(args.input(0)?), b.shape(args.input(0)?).len() == 3);
    let mut by_head = |position: usize, heads: &str| {
        let x = args.input(position)?;
        if is_packed {
            let x = split_heads(b, x, args.count(heads)?)?;
            return b.move_axis(x, 2, 1);
        }
        let agrees = !args.has(heads) || b.shape(x).get(1) == Some(&args.count(heads)?);
        ensure!(agrees, Invalid, "`{heads}` is not that of {}", b[x].ty);
        Ok(x)
    };
    let (q, mut k, mut v) = (by_head(0, "q_num_heads")?, by_head(1, "kv_num_heads")?, by_head(2, "kv_num_heads")?);
    let mut cached = 0;
    match (args.optional(4), args.optional(5), args.optional(6)) {
        (None, None, _) => {}
        (Some(past_k), Some(past_v), None) => {
            k = b.op("Concat", &[past_k, k], attrs! { axis: 2 })?;
            v = b.op("Concat", &[past_v, v], attrs! { axis: 2 })?;
            cached = b.shape(past_k)[2];
        }
        _ => bail!(Invalid, "the past keys and values come together, and never with `nonpad_kv_seqlen`"),
    }

    let scores = scores(b, args, [q, k, v])?;
    let capped = match args.float("softcap")? {
        0.0 => scores,
        cap => {
            ensure!(cap > 0.0, Invalid, "`softcap` is {cap}");
            let shrunk = b.scaled(scores, cap.recip())?;
            let bent = b.op("Tanh", &[shrunk], attrs! {})?;
            b.scaled(bent, cap)?
        }
    };
    let bias = bias(b, args, scores, cached)?;
    let biased = bias.map_or(Ok(capped), |bias| b.op("Add", &[capped, bias], attrs! {}))?;
    let precision = match args.int("softmax_precision").map_or(Ok(dtype), DType::from_onnx)? {
        // Softmax computes on narrow floats in f32 as it is.
        DType::F32 if dtype != DType::F64 => dtype,
        asked => asked,
    };
    let logits = b.cast(biased, precision)?;
    let weights = b.op("Softmax", &[logits], attrs! {})?;
    let (mut weights, values) = (b.cast(weights, dtype)?, b.cast(v, dtype)?);
    let mut y = by_group(b, weights, values)?;

    // A query that sees no key gives zeros. Each sees the first, unless a mask, a length or a window hides it.
    let may_be_blind = args.optional(3).or(args.optional(6)).is_some() || args.int("left_window_size")? >= 0;
    if let Some(bias) = bias.filter(|&bias| may_be_blind && b.len(bias) > 0) {
        let (hidden, zero) = (b.scalar(dtype, f64::NEG_INFINITY)?, b.scalar(dtype, 0.0)?);
        let highest = b.op("ReduceMax", &[bias], attrs! { axes: vec![-1i64] })?;
        let blind = b.op("Equal", &[highest, hidden], attrs! {})?;
        if b.constant(blind)?.is_none_or(|blind| blind.scalars().any(|one| one.is_true())) {
            y = b.op("Where", &[blind, zero, y], attrs! {})?;
            weights = b.op("Where", &[blind, zero, weights], attrs! {})?;
        }
    }
    if let (true, &[batch, heads, queries, width]) = (is_packed, b.shape(y)) {
        y = b.move_axis(y, 1, 2)?;
        y = b.reshape(y, &[batch, queries, heads * width])?;
    }
    Ok(vec![y, k, v, [scores, capped, biased, weights][args.int("qk_matmul_output_mode")? as usize]])
}

fn flex_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let operands @ [_, _, v] = [args.input(0)?, args.input(1)?, args.input(2)?];
    let dtype = b.dtype(v);
    let usual = if dtype == DType::F64 { dtype } else { DType::F32 };
    let precision = match args.int("softmax_precision").map_or(Ok(usual), DType::from_onnx)? {
        asked if asked == usual && !args.has("score_mod") && !args.has("prob_mod") => dtype,
        asked => asked,
    };
    let modified = |b: &mut Builder, name: &str, x: ValueId| match args.has(name) {
        false => Ok(x),
        true => match b.inline(args.graph(name)?, &[Some(x)])?[..] {
            [result] if b[result].ty == b[x].ty => Ok(result),
            _ => bail!(Invalid, "`{name}` must give one {}", b[x].ty),
        },
    };
    let scores = scores(b, args, operands)?;
    let scores = b.cast(scores, precision)?;
    let scores = modified(b, "score_mod", scores)?;
    let weights = b.op("Softmax", &[scores], attrs! {})?;
    let (weights, v) = (modified(b, "prob_mod", weights)?, b.cast(v, precision)?);
    let y = by_group(b, weights, v)?;
    Ok(vec![b.cast(y, dtype)?])
}

/// Checks that queries, keys and values fit, and gives the scaled products, `[batch, head, query, key]`.
fn scores(b: &mut Builder, args: &Args, [q, k, v]: [ValueId; 3]) -> Result<ValueId> {
    let width = match (b.shape(q), b.shape(k), b.shape(v)) {
        (&[batch, heads, _, width], &[own_batch, shared @ (1..), keys, own_width], [leading @ .., _])
            if [own_batch, own_width] == [batch, width]
                && heads.is_multiple_of(shared)
                && leading == [batch, shared, keys] =>
        {
            width
        }
        _ => bail!(Invalid, "the queries {}, keys {} and values {} do not fit", b[q].ty, b[k].ty, b[v].ty),
    };
    let k = b.move_axis(k, 3, 2)?;
    let products = by_group(b, q, k)?;
    b.scaled(products, args.float("scale").unwrap_or((width.max(1) as f64).sqrt().recip()))
}

/// A product of `[batch, head, ..]` in which neighbouring heads of `left` share one of `right`.
fn by_group(b: &mut Builder, left: ValueId, right: ValueId) -> Result<ValueId> {
    let (&[batch, heads, rows, depth], &[_, shared, _, columns]) = (b.shape(left), b.shape(right)) else {
        bail!(Invalid, "{} and {} need four axes", b[left].ty, b[right].ty);
    };
    if heads == shared {
        return b.op("MatMul", &[left, right], attrs! {});
    }
    let left = b.reshape(left, &[batch, shared, heads / shared, rows, depth])?;
    let right = b.reshape(right, &[batch, shared, 1, depth, columns])?;
    let product = b.op("MatMul", &[left, right], attrs! {})?;
    b.reshape(product, &[batch, heads, rows, columns])
}

/// What is added to `scores`: minus infinity for each key that a query may not see.
fn bias(b: &mut Builder, args: &Args, scores: ValueId, cached: usize) -> Result<Option<ValueId>> {
    let (dtype, shape) = (b.dtype(scores), b.shape(scores).to_vec());
    let mut conditions = visible_positions(b, args, &shape, cached)?;
    let mut added = None;
    if let Some(mut mask) = args.optional(3) {
        let is_bool = b.dtype(mask) == DType::Bool;
        mask = if is_bool { mask } else { b.cast(mask, dtype)? };
        // A short mask hides the keys past its end. Before opset 24, a mask of one key broadcasts.
        if let [outer @ .., keys] = b.shape(mask)
            && *keys < shape[3]
            && (*keys != 1 || args.opset >= 24)
        {
            let rest = [outer, &[shape[3] - keys]].concat();
            let rest = b.filled(b.dtype(mask), &rest, if is_bool { 0.0 } else { f64::NEG_INFINITY })?;
            mask = b.op("Concat", &[mask, rest], attrs! { axis: -1 })?;
        }
        b.broadcast(mask, &shape)?;
        mask = if b.shape(mask).is_empty() { b.reshape(mask, &[1])? } else { mask };
        if is_bool { conditions.push(mask) } else { added = Some(mask) }
    }
    let Some((&first, others)) = conditions.split_first() else { return Ok(added) };
    let visible = others.iter().try_fold(first, |all, &one| b.op("And", &[all, one], attrs! {}))?;
    let operands = [visible, added.map_or_else(|| b.scalar(dtype, 0.0), Ok)?, b.scalar(dtype, f64::NEG_INFINITY)?];
    b.op("Where", &operands, attrs! {}).map(Some)
}

/// The conditions that causality, the window and the cache's length put on a query's and a key's positions.
fn visible_positions(b: &mut Builder, args: &Args, shape: &[usize], cached: usize) -> Result<Vec<ValueId>> {
    let (batch, queries, keys) = (shape[0], shape[2], shape[3]);
    let reach = |name: &str| match args.int(name)? {
        -1 => Ok(None),
        size @ 0.. => Ok(Some(size).filter(|&size| size < (queries + keys) as i64)),
        size => bail!(Invalid, "`{name}` is {size}"),
    };
    let (behind, ahead) = (reach("left_window_size")?, reach("right_window_size")?);
    let ahead = if args.flag("is_causal")? { Some(0) } else { ahead };
    let lengths = args.optional(6).map(|lengths| b.reshape(lengths, &[batch, 1, 1, 1])).transpose()?;

    let dtype = lengths.map_or(DType::I32, |lengths| b.dtype(lengths));
    let positions = |b: &mut Builder, first: i64, shape: &[usize]| {
        let [first, end, step] = [first, first + shape[0] as i64, 1].map(|bound| b.scalar(dtype, bound as f64));
        let positions = b.op("Range", &[first?, end?, step?], attrs! {})?;
        b.reshape(positions, shape)
    };
    let key = positions(b, 0, &[keys])?;
    let mut conditions = Vec::from_iter(lengths.map(|end| b.op("Less", &[key, end], attrs! {})).transpose()?);
    for (comparison, distance) in [("GreaterOrEqual", behind.map(|size| -size)), ("LessOrEqual", ahead)] {
        let Some(distance) = distance else { continue };
        // The queries follow the keys that were cached, or end where the cache does.
        let first = if lengths.is_some() { -(queries as i64) } else { cached as i64 };
        let bound = positions(b, first + distance, &[queries, 1])?;
        let bound = lengths.map_or(Ok(bound), |end| b.op("Add", &[bound, end], attrs! {}))?;
        conditions.push(b.op(comparison, &[key, bound], attrs! {})?);
    }
    Ok(conditions)
}
