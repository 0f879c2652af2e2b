//! The ops that ONNX Runtime's optimiser and quantisers write, in terms of ONNX's own.

mod attention;
mod bnb4;
mod encoder;
mod fused;
mod position_bias;
mod quantized;
mod quantized_products;

pub(super) use attention::{added_to_scores, stated_scale};

use super::{Args, Builder, Rules};
use crate::{
    Result,
    ir::{Attrs, ValueId, attrs},
};

pub(super) const FAMILY: &[Rules] = &[
    attention::RULES,
    bnb4::RULES,
    encoder::RULES,
    fused::RULES,
    position_bias::RULES,
    quantized::RULES,
    quantized_products::RULES,
];

/// The node's attributes that the op `name` has too.
fn attrs_for(b: &Builder, name: &str, args: &Args) -> Result<Attrs> {
    let op = b.find_op(name)?;
    let mut shared = args.attrs.clone();
    shared.retain(|attr, _| op.attrs.contains_key(attr));
    Ok(shared)
}

/// The first result of the op `name`, with those of the node's attributes that it has.
fn delegate(b: &mut Builder, name: &str, args: &Args, inputs: Vec<Option<ValueId>>) -> Result<ValueId> {
    let attrs = attrs_for(b, name, args)?;
    Ok(b.apply(name, inputs, attrs, 1)?[0])
}

fn plus(b: &mut Builder, x: ValueId, term: Option<ValueId>) -> Result<ValueId> {
    term.map_or(Ok(x), |term| b.op("Add", &[x, term], attrs! {}))
}

/// Applies `layer`, which takes and gives images with their channels first, to `x`, which may have them last.
fn in_layout(
    b: &mut Builder,
    x: ValueId,
    has_channels_last: bool,
    layer: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    if !has_channels_last {
        return layer(b, x);
    }
    let x = channels_first(b, x)?;
    let y = layer(b, x)?;
    b.move_axis(y, 1, b.rank(y) - 1)
}

fn channels_first(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    ensure!(b.rank(x) > 2, Invalid, "{} is not a batch of images", b[x].ty);
    b.move_axis(x, b.rank(x) - 1, 1)
}
