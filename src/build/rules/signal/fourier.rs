//! Fourier transforms of any length in O(n log n): Stockham's stages for small factors, and Bluestein's convolution
//! where there is a large one. Signals are `[outer, length, inner, parts]`, with one part if real and two if complex.

use std::f64::consts::{PI, TAU};

use crate::{
    DType, Result, Tensor, TensorType,
    build::rules::{Args, Builder, Rules, around, axis, product},
    ir::{Size, ValueId, attrs},
    tensor::Scalar,
};

pub(super) const RULES: Rules = &[("dft", dft), ("stft", stft)];

/// Factors share a stage up to this product.
const MAX_RADIX: usize = 20;
/// The largest prime that is a stage of its own.
const MAX_PRIME: usize = 256;
const MAX_LENGTH: usize = 1 << 24;

fn length(b: &Builder, given: ValueId) -> Result<usize> {
    let length = b.single(given)?.int();
    ensure!(length > 0, Invalid, "{:?} is {length}, where a positive number is needed", b[given].name);
    Ok(length.min(1 << 40) as usize)
}

fn dft(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, inverse, onesided) = (args.input(0)?, args.flag("inverse")?, args.flag("onesided")?);
    let Some((&parts, shape)) = b.dims(x).split_last().filter(|(parts, _)| parts.is_within(1, 2)) else {
        bail!(Invalid, "the last axis of {} holds neither real nor complex numbers", b[x].ty);
    };
    let mut shape = shape.to_vec();
    let given = match args.optional(2).map(|given| b.ints(given)).transpose()?.as_deref() {
        Some(&[given]) if !args.has("axis") => given,
        Some(_) => bail!(Invalid, "there must be one `axis`"),
        None => args.int("axis").unwrap_or(if args.opset < 20 { 1 } else { -2 }),
    };
    let axis = axis(given, shape.len() + 1)?;
    ensure!(axis < shape.len(), Invalid, "the axis {given} holds the parts of numbers");
    let stored = shape[axis].fixed() as usize;
    let own = if inverse && onesided { 2 * stored.saturating_sub(1) } else { stored };
    let n = args.optional(1).map_or(Ok(own), |given| length(b, given))?;
    let signal = b.reshape(x, &[&around(&shape, axis..axis + 1)[..], &[parts]].concat())?;
    let y = transform(b, signal, n, inverse, onesided)?;
    shape[axis] = b.dims(y)[1];
    Ok(vec![b.reshape(y, &[&shape[..], &b.dims(y)[3..]].concat())?])
}

fn stft(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, step, window) = (args.input(0)?, length(b, args.input(1)?)?, args.optional(2));
    let (batch, size, parts) = match *b.dims(x) {
        [batch, size, parts] if parts.is_within(1, 2) => (batch, size, parts),
        // PyTorch exports real signals so.
        [batch, size] => (batch, size, Size::ONE),
        _ => bail!(Invalid, "{} is not [batch, length, 1 or 2]", b[x].ty),
    };
    let n = match args.optional(3) {
        Some(given) => length(b, given)?,
        None => window.map_or(size, |window| b.numel(window)).fixed() as usize,
    };
    ensure!(size >= n, Invalid, "a frame of {n} is longer than the signal's {size}");
    let count = (size - n) / step + 1;
    let strides = [size * parts, parts * step, parts, Size::ONE];
    let mut frames = b.strided(x, &[batch, count, n.into(), parts], &strides, 0)?;
    if let Some(window) = window {
        ensure!(b.fixed_shape(window) == [n], Invalid, "the window {} does not fit frames of {n}", b[window].ty);
        let window = b.reshape(window, &[n, 1])?;
        let operands = [b.widen(frames)?, b.widen(window)?];
        frames = b.op("Mul", &operands, attrs! {})?;
    }
    let frames = b.reshape(frames, &[batch * count, n.into(), Size::ONE, parts])?;
    let y = transform(b, frames, n, false, args.flag("onesided")?)?;
    let y = b.store_as(y, b.dtype(x))?;
    Ok(vec![b.reshape(y, &[batch, count, b.dims(y)[1], 2.into()])?])
}

/// The transform of length `n` of `signal`, cut or padded to that. A one-sided inverse is real.
fn transform(b: &mut Builder, signal: ValueId, n: usize, inverse: bool, onesided: bool) -> Result<ValueId> {
    ensure!(n > 0, Invalid, "the transform's length is 0");
    ensure!(n <= MAX_LENGTH, Limit, "a transform of length {n} is past the limit of {MAX_LENGTH}");
    let side = if onesided { n / 2 + 1 } else { n };
    let (read, kept, sign) = if inverse { (side, n, 1.0) } else { (n, side, -1.0) };
    let read = read.min(b.dims(signal)[1].fixed() as usize);
    let x = b.slice(signal, 1, 0, read, 1)?;
    let mut x = b.widen(x)?;
    if inverse && onesided {
        // A frequency and its missing mirror image add up to twice its real part.
        let counts = (0..read).map(|k| [if k == 0 || 2 * k == n { 1.0 } else { 2.0 }]);
        let counts = table(b, b.dtype(x), counts)?;
        x = b.op("Mul", &[x, counts], attrs! {})?;
    }
    let mut y = match radices(n) {
        Some(radices) => stockham(b, x, &radices, sign, kept)?,
        None => bluestein(b, x, n, sign, kept)?,
    };
    if inverse {
        y = b.scaled(y, 1.0 / n as f64)?;
    }
    let y = b.store_as(y, b.dtype(signal))?;
    if inverse && onesided { b.slice(y, 3, 0, 1, 1) } else { Ok(y) }
}

/// A constant of shape `[length, 1, PARTS]`.
fn table<const PARTS: usize>(
    b: &mut Builder,
    dtype: DType,
    numbers: impl ExactSizeIterator<Item = [f64; PARTS]>,
) -> Result<ValueId> {
    let ty = TensorType::new(dtype, [numbers.len(), 1, PARTS])?;
    Ok(b.add_constant(Tensor::from_scalars(ty, numbers.flatten().map(Scalar::Float))?))
}

/// Factors whose product is `n`, unless one of its primes is too large.
fn radices(mut n: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    while n > 1 || radices.is_empty() {
        let mut candidates = (2..=MAX_RADIX).rev().chain(MAX_RADIX + 1..=MAX_PRIME);
        radices.push(if n == 1 { 1 } else { candidates.find(|&radix| n.is_multiple_of(radix))? });
        n /= radices.last()?;
    }
    Some(radices)
}

fn stockham(b: &mut Builder, mut x: ValueId, radices: &[usize], sign: f64, kept: usize) -> Result<ValueId> {
    let n = product(radices);
    let turned = |k: usize| (sign * TAU * k as f64 / n as f64).sin_cos();
    let roots = table(b, b.dtype(x), (0..n).map(turned).map(|(sine, cosine)| [cosine, sine]))?;
    let mut span = 1;
    for &radix in radices {
        let kept = if span * radix == n { kept } else { n };
        x = b.op("ks.FourierStage", &[x, roots], attrs! { radix: radix, span: span, kept: kept })?;
        span *= radix;
    }
    Ok(x)
}

/// As `2 j k = j² + k² - (k - j)²`, the transform is a convolution between chirps, which may have any greater length.
fn bluestein(b: &mut Builder, x: ValueId, n: usize, sign: f64, kept: usize) -> Result<ValueId> {
    let (dtype, size) = (b.dtype(x), (2 * n - 1).next_power_of_two());
    let radices = radices(size).unwrap_or_default();
    let chirp = |k: usize, sign: f64| {
        let (sine, cosine) = (sign * PI * ((k as u64).pow(2) % (2 * n as u64)) as f64 / n as f64).sin_cos();
        [cosine, sine]
    };
    let before = table(b, dtype, (0..b.dims(x)[1].fixed() as usize).map(|k| chirp(k, sign)))?;
    let after = table(b, dtype, (0..kept).map(|k| chirp(k, sign)))?;
    let filter = table(b, dtype, (0..size).map(|k| chirp(k.min(size - k), -sign)))?;
    let filter = b.reshape(filter, &[1, size, 1, 2])?;
    let response = stockham(b, filter, &radices, -1.0, size)?;
    let response = b.scaled(response, 1.0 / size as f64)?;

    let x = multiply(b, x, before)?;
    let spectrum = stockham(b, x, &radices, -1.0, size)?;
    let spectrum = multiply(b, spectrum, response)?;
    let y = stockham(b, spectrum, &radices, 1.0, kept)?;
    multiply(b, y, after)
}

/// A real or complex signal times a complex one.
fn multiply(b: &mut Builder, x: ValueId, by: ValueId) -> Result<ValueId> {
    let real = b.slice(x, 3, 0, 1, 1)?;
    let product = b.op("Mul", &[real, by], attrs! {})?;
    if b.dims(x)[3] == 1 {
        return Ok(product);
    }
    let operands = [b.slice(by, b.rank(by) - 1, 1, 2, -1)?, table(b, b.dtype(x), [[-1.0, 1.0]].into_iter())?];
    let operands = [b.slice(x, 3, 1, 1, 1)?, b.op("Mul", &operands, attrs! {})?];
    let turned = b.op("Mul", &operands, attrs! {})?;
    b.op("Add", &[product, turned], attrs! {})
}
