//! Reductions of integers whose results fit their type, though what they are computed from need not.
//!
//! Each gives the true result, cut toward zero. A tensor has under 2^31 elements, so 64 bits hold any sum of words.

use crate::{
    DType::{F32, I64, U64},
    Result, Tensor,
    build::rules::Builder,
    ir::{Size, ValueId, attrs},
};

const WORD: f64 = (1u64 << 32) as f64;

/// The lower word of 64-bit integers is never negative. The upper one has their sign.
fn upper_word(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let bits = b.scalar(b.dtype(x), 32.0)?;
    b.op("BitShift", &[x, bits], attrs! { direction: "RIGHT" })
}

fn lower_word(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    b.with_number("BitwiseAnd", x, WORD - 1.0)
}

pub(crate) fn mean(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let count: Size = axes.iter().map(|&axis| b.dims(x)[axis]).product();
    if b.dtype(x).size() < 8 {
        let wide = b.cast(x, I64)?;
        let sum = b.reduce(wide, axes, "add")?;
        return b.with_size("Div", sum, count);
    }
    let (upper, lower) = (upper_word(b, x)?, lower_word(b, x)?);
    let (upper, lower) = (b.reduce(upper, axes, "add")?, b.reduce(lower, axes, "add")?);

    // Long division that rounds down: what the upper sum leaves over joins the lower one.
    let left_over = b.with_size("Mod", upper, count)?;
    let upper = b.op("Sub", &[upper, left_over], attrs! {})?;
    let upper_share = b.with_size("Div", upper, count)?;
    let lower = join_words(b, left_over, lower)?;
    let lower_share = b.with_size("Div", lower, count)?;
    let rounded_down = join_words(b, upper_share, lower_share)?;
    let rounded_down = b.cast(rounded_down, b.dtype(x))?;
    let remainder = b.with_size("Mod", lower, count)?;
    cut_toward_zero(b, rounded_down, remainder)
}

/// `upper * 2^32 + lower`, as u64.
fn join_words(b: &mut Builder, upper: ValueId, lower: ValueId) -> Result<ValueId> {
    let upper = b.cast(upper, U64)?;
    let terms = [b.with_number("Mul", upper, WORD)?, b.cast(lower, U64)?];
    b.op("Add", &terms, attrs! {})
}

/// A number that was `rounded_down` by `lost`, cut toward zero instead.
fn cut_toward_zero(b: &mut Builder, rounded_down: ValueId, lost: ValueId) -> Result<ValueId> {
    let conditions = [b.with_number("Less", rounded_down, 0.0)?, b.with_number("Greater", lost, 0.0)?];
    let rises = b.op("And", &conditions, attrs! {})?;
    let rise = b.cast(rises, b.dtype(rounded_down))?;
    b.op("Add", &[rounded_down, rise], attrs! {})
}

/// Each word of the squares is added up on its own.
pub(crate) fn l2(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let words = (2 * b.dtype(x).size()).div_ceil(4);
    let wide = b.cast(x, if b.dtype(x).is_signed() { I64 } else { U64 })?;
    let size = b.op("Abs", &[wide], attrs! {})?;
    let size = b.cast(size, U64)?;
    let mut sums = vec![b.scalar(U64, 0.0)?; 4];
    for (word, sum) in sums.iter_mut().enumerate().take(words) {
        let terms = b.op("ks.WordOfSquare", &[size], attrs! { word: word })?;
        *sum = b.reduce(terms, axes, "add")?;
    }
    b.op("ks.RootOfWords", &sums, attrs! {})
}

/// The whole part of a logarithm is the number of powers of e that the sum reaches.
pub(crate) fn log_sum(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let wide = b.cast(x, if b.dtype(x).is_signed() { I64 } else { U64 })?;
    let sum = b.reduce(wide, axes, "add")?;
    let shape = b.dims(sum).to_vec();
    let sums = b.reshape(sum, &[b.numel(sum), Size::ONE])?;
    let powers = (1..).map(|power| f64::from(power).exp().ceil());
    let end = if b.dtype(x).is_signed() { i64::MAX as f64 } else { u64::MAX as f64 };
    let powers: Vec<u64> = powers.take_while(|&power| power < end).map(|power| power as u64).collect();
    let powers = b.add_constant(Tensor::new([powers.len()], &powers)?);
    let powers = b.cast(powers, b.dtype(sums))?;
    let reached = b.op("GreaterOrEqual", &[sums, powers], attrs! {})?;
    let reached = b.cast(reached, b.dtype(x))?;
    let count = b.reduce(reached, &[1], "add")?;
    b.reshape(count, &shape)
}

/// The greatest element stays an integer. What the others add to it is under 22, and is computed in floats.
pub(crate) fn log_sum_exp(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let wide = b.cast(x, if b.dtype(x).is_signed() { I64 } else { U64 })?;
    let peak = b.reduce(wide, axes, "max")?;
    let gaps = b.op("Sub", &[peak, wide], attrs! {})?;
    let gaps = b.cast(gaps, U64)?;
    let operands = [b.scalar(F32, 0.0)?, b.cast(gaps, F32)?];
    let powers = b.op("ks.ExpOfDifference", &operands, attrs! {})?;
    let sum = b.reduce(powers, axes, "add")?;
    let sum = b.with_number("Max", sum, 1.0)?;
    let rest = b.op("Log", &[sum], attrs! {})?;
    let whole_rest = b.cast(rest, b.dtype(peak))?;
    let rounded_down = b.op("Add", &[peak, whole_rest], attrs! {})?;
    // No logarithm of such a sum is whole but that of 1.
    cut_toward_zero(b, rounded_down, rest)
}
