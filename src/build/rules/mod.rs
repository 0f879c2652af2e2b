//! Rules: ops written in terms of others, where that takes more than an expression. Opsets' differences end here.
//!
//! An entry in `ops.def` names its rule and declares its inputs, types and attributes, which are checked
//! before the rule runs. The families are those of `templates/`. docs/compiler.md tells how to add a rule.

mod contrib;
mod elementwise;
mod graph;
mod learn;
mod matmul;
mod measured;
mod movement;
mod norm;
mod quantize;
mod random;
mod reduce;
mod sample;
mod sequence;
mod signal;
mod subset;
mod window;

use std::sync::Arc;

pub(crate) use sequence::Cached;

pub(super) use measured::Measurer;
pub(super) use quantize::Dequantized;

use super::{Builder, Wait};
use crate::{
    Error, Result,
    import::NEWEST_OPSET,
    ir::{Attr, Attrs, Size, ValueId},
    ops::Op,
    size::sizes_of,
};

type Rule = fn(&mut Builder, &Args) -> Result<Vec<ValueId>>;
type Rules = &'static [(&'static str, Rule)];

const FAMILIES: &[&[Rules]] = &[
    contrib::FAMILY,
    &[elementwise::RULES],
    graph::FAMILY,
    learn::FAMILY,
    matmul::FAMILY,
    movement::FAMILY,
    norm::FAMILY,
    quantize::FAMILY,
    &[random::RULES],
    reduce::FAMILY,
    sample::FAMILY,
    sequence::FAMILY,
    signal::FAMILY,
    subset::FAMILY,
    window::FAMILY,
];

fn all() -> impl Iterator<Item = &'static (&'static str, Rule)> {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

pub(super) fn names() -> Vec<&'static str> {
    all().map(|(name, _)| *name).collect()
}

/// The rule at this place among the [`names`].
pub(super) fn at(place: usize) -> Result<Rule> {
    all().nth(place).map(|(_, rule)| *rule).ok_or_else(|| error!(Internal, "there is no rule {place}"))
}

/// The control flow that the rule at this place unrolls, if a session can run that as it is.
pub(super) fn control_at(place: usize, opset: i64) -> Option<Wait> {
    graph::control(all().nth(place)?.0, opset)
}

/// Whether the rule at this place works on sequences and optionals, or passes them on.
pub(super) fn takes_containers(place: usize) -> bool {
    let mut takers = graph::containers::RULES.iter().map(|(name, _)| *name).chain(["identity", "if", "loop"]);
    all().nth(place).is_some_and(|(name, _)| takers.any(|taker| taker == *name))
}

/// Whether the rule at this place means the same for one of ONNX's narrow types as for the type that it is widened to.
pub(super) fn takes_widened(place: usize) -> bool {
    let takers = ["dequantize", "gather_block_quantized", "identity", "reshape", "shape", "transpose"];
    all().nth(place).is_some_and(|(name, _)| takers.contains(name))
}

/// One use of an op.
#[derive(Clone)]
pub(crate) struct Args {
    pub op: Arc<Op>,
    pub attrs: Attrs,
    pub inputs: Vec<Option<ValueId>>,
    /// How many outputs the node asks for.
    pub outputs: usize,
    pub opset: i64,
}

impl Args {
    /// With the meaning of the newest opset.
    pub fn new(op: &Arc<Op>, inputs: Vec<Option<ValueId>>, attrs: Attrs, outputs: usize) -> Args {
        Args { op: op.clone(), attrs, inputs, outputs, opset: NEWEST_OPSET }
    }

    pub fn input(&self, position: usize) -> Result<ValueId> {
        self.optional(position).ok_or_else(|| error!(Invalid, "input {position} is missing"))
    }

    pub fn optional(&self, position: usize) -> Option<ValueId> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn given(&self) -> Vec<ValueId> {
        self.inputs.iter().flatten().copied().collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.attrs.contains_key(name)
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        if let Some(&Attr::Int(value)) = self.attrs.get(name) { Ok(value) } else { Err(missing(name)) }
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name)? != 0)
    }

    /// An attribute that counts something, and so is at least 1.
    pub fn count(&self, name: &str) -> Result<usize> {
        let value = self.int(name)?;
        ensure!((1..=1 << 40).contains(&value), Invalid, "the attribute `{name}` cannot be {value}");
        Ok(value as usize)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        if let Some(&Attr::Float(value)) = self.attrs.get(name) { Ok(value) } else { Err(missing(name)) }
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        if let Some(Attr::Text(value)) = self.attrs.get(name) { Ok(value) } else { Err(missing(name)) }
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Some(Attr::Ints(values)) = self.attrs.get(name) { Some(values) } else { None }
    }

    /// Integers that older opsets give as the attribute `name`, and newer ones as the input at `position`.
    pub fn ints_or_input(&self, b: &Builder, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        match (self.ints(name), self.optional(position)) {
            (Some(_), Some(_)) => bail!(Invalid, "`{name}` is both an attribute and an input"),
            (_, Some(input)) => b.ints(input).map(Some),
            (values, None) => Ok(values.map(<[i64]>::to_vec)),
        }
    }

    /// As [`ints_or_input`](Self::ints_or_input), for what may depend on a free dimension.
    pub fn sizes_or_input(&self, b: &Builder, name: &str, position: usize) -> Result<Option<Vec<Size>>> {
        match self.optional(position).filter(|_| !self.has(name)) {
            Some(input) => b.sizes(input).map(Some),
            None => Ok(self.ints_or_input(b, name, position)?.as_deref().map(sizes_of)),
        }
    }
}

fn missing(name: &str) -> Error {
    error!(Invalid, "the attribute `{name}` is missing")
}

/// An axis counted from either end, as one counted from the start.
pub(super) fn axis(given: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&given), Invalid, "there is no axis {given} in a tensor of {rank} axes");
    Ok(given.rem_euclid(rank) as usize)
}

/// As [`axis`], for axes that must differ.
fn axes(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes = given.iter().take(rank + 1).map(|&one| axis(one, rank)).collect::<Result<Vec<_>>>()?;
    ensure!((0..axes.len()).all(|k| !axes[..k].contains(&axes[k])), Invalid, "the axes {given:?} repeat");
    Ok(axes)
}

/// Integers that are sizes, and so not negative. Sums and products of a few of them do not overflow.
fn sizes(given: &[i64]) -> Result<Vec<usize>> {
    ensure!(given.iter().all(|&size| size >= 0), Invalid, "{given:?} has a negative size");
    ensure!(given.iter().all(|&size| size <= 1 << 31), Limit, "{given:?} has a size past the limit of 2^31");
    Ok(given.iter().map(|&size| size as usize).collect())
}

/// As [`sizes`], for what may depend on a free dimension.
fn dims(given: Vec<Size>) -> Result<Vec<Size>> {
    ensure!(given.iter().all(|&size| size >= 0), Invalid, "{given:?} has a negative size");
    ensure!(given.iter().all(|&size| size <= 1u32 << 31), Limit, "{given:?} has a size past the limit of 2^31");
    Ok(given)
}

fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// The number of elements in `shape`.
fn numel(shape: &[Size]) -> Size {
    shape.iter().copied().product()
}

/// `shape` as three axes: those before `range`, those in it and those after.
fn around(shape: &[Size], range: std::ops::Range<usize>) -> [Size; 3] {
    [numel(&shape[..range.start]), numel(&shape[range.clone()]), numel(&shape[range.end..])]
}
