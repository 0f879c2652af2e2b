//! What each place of a resized axis reads, where its size is free. Positions are fractions of integers, and so exact.

use super::{
    resize_axis::{Filter, Sampling},
    resize_computed::{positions, rounded},
    tap_table::{Places, TapTable},
};
use crate::{DType, Result, build::Builder, ir::Size};

/// The largest numerator and denominator of a scale.
const MAX_TERM: u32 = 4096;
/// A product in f32 that falls short of a whole number by less than this share of it rounds to that number.
const MOST_SHORTFALL: f64 = 1.0 / (1 << 25) as f64;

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

    /// Axes of these sizes and wanted sizes, under a `keep_aspect_ratio_policy`.
    pub fn fitted(axes: &[(Size, Size)], policy: &str) -> Vec<FreeAxis> {
        let stretched = axes.iter().map(|&(size, wanted)| FreeAxis::stretched(size, wanted));
        let grows_less = |a: &FreeAxis, b: &FreeAxis| a.output * b.size <= b.output * a.size;
        let leader = match policy {
            "not_larger" => stretched.clone().reduce(|a, b| if grows_less(&a, &b) { a } else { b }),
            "not_smaller" => stretched.clone().reduce(|a, b| if grows_less(&a, &b) { b } else { a }),
            _ => None,
        };
        let Some(leader) = leader else { return stretched.collect() };
        let [grown, own] = leader.ratio;
        let nearest = |size: Size| if size.is(own) { grown } else { (size * grown * 2 + own) / (own * 2) };
        stretched.map(|axis| FreeAxis { size: axis.size, output: nearest(axis.size), ..leader }).collect()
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
            "half_pixel_symmetric" => line(own * 2, (self.size - 1) * grown - (self.output - 1) * own, grown * 2),
            "tf_half_pixel_for_nn" => line(own * 2, own, grown * 2),
            _ => line(own * 2, own - grown, grown * 2),
        }
    }

    /// `None` if the axis stays as it is.
    pub fn table(&self, b: &mut Builder, sampling: Sampling, dtype: DType) -> Result<Option<TapTable>> {
        if self.stays() {
            return Ok(None);
        }
        let FreeAxis { size, output, ratio, .. } = *self;
        ensure!(size > 0 || output == 0, Invalid, "an empty axis cannot be resized to {output}");
        // Where a position would be whole, the error of an f32 scale decides which element is nearest.
        let rounded_scale = self.scale.filter(|_| sampling.mapping != "align_corners");
        let places = if let (Filter::Nearest(rounding), Some(scale)) = (sampling.filter, rounded_scale) {
            let scale = b.scalar(DType::F32, scale)?;
            let position = positions(b, sampling.mapping, scale, size, output)?;
            let nearest = rounded(b, rounding, position)?;
            Places { size, below: b.cast(nearest, DType::I64)?, rest: position, scale, ratio }
        } else {
            self.exact_places(b, sampling, dtype)?
        };
        TapTable::around(b, &places, sampling).map(Some)
    }

    pub fn exact_places(&self, b: &mut Builder, sampling: Sampling, dtype: DType) -> Result<Places> {
        let Line { step, start, denominator } = self.line(sampling.mapping);
        // In halves, so that each rounding is a floor. One more keeps it positive, as Div rounds towards zero.
        let rounding = match sampling.filter {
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
        let (grown, own) = (b.size_scalar(self.ratio[0])?, b.size_scalar(self.ratio[1])?);
        let (rest, scale) = (b.quotient(rest, unit, dtype)?, b.quotient(grown, own, dtype)?);
        Ok(Places { size: self.size, below, rest, scale, ratio: self.ratio })
    }
}
