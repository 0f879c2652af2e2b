//! Makes `ks.Attention` of what the finder found.

use super::find::{Found, Mask, scaling};
use crate::{
    DType, Result,
    build::Builder,
    ir::{Attr, Operation, Size, ValueId, attrs},
};

/// The result of `last`, which multiplies the weights by the values.
pub(super) fn fuse(b: &mut Builder, Found { scores, masks, is_guarded }: Found, last: &Operation) -> Result<ValueId> {
    let ([Some(q), Some(k)], [_, Some(v)]) = (&scores.matmul.inputs[..], &last.inputs[..]) else {
        bail!(Internal, "a matmul lacks a factor");
    };
    let ((q, q_scale), (k, k_scale)) = (unscaled(b, *q)?, unscaled(b, *k)?);
    let is_transposed = |matmul: &Operation| matmul.attrs["b_transposed"] != Attr::Int(0);
    let k = if is_transposed(&scores.matmul) { k } else { swap_last_axes(b, k)? };
    let v = if is_transposed(last) { swap_last_axes(b, *v)? } else { *v };
    let shape = b.dims(scores.matmul.outputs[0]).to_vec();
    let mask = joint_mask(b, &masks, &shape, b.dtype(v))?;

    let leading = batch_and_heads(b, &shape, [Some(q), mask]);
    let mut with_four_axes = |x: ValueId| b.reshape(x, &[&leading, &b.dims(x)[shape.len() - 2..]].concat());
    let (q, k, v) = (with_four_axes(q)?, with_four_axes(k)?, with_four_axes(v)?);
    let mask = mask.map(with_four_axes).transpose()?;
    let [k, v] = without_repeated_heads(b, [k, v])?;

    let attrs = attrs! {
        scale: scores.scale * q_scale * k_scale,
        softcap: scores.softcap,
        zero_rows: if is_guarded { "all" } else { "none" }
    };
    let y = b.apply("ks.Attention", vec![Some(q), Some(k), Some(v), mask], attrs, 1)?[0];
    b.move_axis(y, 2, 1)
}

/// What `x` is a multiple of, and the factor.
fn unscaled(b: &mut Builder, x: ValueId) -> Result<(ValueId, f64)> {
    let Some((from, factor)) = b.producer(x).and_then(|source| scaling(b, source)) else { return Ok((x, 1.0)) };
    let (view, shape) = (b.access(x).view, b.dims(x).to_vec());
    Ok((b.view(from, &view, &shape)?, factor))
}

fn swap_last_axes(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let rank = b.rank(x);
    b.move_axis(x, rank - 1, rank - 2)
}

/// Booleans that say which keys are seen, or floats to add, in the scores' `shape`.
fn joint_mask(b: &mut Builder, masks: &[Mask], shape: &[Size], dtype: DType) -> Result<Option<ValueId>> {
    match *masks {
        [] => return Ok(None),
        [Mask::Added(mask)] => return b.reshape(mask, shape).map(Some),
        [Mask::Filled { condition, hides, fill: f64::NEG_INFINITY }] => {
            let condition = b.reshape(condition, shape)?;
            return Ok(Some(if hides { b.op("Not", &[condition], attrs! {})? } else { condition }));
        }
        _ => {}
    }
    // In f16, a large term would swallow a small one.
    let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
    let mut sum = b.scalar(wide, 0.0)?;
    for &mask in masks {
        sum = match mask {
            Mask::Added(term) => {
                let term = b.reshape(term, shape)?;
                let term = b.cast(term, wide)?;
                b.op("Add", &[sum, term], attrs! {})?
            }
            // A query whose keys are all filled weighs them alike, and so it does with this added to each.
            Mask::Filled { condition, hides, fill } => {
                let (condition, fill) = (b.reshape(condition, shape)?, b.scalar(wide, fill)?);
                b.op("Where", &if hides { [condition, fill, sum] } else { [condition, sum, fill] }, attrs! {})?
            }
        };
    }
    Ok(Some(sum))
}

/// The scores' leading axes, merged into two. Where it can, it merges so that `operands` need no copy.
fn batch_and_heads(b: &Builder, scores: &[Size], operands: [Option<ValueId>; 2]) -> [Size; 2] {
    let leading = &scores[..scores.len() - 2];
    let split_at = |axis: usize| [leading[..axis].iter().copied().product(), leading[axis..].iter().copied().product()];
    let has_strides = |merged: &[Size; 2]| {
        operands.iter().flatten().all(|&x| {
            let shape = [merged, &b.dims(x)[leading.len()..]].concat();
            b.access(x).view.strides(&shape).is_some()
        })
    };
    let usual = leading.len().saturating_sub(1);
    (0..=usual).rev().map(split_at).find(has_strides).unwrap_or_else(|| split_at(usual))
}

/// The keys and the values with each head once, where an exporter repeats it for the heads that share it.
fn without_repeated_heads(b: &mut Builder, [k, v]: [ValueId; 2]) -> Result<[ValueId; 2]> {
    let Some(heads) = b.dims(k)[1].constant() else { return Ok([k, v]) };
    let repeat = |sharers: i64| {
        [k, v].iter().all(|&x| {
            let shape = [&[b.dims(x)[0], (heads / sharers).into(), sharers.into()], &b.dims(x)[2..]].concat();
            b.access(x).view.strides(&shape).is_some_and(|strides| strides[2].is(0))
        })
    };
    let mut divisors = (2..=heads).rev().filter(|&sharers| heads % sharers == 0);
    let Some(sharers) = divisors.find(|&sharers| repeat(sharers)) else { return Ok([k, v]) };
    let mut first_of_each = |x: ValueId| {
        let (batch, matrix) = (b.dims(x)[0], b.dims(x)[2..].to_vec());
        let grouped = b.reshape(x, &[&[batch, (heads / sharers).into(), sharers.into()], &matrix[..]].concat())?;
        let first = b.slice(grouped, 2, 0, 1, 1)?;
        b.reshape(first, &[&[batch, (heads / sharers).into()], &matrix[..]].concat())
    };
    Ok([first_of_each(k)?, first_of_each(v)?])
}
