//! What `ks.Attention` computes, step by step: two matmuls and a softmax.

use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("unfused_attention", unfused_attention)];

/// The operands and attributes of `ks.Attention`, which its entry explains.
pub(super) struct Attention {
    /// The queries, the keys and the values.
    pub factors: [ValueId; 3],
    pub mask: Option<ValueId>,
    pub lengths: Option<ValueId>,
    pub positions: Option<ValueId>,
    pub sinks: Option<ValueId>,
    pub scale: f64,
    pub softcap: f64,
    pub behind: Option<i64>,
    pub ahead: Option<i64>,
    pub zero_rows: ZeroRows,
}

#[derive(Clone, Copy)]
pub(super) enum ZeroRows {
    None,
    Blind,
    All,
}

/// What each step gives. All have the axes `[batch, head, query, ..]`.
pub(super) struct Steps {
    pub scores: ValueId,
    pub capped: ValueId,
    pub biased: ValueId,
    pub weights: ValueId,
    pub y: ValueId,
}

fn unfused_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let limit = |name: &str| args.int(name).map(|keys| (keys >= 0).then_some(keys));
    let attention = Attention {
        factors: [args.input(0)?, args.input(1)?, args.input(2)?],
        mask: args.optional(3),
        lengths: args.optional(4),
        positions: args.optional(5),
        sinks: args.optional(6),
        scale: args.float("scale")?,
        softcap: args.float("softcap")?,
        behind: limit("behind")?,
        ahead: limit("ahead")?,
        zero_rows: match args.text("zero_rows")? {
            "blind" => ZeroRows::Blind,
            "all" => ZeroRows::All,
            _ => ZeroRows::None,
        },
    };
    let y = attention.in_steps(b, None)?.y;
    Ok(vec![b.move_axis(y, 1, 2)?])
}

impl Attention {
    /// Each query sees every key.
    pub fn plain(factors: [ValueId; 3], scale: f64) -> Attention {
        let (mask, lengths, positions, sinks, softcap, behind, ahead) = Default::default();
        Attention { factors, mask, lengths, positions, sinks, scale, softcap, behind, ahead, zero_rows: ZeroRows::None }
    }

    /// The result, `[batch, head, query, channel]`, from `ks.Attention`.
    pub fn fused(&self, b: &mut Builder) -> Result<ValueId> {
        let inputs =
            [&self.factors.map(Some)[..], &[self.mask, self.lengths, self.positions, None, self.sinks]].concat();
        let zero_rows = match self.zero_rows {
            ZeroRows::None => "none",
            ZeroRows::Blind => "blind",
            ZeroRows::All => "all",
        };
        let attrs = attrs! {
            scale: self.scale,
            softcap: self.softcap,
            behind: self.behind.unwrap_or(-1),
            ahead: self.ahead.unwrap_or(-1),
            zero_rows: zero_rows
        };
        let y = b.apply("ks.Attention", inputs, attrs, 1)?[0];
        b.move_axis(y, 2, 1)
    }

    /// The softmax is in `precision`, or else in the wider of the scores' type and the mask's.
    pub fn in_steps(&self, b: &mut Builder, precision: Option<DType>) -> Result<Steps> {
        let [q, k, v] = self.factors;
        let (shape, dtype) = (check_fit(b, self.factors)?, b.dtype(q));
        let scores = scaled_products(b, q, k, self.scale)?;
        let mut capped = scores;
        if self.softcap > 0.0 {
            let shrunk = b.scaled(scores, self.softcap.recip())?;
            let bent = b.op("Tanh", &[shrunk], attrs! {})?;
            capped = b.scaled(bent, self.softcap)?;
        }
        let bias = self.bias(b, shape)?;
        let mut biased = capped;
        if let Some(bias) = bias {
            let widened = b.cast(capped, b.dtype(bias))?;
            biased = b.op("Add", &[widened, bias], attrs! {})?;
        }
        let logits = b.cast(biased, precision.unwrap_or(b.dtype(biased)))?;
        let weights = self.softmax(b, logits, shape)?;
        let (mut weights, zero) = (b.cast(weights, dtype)?, b.scalar(dtype, 0.0)?);
        if let ZeroRows::All = self.zero_rows {
            let is_nan = b.op("IsNaN", &[weights], attrs! {})?;
            weights = b.op("Where", &[is_nan, zero, weights], attrs! {})?;
        }
        let values = b.cast(v, dtype)?;
        let mut y = matmul_by_head(b, weights, values)?;
        if let Some(is_blind) = self.blind_rows(b, bias)? {
            y = b.op("Where", &[is_blind, zero, y], attrs! {})?;
            weights = b.op("Where", &[is_blind, zero, weights], attrs! {})?;
        }
        Ok(Steps { scores, capped, biased, weights, y })
    }

    /// Each row's sink takes its share, and is then left out.
    fn softmax(&self, b: &mut Builder, logits: ValueId, [batch, heads, queries, keys]: [Size; 4]) -> Result<ValueId> {
        let Some(sinks) = self.sinks else { return b.op("Softmax", &[logits], attrs! {}) };
        let sinks = b.cast(sinks, b.dtype(logits))?;
        let sinks = b.reshape(sinks, &[heads, Size::ONE, Size::ONE])?;
        let sinks = b.broadcast(sinks, &[batch, heads, queries, Size::ONE])?;
        let all = b.op("Concat", &[logits, sinks], attrs! { axis: 3 })?;
        let weights = b.op("Softmax", &[all], attrs! {})?;
        b.slice(weights, 3, 0, keys, 1)
    }

    /// What is added to scores of `shape`: minus infinity for each key that a query does not see.
    fn bias(&self, b: &mut Builder, shape: [Size; 4]) -> Result<Option<ValueId>> {
        let (mut conditions, mut dtype) = (self.conditions_on_keys(b, shape)?, b.dtype(self.factors[0]));
        let mut added = None;
        if let Some(mask) = self.mask {
            let mask = b.broadcast(mask, &shape)?;
            let mask = b.without_repeats(&[mask])?[0];
            if b.dtype(mask) == DType::Bool {
                conditions.push(mask);
            } else {
                dtype = if b.dtype(mask).size() > dtype.size() { b.dtype(mask) } else { dtype };
                added = Some(b.cast(mask, dtype)?);
            }
        }
        let Some((&first, others)) = conditions.split_first() else { return Ok(added) };
        let is_seen = others.iter().try_fold(first, |all, &one| b.op("And", &[all, one], attrs! {}))?;
        let (zero, hidden) = (b.scalar(dtype, 0.0)?, b.scalar(dtype, f64::NEG_INFINITY)?);
        b.op("Where", &[is_seen, added.unwrap_or(zero), hidden], attrs! {}).map(Some)
    }

    /// What the lengths and the window ask of a key that is seen.
    fn conditions_on_keys(&self, b: &mut Builder, [batch, _, queries, keys]: [Size; 4]) -> Result<Vec<ValueId>> {
        let key = b.counting(0, keys)?;
        let key = b.cast(key, DType::I32)?;
        let mut conditions = Vec::new();
        if let Some(lengths) = self.lengths {
            let end = b.reshape(lengths, &[batch, Size::ONE, Size::ONE, Size::ONE])?;
            conditions.push(b.op("Less", &[key, end], attrs! {})?);
        }
        for (comparison, distance) in [("GreaterOrEqual", self.behind.map(|keys| -keys)), ("LessOrEqual", self.ahead)] {
            let Some(distance) = distance else { continue };
            let Some(positions) = self.positions else { bail!(Invalid, "a window needs `positions`") };
            let positions = b.reshape(positions, &[batch, Size::ONE, queries, Size::ONE])?;
            let operands = [b.without_repeats(&[positions])?[0], b.scalar(DType::I32, distance as f64)?];
            let bound = b.op("Add", &operands, attrs! {})?;
            conditions.push(b.op(comparison, &[key, bound], attrs! {})?);
        }
        Ok(conditions)
    }

    /// Which queries see no key, if those are to give zeros and there may be any.
    fn blind_rows(&self, b: &mut Builder, bias: Option<ValueId>) -> Result<Option<ValueId>> {
        let (ZeroRows::Blind, Some(bias)) = (self.zero_rows, bias.filter(|&bias| b.numel(bias) > 0)) else {
            return Ok(None);
        };
        // Without these, a query sees the first key unless it stands before it.
        if self.mask.or(self.lengths).is_none()
            && self.behind.is_none()
            && let Some(positions) = self.positions
            && b.is_known(positions)
            && b.constant(positions)?.is_some_and(|positions| positions.scalars().all(|own| own.int() >= 0))
        {
            return Ok(None);
        }
        let highest = b.op("ReduceMax", &[bias], attrs! { axes: vec![-1i64] })?;
        let hidden = b.scalar(b.dtype(bias), f64::NEG_INFINITY)?;
        let is_blind = b.op("Equal", &[highest, hidden], attrs! {})?;
        let may_be_blind = !b.is_known(is_blind) || b.known(is_blind)?.scalars().any(|one| one.is_true());
        Ok(may_be_blind.then_some(is_blind))
    }
}

/// Checks that the queries, the keys and the values fit, and gives the shape of the scores.
pub(super) fn check_fit(b: &Builder, [q, k, v]: [ValueId; 3]) -> Result<[Size; 4]> {
    if let (&[batch, heads, queries, depth], &[_, key_heads, keys, _], [leading @ .., _]) =
        (b.dims(q), b.dims(k), b.dims(v))
        && key_heads > 0
        && heads.is_multiple_of(key_heads)
        && b.dims(k) == [batch, key_heads, keys, depth]
        && leading == [batch, key_heads, keys]
    {
        return Ok([batch, heads, queries, keys]);
    }
    bail!(Invalid, "the queries {}, keys {} and values {} do not fit", b[q].ty, b[k].ty, b[v].ty)
}

pub(super) fn scaled_products(b: &mut Builder, q: ValueId, k: ValueId, scale: f64) -> Result<ValueId> {
    let k = b.move_axis(k, 3, 2)?;
    let products = matmul_by_head(b, q, k)?;
    b.scaled(products, scale)
}

/// A matmul of `[batch, head, ..]` in which neighbouring heads of `left` share one of `right`.
pub(super) fn matmul_by_head(b: &mut Builder, left: ValueId, right: ValueId) -> Result<ValueId> {
    let (&[batch, heads, rows, depth], &[_, shared, _, columns]) = (b.dims(left), b.dims(right)) else {
        bail!(Invalid, "{} and {} need four axes", b[left].ty, b[right].ty);
    };
    if heads == shared {
        return b.op("MatMul", &[left, right], attrs! {});
    }
    // With one row each, the sharers are the rows of one matrix, and so read `right` once.
    let [matrices, rows_of_each] = if rows.is(1) { [Size::ONE, heads / shared] } else { [heads / shared, rows] };
    let left = b.reshape(left, &[batch, shared, matrices, rows_of_each, depth])?;
    let right = b.reshape(right, &[batch, shared, Size::ONE, depth, columns])?;
    let product = b.op("MatMul", &[left, right], attrs! {})?;
    b.reshape(product, &[batch, heads, rows, columns])
}
