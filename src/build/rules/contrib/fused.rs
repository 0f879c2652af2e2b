//! Products, convolutions, pools and norms, with the activations and layouts that were fused into them.

use super::{channels_first, delegate, in_layout, plus};
use crate::{
    Result,
    build::rules::{Args, Builder, Rules},
    ir::{Attr, Attrs, Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("channels_last_conv", channels_last_conv),
    ("channels_last_max_pool", channels_last_max_pool),
    ("fused_conv", fused_conv),
    ("fused_gemm", fused_gemm),
    ("fused_group_norm", |b, args| Ok(vec![group_norm(b, args, args.input(0)?)?])),
    ("fused_matmul", fused_matmul),
    ("skip_group_norm", skip_group_norm),
];

fn fused_matmul(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut factor = |position: usize, batch_flag: &str, flag: &str| {
        let mut x = args.input(position)?;
        // A vector is left as it is.
        let last = b.rank(x).saturating_sub(1);
        if last > 0 && args.flag(batch_flag)? {
            x = b.move_axis(x, 0, last - 1)?;
        }
        if last > 0 && args.flag(flag)? { b.move_axis(x, last, last - 1) } else { Ok(x) }
    };
    let factors = [factor(0, "transBatchA", "transA")?, factor(1, "transBatchB", "transB")?];
    let product = b.op("MatMul", &factors, attrs! {})?;
    Ok(vec![b.scaled(product, args.float("alpha")?)?])
}

fn fused_gemm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let product = delegate(b, "Gemm", args, args.inputs.clone())?;
    let Ok(activation) = args.text("activation") else { return Ok(vec![product]) };
    let own = |(name, value): (&String, &Attr)| Some((name.strip_prefix("activation_")?.to_owned(), value.clone()));
    Ok(vec![b.op(activation, &[product], args.attrs.iter().filter_map(own).collect())?])
}

fn fused_conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let filtered = delegate(b, "Conv", args, args.inputs.iter().copied().take(3).collect())?;
    let sum = plus(b, filtered, args.optional(3))?;
    let Ok(activation) = args.text("activation") else { return Ok(vec![sum]) };
    let names: &[&str] = match activation {
        "Clip" => &["min", "max"],
        "HardSigmoid" => &["alpha", "beta"],
        "LeakyRelu" => &["alpha"],
        _ => &[],
    };
    let values = if let Some(Attr::Floats(values)) = args.attrs.get("activation_params") { &values[..] } else { &[] };
    ensure!(values.len() >= names.len(), Invalid, "`activation_params` must give {activation} its {names:?}");
    let attrs: Attrs = names.iter().zip(values).map(|(&name, &value)| (name.to_owned(), value.into())).collect();
    Ok(vec![b.op(activation, &[sum], attrs)?])
}

fn channels_last_conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let filters = channels_first(b, args.input(1)?)?;
    let convolve = |b: &mut Builder, x| delegate(b, "Conv", args, vec![Some(x), Some(filters), args.optional(2)]);
    Ok(vec![in_layout(b, args.input(0)?, true, convolve)?])
}

fn channels_last_max_pool(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    Ok(vec![in_layout(b, args.input(0)?, true, |b, x| delegate(b, "MaxPool", args, vec![Some(x)]))?])
}

/// The scale and the bias may be f32 where `x` is f16.
fn group_norm(b: &mut Builder, args: &Args, x: ValueId) -> Result<ValueId> {
    let attrs = attrs! { num_groups: args.int("groups")?, epsilon: args.float("epsilon")? };
    let wide = b.widen(x)?;
    let (gamma, beta) = (b.cast(args.input(1)?, b.dtype(wide))?, b.cast(args.input(2)?, b.dtype(wide))?);
    let normalize = |b: &mut Builder, x| b.op("GroupNormalization", &[x, gamma, beta], attrs);
    let mut y = in_layout(b, wide, args.flag("channels_last")?, normalize)?;
    if args.flag("activation")? {
        y = b.op("Swish", &[y], attrs! {})?;
    }
    b.store_as(y, b.dtype(x))
}

/// The result, and the sum before the norm.
fn skip_group_norm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut skip = args.input(3)?;
    if let &[batch, channels] = b.dims(skip) {
        skip = b.reshape(skip, &[batch, Size::ONE, Size::ONE, channels])?;
    }
    let biased = plus(b, args.input(0)?, args.optional(4))?;
    let sum = plus(b, biased, Some(skip))?;
    Ok(vec![group_norm(b, args, sum)?, sum])
}
