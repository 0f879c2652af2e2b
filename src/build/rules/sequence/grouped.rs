//! ONNX Runtime's `GroupQueryAttention`: norms, a rotation, a write into the cache, and attention up to its length.

use super::{
    attention::split_heads,
    attention_steps::{Attention, ZeroRows, check_fit},
    cache::Cached,
    rotary::{Rotation, positions_from},
};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, contrib::stated_scale},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("group_query_attention", group_query_attention)];

// The positions of its inputs.
const PAST: [usize; 2] = [3, 4];
const LAST_KEYS: usize = 5;
const TOTAL: usize = 6;
const TABLES: [usize; 2] = [7, 8];
const POSITIONS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;
const CACHE_SCALES: [usize; 2] = [12, 13];
const GAINS: [usize; 2] = [14, 15];
const QUERY_COUNTS: usize = 16;

/// What the new tokens follow.
enum Past {
    /// A decoder's caches, which know their own length.
    Kept([Cached; 2]),
    /// The node's own inputs. `lengths` count the new tokens too, and `total` is the greatest of them.
    Given { lengths: ValueId, total: Size },
}

fn group_query_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let is_quantised = CACHE_SCALES.iter().any(|&position| args.optional(position).is_some());
    ensure!(!is_quantised, Unsupported, "a quantised cache is not implemented");
    ensure!(args.optional(QUERY_COUNTS).is_none(), Unsupported, "the input `query_seqlens` is not implemented");
    let [mut q, mut k, v] = by_head(b, args)?;
    let &[batch, tokens, heads, depth] = b.dims(q) else { bail!(Internal, "the queries have no four axes") };
    let past = Past::of(b, args, batch)?;
    let firsts = past.firsts(b, tokens)?;
    let own = positions_from(b, firsts, tokens)?;

    ensure!(args.optional(GAINS[0]).is_some() == args.optional(GAINS[1]).is_some(), Invalid, "it norms only Q or K");
    for (x, gain, name) in [(&mut q, GAINS[0], "q_norm_epsilon"), (&mut k, GAINS[1], "k_norm_epsilon")] {
        if let Some(gain) = args.optional(gain) {
            let (gain, epsilon) = (b.cast(gain, b.dtype(*x))?, args.float(name).or(args.float("qk_norm_epsilon"))?);
            *x = b.op("RMSNormalization", &[*x, gain], attrs! { epsilon: epsilon })?;
        }
    }
    if args.flag("do_rotary")? {
        let (tables, positions) = ([args.input(TABLES[0])?, args.input(TABLES[1])?], past.turns(b, args, own)?);
        let rotation = Rotation::at(b, tables, positions, args.flag("rotary_interleaved")?)?;
        (q, k) = (rotation.turn(b, q, 2)?, rotation.turn(b, k, 2)?);
    }
    let (q, new) = (b.move_axis(q, 2, 1)?, [b.move_axis(k, 2, 1)?, b.move_axis(v, 2, 1)?]);

    let [keys, values] = [past.append(b, args, 0, new[0], firsts)?, past.append(b, args, 1, new[1], firsts)?];
    let factors = [q, keys.cache, values.cache];
    let scores = check_fit(b, factors)?;
    let mask = args.optional(BIAS).map(|bias| past.mask(b, bias, keys, scores)).transpose()?;
    let sinks = match args.optional(SINKS) {
        None if args.int("smooth_softmax")? == 1 => Some(b.filled(DType::F32, &[heads], 0.0)?),
        sinks => sinks,
    };
    let (window, is_causal) = (args.int("local_window_size")?, args.flag("causal")?);
    ensure!(window == -1 || window > 0 && is_causal, Invalid, "`local_window_size` cannot be {window} here");
    // The window counts the query's own key. A single query stands last, and so has no key ahead.
    let (behind, ahead) =
        ((1..1 << 30).contains(&window).then(|| window - 1), (is_causal && !tokens.is(1)).then_some(0));
    let attention = Attention {
        mask,
        lengths: Some(keys.ends),
        positions: behind.or(ahead).map(|_| own),
        sinks,
        softcap: args.float("softcap")?,
        behind,
        ahead,
        zero_rows: ZeroRows::Blind,
        ..Attention::plain(factors, stated_scale(args, depth)?)
    };
    let y = attention.fused(b)?;
    let y = b.move_axis(y, 1, 2)?;
    let mut outputs = vec![b.reshape(y, &[batch, tokens, heads * depth])?];
    for present in [keys, values] {
        let is_kept = matches!(past, Past::Kept(_));
        outputs.push(if is_kept { present.latest(b, scores[3], b.dtype(q))? } else { present.cache });
    }
    Ok(outputs)
}

/// The queries, keys and values, as `[batch, token, head, channel]`.
fn by_head(b: &mut Builder, args: &Args) -> Result<[ValueId; 3]> {
    let (q, heads, key_heads) = (args.input(0)?, args.count("num_heads")?, args.count("kv_num_heads")?);
    match (args.optional(1), args.optional(2)) {
        (Some(k), Some(v)) => {
            let [q, k, v] = [split_heads(b, q, heads)?, split_heads(b, k, key_heads)?, split_heads(b, v, key_heads)?];
            ensure!(b.dims(k)[1] == b.dims(q)[1], Unsupported, "the keys are not as many as the queries");
            ensure!(b.dims(v) == b.dims(k), Invalid, "the values {} do not fit the keys {}", b[v].ty, b[k].ty);
            Ok([q, k, v])
        }
        (None, None) => {
            let all = split_heads(b, q, heads + 2 * key_heads)?;
            let (q, k) = (b.slice(all, 2, 0, heads, 1)?, b.slice(all, 2, heads, key_heads, 1)?);
            Ok([q, k, b.slice(all, 2, heads + key_heads, key_heads, 1)?])
        }
        _ => bail!(Invalid, "the keys and the values come together"),
    }
}

impl Past {
    fn of(b: &mut Builder, args: &Args, batch: Size) -> Result<Past> {
        if let [Some(keys), Some(values)] = PAST.map(|position| Cached::behind(b, args.optional(position)?)) {
            return Ok(Past::Kept([keys, values]));
        }
        let has_past = PAST.map(|position| args.optional(position).is_some());
        ensure!(has_past[0] == has_past[1], Invalid, "the past keys and values come together");
        ensure!(
            !has_past[0] || !args.flag("sliding_window_cache")?,
            Unsupported,
            "only a `Decoder` runs `sliding_window_cache`; or build the model with windowed_kv_cache=false"
        );
        let [total] = b.sizes(args.input(TOTAL)?)?[..] else { bail!(Invalid, "the total length is not one number") };
        let last_keys = b.reshape(args.input(LAST_KEYS)?, &[batch])?;
        Ok(Past::Given { lengths: b.with_number("Add", last_keys, 1.0)?, total })
    }

    /// The place of each sequence's first new token. A first prompt is padded on the right, and starts at 0.
    fn firsts(&self, b: &mut Builder, tokens: Size) -> Result<ValueId> {
        match *self {
            Past::Kept([keys, _]) => Ok(keys.ends),
            Past::Given { lengths, total } => {
                ensure!(total >= tokens, Invalid, "the total length, {total}, is below the {tokens} new tokens");
                let count = b.size_scalar(tokens)?;
                let count = b.cast(count, DType::I32)?;
                let firsts = b.op("Sub", &[lengths, count], attrs! {})?;
                b.with_number("Max", firsts, 0.0)
            }
        }
    }

    /// The position by which each token turns, given its `own` place. Of a first prompt's, only the first counts.
    fn turns(&self, b: &mut Builder, args: &Args, own: ValueId) -> Result<ValueId> {
        let (Some(positions), tokens) = (args.optional(POSITIONS), b.dims(own)[1]) else { return Ok(own) };
        if !matches!(*self, Past::Given { total, .. } if total == tokens) {
            return Ok(positions);
        }
        let listed = b.reshape(positions, &[b.numel(positions)])?;
        let first = b.slice(listed, 0, 0, 1, 1)?;
        positions_from(b, first, tokens)
    }

    /// The keys, for `which` of 0, or else the values, with `rows` written from `firsts` on.
    fn append(&self, b: &mut Builder, args: &Args, which: usize, rows: ValueId, firsts: ValueId) -> Result<Cached> {
        let (lengths, total) = match *self {
            Past::Kept(caches) => return caches[which].append(b, rows),
            Past::Given { lengths, total } => (lengths, total),
        };
        let mut shape = b.dims(rows).to_vec();
        shape[2] = total;
        let cache = match args.optional(PAST[which]) {
            Some(past) if b.dtype(past) != b.dtype(rows) || b.rank(past) != 4 => {
                bail!(Invalid, "the past {} does not fit new rows of {}", b[past].ty, b[rows].ty)
            }
            Some(past) if b.dims(past)[2] >= total => past,
            Some(past) if b.numel(past) > 0 => grown(b, past, total, firsts)?,
            _ => b.filled(b.dtype(rows), &shape, 0.0)?,
        };
        Ok(Cached { cache: b.op("ks.WriteRows", &[cache, rows, lengths], attrs! { place: "end" })?, ends: lengths })
    }

    /// `bias`, which has a column for each key in use, as a mask for scores of `shape`.
    fn mask(&self, b: &mut Builder, bias: ValueId, keys: Cached, shape: [Size; 4]) -> Result<ValueId> {
        let &[_, _, _, columns] = b.dims(bias) else { bail!(Invalid, "the bias {} needs four axes", b[bias].ty) };
        if let Past::Kept(_) = self {
            let mask = b.broadcast(bias, &shape)?;
            return keys.unpad(b, mask);
        }
        ensure!(columns <= shape[3], Invalid, "the bias {} has more than {} keys", b[bias].ty, shape[3]);
        let padded = b.pad_with_zeros(bias, &[0; 4], &[Size::ZERO, Size::ZERO, Size::ZERO, shape[3] - columns])?;
        b.broadcast(padded, &shape)
    }
}

/// `past` with `total` rows, which are zeros from `firsts` on.
fn grown(b: &mut Builder, past: ValueId, total: Size, firsts: ValueId) -> Result<ValueId> {
    let (batch, had) = (b.dims(past)[0], b.dims(past)[2]);
    let padded = b.pad_with_zeros(past, &[0; 4], &[Size::ZERO, Size::ZERO, total - had, Size::ZERO])?;
    let numbers = b.counting(0, total)?;
    let numbers = b.cast(numbers, DType::I32)?;
    let bounds =
        [b.reshape(numbers, &[total, Size::ONE])?, b.reshape(firsts, &[batch, Size::ONE, Size::ONE, Size::ONE])?];
    let (is_kept, zero) = (b.op("Less", &bounds, attrs! {})?, b.scalar(b.dtype(past), 0.0)?);
    b.op("Where", &[is_kept, padded, zero], attrs! {})
}
