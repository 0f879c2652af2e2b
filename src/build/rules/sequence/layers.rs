//! What language models put around attention, or in its place.

use super::attention::split_heads;
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
    size::{IntoSize, sizes_of},
};

pub(super) const RULES: Rules = &[("causal_conv", causal_conv), ("linear_attention", linear_attention)];

fn causal_conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, w, dilation) = (args.input(0)?, args.input(1)?, args.count("dilation")?);
    let (&[batch, channels, length], &[_, 1, taps @ (1..)]) = (b.dims(x), b.fixed_shape(w)) else {
        bail!(Invalid, "{} and {} are not [batch, channel, time] and [channel, 1, tap]", b[x].ty, b[w].ty);
    };
    b.expect_shape(w, &[channels, Size::ONE, taps.into()])?;
    let history = (taps - 1).saturating_mul(dilation);
    let past = b.given_or_zeros(args.optional(3), b.dtype(x), &[batch, channels, history.into()])?;
    let padded = b.op("Concat", &[past, x], attrs! { axis: 2 })?;
    let present = b.slice(padded, 2, length, history, 1)?;
    if b.numel(x) == 0 {
        return Ok(vec![x, present]);
    }
    let operands = Vec::from_iter([padded, w].into_iter().chain(args.optional(2)));
    let dilations = vec![if taps > 1 { dilation } else { 1 }];
    let mut y = b.op("Conv", &operands, attrs! { group: channels.fixed(), dilations: dilations })?;
    if args.text("activation")? != "none" {
        let share = b.op("Sigmoid", &[y], attrs! {})?;
        y = b.op("Mul", &[y, share], attrs! {})?;
    }
    Ok(vec![y, present])
}

fn linear_attention(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (query_heads, key_heads) = (args.count("q_num_heads")?, args.count("kv_num_heads")?);
    let has_value_heads = args.flag("v_num_heads")?;
    let heads = if has_value_heads { args.count("v_num_heads")? } else { key_heads };
    let fits = query_heads.is_multiple_of(key_heads)
        && heads.is_multiple_of(key_heads)
        && (!has_value_heads || query_heads == key_heads);
    ensure!(fits, Invalid, "{query_heads} query, {key_heads} key and {heads} value heads do not fit");
    let rule = args.text("update_rule")?;
    for (position, name, word) in [(4, "decay", "gated"), (5, "beta", "delta")] {
        let verb = if rule.contains(word) { "needs" } else { "takes no" };
        ensure!(args.optional(position).is_some() == rule.contains(word), Invalid, "the rule {rule} {verb} `{name}`");
    }
    let (q, v) = (split_heads(b, args.input(0)?, query_heads)?, split_heads(b, args.input(2)?, heads)?);
    let ([batch, tokens, rows], columns) = ([0, 1, 3].map(|axis| b.dims(q)[axis]), b.dims(v)[3]);
    ensure!(rows > 0 && columns > 0, Invalid, "the heads of {} or {} are empty", b[q].ty, b[v].ty);
    let [heads, key_heads, queries] = [heads, key_heads, query_heads / key_heads].map(Size::from);
    b.expect_shape(args.input(1)?, &[batch, tokens, key_heads * rows])?;
    b.expect_shape(v, &[batch, tokens, heads, columns])?;
    let first = b.given_or_zeros(args.optional(3), b.dtype(q), &[batch, heads, rows, columns])?;

    // `x` with each of `shared` heads repeated to make `heads`, and with `own` elements stretched to `shape`.
    let spread = |b: &mut Builder, x: ValueId, shared: Size, own: &[Size], shape: &[Size]| {
        let x = b.reshape(x, &[&[batch, tokens, shared, Size::ONE], own].concat())?;
        let x = b.broadcast(x, &[&[batch, tokens, shared, heads / shared], shape].concat())?;
        b.reshape(x, &[&[batch, tokens, heads], shape].concat()).map(Some)
    };
    let width_of = |b: &Builder, x: ValueId, widths: [Size; 2]| {
        let width = widths.into_iter().find(|&width| b.dims(x) == [batch, tokens, width]);
        width.ok_or_else(|| error!(Invalid, "{} needs, for each token, one of {widths:?} elements", b[x].ty))
    };
    let mut inputs = vec![
        spread(b, q, key_heads, &[queries, rows], &[queries, rows])?,
        spread(b, args.input(1)?, key_heads, &[rows], &[rows])?,
        Some(v),
        Some(first),
        None,
        None,
    ];
    if let Some(decay) = args.optional(4) {
        let (width, decay) = (width_of(b, decay, [heads, heads * rows])?, b.cast(decay, DType::F32)?);
        let kept = b.op("Exp", &[decay], attrs! {})?;
        inputs[4] = spread(b, kept, heads, &[width / heads], &[rows])?;
    }
    if let Some(beta) = args.optional(5) {
        let width = width_of(b, beta, [heads, Size::ONE])?;
        inputs[5] = spread(b, beta, width, &[], &[])?;
    }
    let shape = [batch, tokens, heads * queries * columns];
    if tokens == 0 {
        let trace = b.filled(b.dtype(first), &[batch, Size::ZERO, heads, rows, columns], 0.0)?;
        return Ok(vec![b.filled(b.dtype(q), &shape, 0.0)?, first, trace]);
    }
    let scale =
        Some(args.float("scale")?).filter(|&scale| scale != 0.0).unwrap_or((rows.fixed() as f64).sqrt().recip());
    let results = b.apply("ks.LinearAttention", inputs, attrs! { scale: scale, traces: args.outputs > 2 }, 3)?;
    Ok(vec![b.reshape(results[0], &shape)?, b.store_as(results[1], b.dtype(first))?, results[2]])
}

impl Builder<'_> {
    pub(crate) fn expect_shape(&self, x: ValueId, shape: &[impl IntoSize]) -> Result<ValueId> {
        let shape = sizes_of(shape);
        ensure!(self.dims(x) == shape, Invalid, "{:?} is {}, where {shape:?} is needed", self[x].name, self[x].ty);
        Ok(x)
    }

    /// A state that starts at zero unless it is given.
    pub(crate) fn given_or_zeros(
        &mut self,
        x: Option<ValueId>,
        dtype: DType,
        shape: &[impl IntoSize],
    ) -> Result<ValueId> {
        match x {
            Some(x) => self.expect_shape(x, shape),
            None => self.filled(dtype, shape, 0.0),
        }
    }
}
