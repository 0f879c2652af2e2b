//! NonMaxSuppression: a sort of each class's boxes, the greedy choice among them, and a list of those chosen.

use super::{sorted, where_set};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("non_max_suppression", non_max_suppression)];

fn non_max_suppression(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (boxes, scores) = (args.input(0)?, args.input(1)?);
    let (batch, classes, length) = (b.dims(scores)[0], b.dims(scores)[1], b.dims(scores)[2]);
    let mut setting = |position: usize, dtype: DType, default: f64| match args.optional(position) {
        Some(given) => b.without_axes(given),
        None => b.scalar(dtype, default),
    };
    let (most, overlap) = (setting(2, DType::I64, 0.0)?, setting(3, DType::F32, 0.0)?);
    let floor = setting(4, DType::F32, f64::NEG_INFINITY)?;
    if b.is_constant(overlap) {
        let known = b.single(overlap)?.float();
        ensure!((0.0..=1.0).contains(&known), Invalid, "its `iou_threshold` is {known}, and must be from 0 to 1");
    }
    let most_each = if b.is_constant(most) { b.sizes(most)?[0].max(0).min(length) } else { length };
    let capacity = batch * classes * most_each;
    if capacity == 0 {
        return Ok(vec![b.filled(DType::I64, &[0, 3], 0.0)?]);
    }

    let (scores, places) = sorted(b, scores, true)?;
    let places = b.reshape(places, &[batch, classes, length, Size::ONE])?;
    let candidates = b.op("GatherND", &[boxes, places], attrs! { batch_dims: 1 })?;
    let comparison = if args.optional(4).is_some() { "Greater" } else { "GreaterOrEqual" };
    let eligible = b.op(comparison, &[scores, floor], attrs! {})?;
    let bounded = [most, b.scalar(DType::I64, 0.0)?, b.scalar(DType::I64, i32::MAX.into())?];
    let most = b.op("Clip", &bounded, attrs! {})?;
    let operands = [
        b.reshape(candidates, &[batch * classes, length, 4.into()])?,
        b.reshape(eligible, &[batch * classes, length])?,
        b.cast(most, DType::U32)?,
        overlap,
    ];
    let kept = b.op("ks.Suppress", &operands, attrs! { centred: args.flag("center_point_box")? })?;
    let kept = b.cast(kept, DType::Bool)?;
    let kept = b.reshape(kept, &[batch, classes, length])?;

    // Each row is a member of the batch, a class and a rank, for which the box's own place is put.
    let (ranked, count) = where_set(b, kept)?;
    let ranked = b.slice(ranked, 0, 0, capacity, 1)?;
    let columns = [b.slice(ranked, 1, 0, 2, 1)?, b.op("GatherND", &[places, ranked], attrs! {})?];
    let selected = b.op("Concat", &columns, attrs! { axis: 1 })?;
    let selected = b.cast(selected, DType::I64)?;
    b.count(selected, 0, count);
    Ok(vec![selected])
}
