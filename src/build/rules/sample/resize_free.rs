//! What each place of a resized axis reads, where its size is free. Positions are fractions of integers, and so exact.

use super::resize_axis::Filter;
use crate::{
    DType, Result,
    build::Builder,
    ir::{Size, ValueId, attrs},
};

/// The largest numerator and denominator of a scale.
const MAX_TERM: u32 = 4096;

/// What each place of one axis reads.
pub(super) struct TapTable {
    /// How many sources each place has.
    pub count: usize,
    pub output: Size,
    /// A list of u32, place by place.
    pub sources: ValueId,
    /// One for each source, where a place has several.
    pub weights: Option<ValueId>,
}

#[derive(Clone, Copy)]
pub(super) struct FreeAxis {
    size: Size,
    output: Size,
    /// The scale as a fraction.
    ratio: [Size; 2],
}

/// The position `(step * place + start) / denominator`.
struct Line {
    step: Size,
    start: Size,
    denominator: Size,
}

impl FreeAxis {
    pub const MAPPINGS: [&str; 5] =
        ["align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn"];

    /// `None` unless `scale` is a fraction of small terms, or the f32 just above one. Below, whole results could round down.
    pub fn scaled(size: Size, scale: f64) -> Option<FreeAxis> {
        let numerator = |denominator: u32| (scale * f64::from(denominator)).floor();
        let is_exact =
            |&denominator: &u32| f64::from((numerator(denominator) / f64::from(denominator)) as f32) == scale;
        let denominator =
            (1..=MAX_TERM).find(is_exact).filter(|&it| (1.0..=f64::from(MAX_TERM)).contains(&numerator(it)))?;
        let ratio = [Size::from(numerator(denominator) as u32), Size::from(denominator)];
        Some(FreeAxis { size, output: size * ratio[0] / ratio[1], ratio })
    }

    pub fn stretched(size: Size, output: Size) -> FreeAxis {
        FreeAxis { size, output, ratio: [output, size] }
    }

    fn stays(&self) -> bool {
        self.ratio[0].is(self.ratio[1])
    }

    pub fn changes_freely(&self) -> bool {
        !self.stays() && (self.size.is_symbolic() || self.output.is_symbolic())
    }

    fn line(&self, mapping: &str) -> Line {
        let [grown, own] = self.ratio;
        let line = |step, start, denominator| Line { step, start, denominator };
        match mapping {
            "align_corners" | "pytorch_half_pixel" if self.output <= 1 => line(Size::ZERO, Size::ZERO, Size::ONE),
            "align_corners" => line(self.size - 1, Size::ZERO, self.output - 1),
            "asymmetric" => line(own, Size::ZERO, grown),
            "tf_half_pixel_for_nn" => line(own * 2, own, grown * 2),
            _ => line(own * 2, own - grown, grown * 2),
        }
    }

    /// `None` if the axis stays as it is.
    pub fn table(&self, b: &mut Builder, mapping: &str, filter: Filter, dtype: DType) -> Result<Option<TapTable>> {
        if self.stays() {
            return Ok(None);
        }
        ensure!(self.size > 0 || self.output == 0, Invalid, "an empty axis cannot be resized to {}", self.output);
        let Line { step, start, denominator } = self.line(mapping);
        // In halves, so that each rounding is a floor. One more keeps it positive, as Div rounds towards zero.
        let (count, rounding) = match filter {
            Filter::Nearest("round_prefer_floor") => (1, denominator - 1),
            Filter::Nearest("round_prefer_ceil") => (1, denominator),
            Filter::Nearest("ceil") => (1, denominator * 2 - 1),
            Filter::Nearest(_) => (1, Size::ZERO),
            Filter::Linear => (2, Size::ZERO),
            Filter::Cubic(_) => (4, Size::ZERO),
        };
        let unit = denominator * 2;
        let places = b.counting(0, self.output)?;
        let places = b.reshape(places, &[self.output, Size::ONE])?;
        let position = with_size(b, "Mul", places, step * 2)?;
        let position = with_size(b, "Add", position, start * 2 + rounding + unit)?;

        let offsets = b.counting(-(count as i64 - 1) / 2, count)?;
        let next = with_size(b, "Div", position, unit)?;
        let sources = b.op("Add", &[next, offsets], attrs! {})?;
        let sources = with_size(b, "Max", sources, Size::ONE)?;
        let sources = with_size(b, "Min", sources, self.size)?;
        let sources = with_size(b, "Sub", sources, Size::ONE)?;
        let sources = b.cast(sources, DType::U32)?;
        let sources = b.reshape(sources, &[self.output * count])?;
        if count == 1 {
            return Ok(Some(TapTable { count, output: self.output, sources, weights: None }));
        }

        let (rest, unit) = (with_size(b, "Mod", position, unit)?, b.size_scalar(unit)?);
        let operands = [b.cast(rest, dtype)?, b.cast(unit, dtype)?];
        let operands = [b.op("Div", &operands, attrs! {})?, b.cast(offsets, dtype)?];
        let distances = b.op("Sub", &operands, attrs! {})?;
        let distances = b.op("Abs", &[distances], attrs! {})?;
        let weights = weights(b, filter, distances)?;
        let weights = Some(b.reshape(weights, &[self.output * count])?);
        Ok(Some(TapTable { count, output: self.output, sources, weights }))
    }
}

fn with_size(b: &mut Builder, op: &str, x: ValueId, size: Size) -> Result<ValueId> {
    let size = b.size_scalar(size)?;
    b.op(op, &[x, size], attrs! {})
}

fn weights(b: &mut Builder, filter: Filter, distances: ValueId) -> Result<ValueId> {
    let Filter::Cubic(a) = filter else { return polynomial(b, distances, &[-1.0, 1.0]) };
    let operands = [
        b.with_number("LessOrEqual", distances, 1.0)?,
        polynomial(b, distances, &[a + 2.0, -(a + 3.0), 0.0, 1.0])?,
        polynomial(b, distances, &[a, -5.0 * a, 8.0 * a, -4.0 * a])?,
    ];
    b.op("Where", &operands, attrs! {})
}

/// The highest power's coefficient comes first.
fn polynomial(b: &mut Builder, x: ValueId, coefficients: &[f64]) -> Result<ValueId> {
    let mut sum = b.scalar(b.dtype(x), coefficients[0])?;
    for &coefficient in &coefficients[1..] {
        sum = b.op("Mul", &[x, sum], attrs! {})?;
        sum = b.with_number("Add", sum, coefficient)?;
    }
    Ok(sum)
}
