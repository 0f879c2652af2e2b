//! Finding and picking the elements at which a mask holds.

use crate::{
    DType, Result, Tensor,
    build::rules::{Args, Builder, Rules, axis},
    ir::{ValueId, attrs, row_major},
};

pub(super) const RULES: Rules = &[("compress", compress), ("non_zero", non_zero)];

/// The most elements of a constant that the host searches. Older exporters count with NonZero, on a tensor of ones.
const MAX_SEARCHED: usize = 1 << 24;

/// The row-major places at which `mask` is not zero, if the host can tell.
fn known_places(b: &Builder, mask: ValueId) -> Result<Option<Vec<i64>>> {
    if !b.is_known(mask) || b.fixed_len(mask) > MAX_SEARCHED {
        return Ok(None);
    }
    let mask = b.known(mask)?;
    Ok(Some(mask.scalars().zip(0..).filter(|(value, _)| value.is_true()).map(|(_, place)| place).collect()))
}

/// The coordinates at which `mask` holds, with room for all of it, and how many there are.
fn search(b: &mut Builder, mask: ValueId) -> Result<(ValueId, ValueId)> {
    let outputs = b.apply("ks.NonZero", vec![Some(mask)], attrs! {}, 1)?;
    let [coordinates, count] = outputs[..] else { bail!(Template, "ks.NonZero must give coordinates and a count") };
    Ok((coordinates, count))
}

fn non_zero(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.dims(x).to_vec();
    if let Some(found) = known_places(b, x)? {
        let axes = shape.iter().zip(row_major(&shape));
        let coordinates =
            axes.flat_map(|(&size, stride)| found.iter().map(move |at| at / stride.fixed() % size.fixed()));
        return Ok(vec![b.add_constant(Tensor::new([shape.len(), found.len()], &Vec::from_iter(coordinates))?)]);
    }
    let mask = b.cast(x, DType::Bool)?;
    let mask = if shape.is_empty() { b.reshape(mask, &[1])? } else { mask };
    let (coordinates, count) = search(b, mask)?;
    let coordinates = b.slice(coordinates, 0, 0, shape.len(), 1)?;
    let y = b.cast(coordinates, DType::I64)?;
    b.count(y, 1, count);
    Ok(vec![y])
}

fn compress(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, condition) = (args.input(0)?, args.input(1)?);
    ensure!(b.rank(condition) == 1, Invalid, "the condition {} is not a list", b[condition].ty);
    let x = if args.has("axis") { x } else { b.reshape(x, &[b.numel(x)])? };
    let axis = axis(args.int("axis").unwrap_or(0), b.rank(x))?;
    let size = b.dims(x)[axis];
    if let Some(kept) = known_places(b, condition)? {
        ensure!(kept.iter().all(|&place| size > place), Invalid, "the condition holds past an axis of size {size}");
        let kept = b.list(kept)?;
        return Ok(vec![b.op("Gather", &[x, kept], attrs! { axis: axis })?]);
    }
    if size == 0 {
        return Ok(vec![x]);
    }
    let (coordinates, count) = search(b, condition)?;
    let kept = b.reshape(coordinates, &[b.numel(condition)])?;
    let y = b.op("Gather", &[x, kept], attrs! { axis: axis })?;
    b.count(y, axis, count);
    Ok(vec![y])
}
