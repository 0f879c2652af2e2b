//! Products, convolutions and pools, with the activations and layouts that were fused into them.

use super::{channels_first, delegate, in_layout, plus};
use crate::{
    Result,
    build::rules::{Args, Builder, Rules},
    ir::{Attr, Attrs, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("channels_last_conv", channels_last_conv),
    ("channels_last_max_pool", channels_last_max_pool),
    ("fused_conv", fused_conv),
    ("fused_gemm", fused_gemm),
    ("fused_matmul", fused_matmul),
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
