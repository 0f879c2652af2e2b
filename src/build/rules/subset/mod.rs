//! Ops that keep some of their input, as many as the data says. Each computes at full capacity, and gives a count.

mod suppress;
mod unique;

use super::{Builder, Rules};
use crate::{
    DType, Result,
    ir::{ValueId, attrs},
};

pub(super) const FAMILY: &[Rules] = &[suppress::RULES, unique::RULES];

/// The values along the last axis in order, and the place that each came from. Equal ones keep their order.
fn sorted(b: &mut Builder, x: ValueId, largest_first: bool) -> Result<(ValueId, ValueId)> {
    let length = b.dims(x)[b.rank(x) - 1];
    let operands = vec![Some(x), Some(b.size_list(vec![length])?)];
    let outputs = b.apply("TopK", operands, attrs! { largest: largest_first }, 2)?;
    Ok((outputs[0], b.cast(outputs[1], DType::I32)?))
}

/// A row of coordinates for each flag that is set, followed by rows of zeros, and the number of the former.
fn where_set(b: &mut Builder, flags: ValueId) -> Result<(ValueId, ValueId)> {
    let outputs = b.apply("ks.NonZero", vec![Some(flags)], attrs! {}, 1)?;
    let [coordinates, count] = outputs[..] else { bail!(Template, "ks.NonZero must give coordinates and a count") };
    Ok((b.transpose(coordinates, &[1, 0])?, count))
}
