//! What each place of a resized axis reads, where its size is free. Positions are fractions of integers, and so exact.

use super::{
    resize_axis::Filter,
    resize_computed::{positions, rounded},
};
use crate::{
    DType, Result,
    build::Builder,
    ir::{Size, ValueId, attrs},
};

/// The largest numerator and denominator of a scale.
const MAX_TERM: u32 = 4096;
/// A product in f32 that falls short of a whole number by less than this share of it rounds to that number.
const MOST_SHORTFALL: f64 = 1.0 / (1 << 25) as f64;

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
    /// And as the f32 that was given, if one was.
    scale: Option<f64>,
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

    /// `None` unless `scale` is the f32 nearest to a fraction of small terms, and gives the lengths that this does.
    pub fn scaled(size: Size, scale: f64) -> Option<FreeAxis> {
        let numerator = |denominator: u32| (scale * f64::from(denominator)).round();
        let is_exact = |&denominator: &u32| {
            let fraction = numerator(denominator) / f64::from(denominator);
            f64::from(fraction as f32) == scale && scale > fraction * (1.0 - MOST_SHORTFALL)
        };
        let denominator =
            (1..=MAX_TERM).find(is_exact).filter(|&it| (1.0..=f64::from(MAX_TERM)).contains(&numerator(it)))?;
        let ratio = [Size::from(numerator(denominator) as u32), Size::from(denominator)];
        Some(FreeAxis { size, output: size * ratio[0] / ratio[1], ratio, scale: Some(scale) })
    }

    pub fn stretched(size: Size, output: Size) -> FreeAxis {
        FreeAxis { size, output, ratio: [output, size], scale: None }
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
        // Where a position would be whole, the error of an f32 scale decides which element is nearest.
        if let (Filter::Nearest(rounding), Some(scale)) = (filter, self.scale.filter(|_| mapping != "align_corners")) {
            let scale = b.scalar(DType::F32, scale)?;
            let position = positions(b, mapping, scale, self.size, self.output)?;
            let nearest = rounded(b, rounding, position)?;
            let nearest = b.cast(nearest, DType::I64)?;
            return TapTable::around(b, filter, self.size, nearest, position).map(Some);
        }
        let Line { step, start, denominator } = self.line(mapping);
        // In halves, so that each rounding is a floor. One more keeps it positive, as Div rounds towards zero.
        let rounding = match filter {
            Filter::Nearest("round_prefer_floor") => denominator - 1,
            Filter::Nearest("round_prefer_ceil") => denominator,
            Filter::Nearest("ceil") => denominator * 2 - 1,
            _ => Size::ZERO,
        };
        let unit = denominator * 2;
        let places = b.counting(0, self.output)?;
        let places = b.reshape(places, &[self.output, Size::ONE])?;
        let position = b.with_size("Mul", places, step * 2)?;
        let position = b.with_size("Add", position, start * 2 + rounding + unit)?;
        let next = b.with_size("Div", position, unit)?;
        let below = b.with_size("Sub", next, 1)?;
        let (rest, unit) = (b.with_size("Mod", position, unit)?, b.size_scalar(unit)?);
        let operands = [b.cast(rest, dtype)?, b.cast(unit, dtype)?];
        let rest = b.op("Div", &operands, attrs! {})?;
        TapTable::around(b, filter, self.size, below, rest).map(Some)
    }
}

impl TapTable {
    /// For places that lie `rest` past the elements `below` of an axis of `size`. Both are columns. A nearest filter
    /// takes those elements, whatever the rest.
    pub fn around(b: &mut Builder, filter: Filter, size: Size, below: ValueId, rest: ValueId) -> Result<TapTable> {
        let count = match filter {
            Filter::Nearest(_) => 1,
            Filter::Linear => 2,
            Filter::Cubic(_) => 4,
        };
        let (output, offsets) = (b.dims(below)[0], b.counting(-(count as i64 - 1) / 2, count)?);
        let sources = b.op("Add", &[below, offsets], attrs! {})?;
        let sources = b.with_size("Max", sources, 0)?;
        let sources = b.with_size("Min", sources, size - 1)?;
        let sources = b.cast(sources, DType::U32)?;
        let sources = b.reshape(sources, &[output * count])?;
        if count == 1 {
            return Ok(TapTable { count, output, sources, weights: None });
        }
        let offsets = b.cast(offsets, b.dtype(rest))?;
        let distances = b.op("Sub", &[rest, offsets], attrs! {})?;
        let distances = b.op("Abs", &[distances], attrs! {})?;
        let weights = weights(b, filter, distances)?;
        Ok(TapTable { count, output, sources, weights: Some(b.reshape(weights, &[output * count])?) })
    }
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
