//! Random ops, as arithmetic on standard distributions.

use super::{Args, Builder, Rules, sizes};
use crate::{
    DType, Result, Tensor, TensorType,
    ir::{Attr, Size, ValueId, attrs},
    size::sizes_of,
    tensor::Scalar,
};

pub(super) const RULES: Rules = &[
    ("bernoulli", bernoulli),
    ("dropout", dropout),
    ("multinomial", multinomial),
    ("random_normal", random_normal),
    ("random_uniform", random_uniform),
];

/// Dropout's seed is an integer, and the others' are floats.
fn seed(args: &Args) -> Option<u64> {
    match args.attrs.get("seed")? {
        Attr::Int(seed) => Some(*seed as u64),
        Attr::Float(seed) => Some(seed.to_bits()),
        _ => None,
    }
}

/// The type that the node states, or else that of its input.
fn result_type(b: &Builder, args: &Args) -> Result<DType> {
    if args.has("dtype") { DType::from_onnx(args.int("dtype")?) } else { Ok(b.dtype(args.input(0)?)) }
}

/// `offset + scale * sample`, in the node's shape and in the type that its result is computed in.
fn scaled_draw(b: &mut Builder, args: &Args, distribution: &str, offset: f64, scale: f64) -> Result<ValueId> {
    let dtype = result_type(b, args)?;
    ensure!(dtype.is_float(), Invalid, "its result must be of floats, not {dtype}");
    let shape = match args.ints("shape") {
        Some(shape) => sizes_of(&sizes(shape)?),
        None => b.dims(args.input(0)?).to_vec(),
    };
    let samples = b.draw(distribution, &shape, seed(args))?;
    let samples = b.cast(samples, super::elementwise::computed_as(dtype))?;
    let scaled = b.with_number("Mul", samples, scale)?;
    b.with_number("Add", scaled, offset)
}

fn random_normal(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let y = scaled_draw(b, args, "normal", args.float("mean")?, args.float("scale")?)?;
    Ok(vec![b.cast(y, result_type(b, args)?)?])
}

fn random_uniform(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (low, high, dtype) = (args.float("low")?, args.float("high")?, result_type(b, args)?);
    let mut y = scaled_draw(b, args, "uniform", low, high - low)?;
    if low < high {
        // Rounding must not reach `high`.
        y = b.with_number("Min", y, float_below(dtype, high)?.max(low))?;
    }
    Ok(vec![b.cast(y, dtype)?])
}

/// The greatest number of a float type that is less than `bound`.
fn float_below(dtype: DType, bound: f64) -> Result<f64> {
    let rounded = Tensor::from_scalars(TensorType::new(dtype, [])?, [Scalar::Float(bound)])?;
    let nearest = Scalar::read(dtype, rounded.bytes()).float();
    if nearest < bound {
        return Ok(nearest);
    }
    let mut bytes = [0; 8];
    bytes[..dtype.size()].copy_from_slice(rounded.bytes());
    let (bits, sign) = (u64::from_le_bytes(bytes), 1 << (8 * dtype.size() - 1));
    let below = if nearest > 0.0 { bits - 1 } else { (bits | sign) + 1 };
    Ok(Scalar::read(dtype, &below.to_le_bytes()[..dtype.size()]).float())
}

/// Whether a uniform number is below `chance`, for each element of `shape`.
fn happens(b: &mut Builder, args: &Args, chance: ValueId, shape: &[Size]) -> Result<ValueId> {
    let (samples, chance) = (b.draw("uniform", shape, seed(args))?, b.widen(chance)?);
    let samples = b.cast(samples, b.dtype(chance))?;
    b.op("Less", &[samples, chance], attrs! {})
}

fn bernoulli(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let chances = args.input(0)?;
    let shape = b.dims(chances).to_vec();
    let is_one = happens(b, args, chances, &shape)?;
    Ok(vec![b.cast(is_one, result_type(b, args)?)?])
}

/// With Gumbel noise on the logits, each class is the largest as often as their softmax says.
fn multinomial(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let logits = b.widen(args.input(0)?)?;
    let (batch, classes) = (b.dims(logits)[0], b.dims(logits)[1]);
    let logits = b.reshape(logits, &[batch, Size::ONE, classes])?;
    // Large logits would round the noise away.
    let last_axis = b.list([2])?;
    let largest = b.op("ReduceMax", &[logits, last_axis], attrs! {})?;
    let logits = b.op("Sub", &[logits, largest], attrs! {})?;

    let noise = b.draw("gumbel", &[batch, args.count("sample_size")?.into(), classes], seed(args))?;
    let noise = b.cast(noise, b.dtype(logits))?;
    let noisy = b.op("Add", &[logits, noise], attrs! {})?;
    let chosen = b.op("ArgMax", &[noisy], attrs! { axis: 2, keepdims: 0 })?;
    Ok(vec![b.cast(chosen, result_type(b, args)?)?])
}

fn dropout(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.dims(x).to_vec();
    let Some(ratio) = dropped_ratio(b, args)? else {
        let mask_type = if args.opset < 10 { b.dtype(x) } else { DType::Bool };
        return Ok(vec![x, b.filled(mask_type, &shape, 1.0)?]);
    };
    let wide = b.widen(x)?;
    let (ratio, one) = (b.cast(ratio, b.dtype(wide))?, b.scalar(b.dtype(wide), 1.0)?);
    let kept_ratio = b.op("Sub", &[one, ratio], attrs! {})?;
    let is_kept = happens(b, args, kept_ratio, &shape)?;

    let mask = b.cast(is_kept, b.dtype(wide))?;
    let masked = b.op("Mul", &[wide, mask], attrs! {})?;
    let y = b.op("Div", &[masked, kept_ratio], attrs! {})?;
    Ok(vec![b.store_as(y, b.dtype(x))?, is_kept])
}

/// The share of its input that a Dropout drops, unless that is known to be none.
fn dropped_ratio(b: &mut Builder, args: &Args) -> Result<Option<ValueId>> {
    let Some(is_training) = args.optional(2) else { return Ok(None) };
    if b.is_constant(is_training) && !b.single(is_training)?.is_true() {
        return Ok(None);
    }
    let ratio = match args.optional(1) {
        Some(ratio) => b.without_axes(ratio)?,
        None => b.scalar(DType::F32, args.float("ratio")?)?,
    };
    if b.is_constant(ratio) {
        let known = b.single(ratio)?.float();
        ensure!((0.0..1.0).contains(&known), Invalid, "its ratio is {known}, and must be from 0 to below 1");
        if known == 0.0 {
            return Ok(None);
        }
    }
    let operands = [b.without_axes(is_training)?, ratio, b.scalar(b.dtype(ratio), 0.0)?];
    b.op("Where", &operands, attrs! {}).map(Some)
}
