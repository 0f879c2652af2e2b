//! ONNX Runtime's `MultiHeadAttention`.

use super::{
    attention::split_heads,
    attention_steps::{Attention, check_fit},
};
use crate::{
    DType, Result,
    build::rules::{
        Args, Builder, Rules,
        contrib::{added_to_scores, stated_scale},
    },
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("multi_head_attention", multi_head_attention)];

fn multi_head_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    for (position, name) in [(8, "past_sequence_length"), (9, "cache_indirection")] {
        ensure!(args.optional(position).is_none(), Unsupported, "the input `{name}` is not implemented");
    }
    let [q, mut k, mut v] = by_head(b, args)?;
    let mut cached = Size::ZERO;
    match (args.optional(6), args.optional(7)) {
        (None, None) => {}
        (Some(past_k), Some(past_v)) => {
            k = b.op("Concat", &[past_k, k], attrs! { axis: 2 })?;
            v = b.op("Concat", &[past_v, v], attrs! { axis: 2 })?;
            cached = b.dims(past_k)[2];
        }
        _ => bail!(Invalid, "the past keys and values come together"),
    }
    let scores @ [batch, heads, queries, _] = check_fit(b, [q, k, v])?;
    let mut attention = Attention::plain([q, k, v], stated_scale(args, b.dims(q)[3])?);
    attention.mask = added_to_scores(b, args, args.optional(4), args.optional(5), scores)?;
    if args.flag("unidirectional")? && queries > 1 {
        let own = b.counting(cached, queries)?;
        let own = b.cast(own, DType::I32)?;
        (attention.positions, attention.ahead) = (Some(b.broadcast(own, &[batch, queries])?), Some(0));
    }
    let y = attention.fused(b)?;
    let y = b.move_axis(y, 1, 2)?;
    Ok(vec![b.reshape(y, &[batch, queries, heads * b.dims(v)[3]])?, k, v])
}

/// The queries, keys and values with their biases, as `[batch, head, token, channel]`.
fn by_head(b: &mut Builder, args: &Args) -> Result<[ValueId; 3]> {
    let (q, heads) = (args.input(0)?, args.count("num_heads")?);
    let given = match (args.optional(1), args.optional(2)) {
        (Some(k), Some(v)) => [q, k, v],
        (Some(pair), None) => [q, unpacked(b, pair, 0, 2)?, unpacked(b, pair, 1, 2)?],
        (None, None) => [unpacked(b, q, 0, 3)?, unpacked(b, q, 1, 3)?, unpacked(b, q, 2, 3)?],
        (None, Some(_)) => bail!(Invalid, "it has values, and no keys"),
    };
    let (mut factors, mut start) = (given, Size::ZERO);
    for (position, x) in factors.iter_mut().enumerate() {
        // Keys and values that have heads were cached, and so have their biases already.
        if position > 0 && b.rank(*x) == 4 {
            continue;
        }
        if let (Some(bias), Some(&width)) = (args.optional(3), b.dims(*x).last()) {
            let own = b.slice(bias, 0, start, width, 1)?;
            (*x, start) = (b.op("Add", &[*x, own], attrs! {})?, start + width);
        }
        let by_token = split_heads(b, *x, heads)?;
        *x = b.move_axis(by_token, 2, 1)?;
    }
    Ok(factors)
}

/// One of the `count` parts of `[batch, token, head, part, channel]`, as `[batch, token, heads * channels]`.
fn unpacked(b: &mut Builder, packed: ValueId, part: usize, count: usize) -> Result<ValueId> {
    match *b.dims(packed) {
        [batch, tokens, heads, parts, channels] if parts == count => {
            let own = b.slice(packed, 3, part, 1, 1)?;
            b.reshape(own, &[batch, tokens, heads * channels])
        }
        _ => bail!(Invalid, "{} is not [batch, token, head, {count}, channel]", b[packed].ty),
    }
}
