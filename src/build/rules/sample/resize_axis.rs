//! The geometry and the filters of resizing one axis.

use crate::{Result, build::rules::Args};

/// The most places that one result reads along an axis, and that all of them do.
pub(super) const MAX_COUNT: usize = 15_000;
const MAX_TAPS: usize = 1 << 26;

#[derive(Clone, Copy)]
pub(crate) enum Filter<'a> {
    /// With the way to round.
    Nearest(&'a str),
    Linear,
    /// Keys's, with its coefficient.
    Cubic(f64),
}

impl Filter<'_> {
    fn weight(self, distance: f64) -> f64 {
        match (self, distance.abs()) {
            (Filter::Cubic(a), d) if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            (Filter::Cubic(a), d) if d < 2.0 => a * (((d - 5.0) * d + 8.0) * d - 4.0),
            (_, d) => (1.0 - d).max(0.0),
        }
    }
}

/// How a node samples each axis.
#[derive(Clone, Copy)]
pub(crate) struct Sampling<'a> {
    /// Its `coordinate_transformation_mode`.
    pub mapping: &'a str,
    pub filter: Filter<'a>,
    pub antialias: bool,
    pub exclude_outside: bool,
}

impl<'a> Sampling<'a> {
    pub fn of(args: &'a Args) -> Result<Sampling<'a>> {
        let filter = match args.text("mode")? {
            "nearest" => Filter::Nearest(args.text("nearest_mode").unwrap_or("floor")),
            "linear" => Filter::Linear,
            _ => Filter::Cubic(args.float("cubic_coeff_a")?),
        };
        if is_upsample(args) {
            return Ok(Sampling::of_upsample(filter));
        }
        let mapping = args.text("coordinate_transformation_mode")?;
        let (antialias, exclude_outside) = (args.flag("antialias")?, args.flag("exclude_outside")?);
        let is_nearest = matches!(filter, Filter::Nearest(_));
        ensure!(!(is_nearest && antialias), Unsupported, "the mode \"nearest\" has no `antialias`");
        Ok(Sampling { mapping, filter, antialias, exclude_outside })
    }

    pub fn of_upsample(filter: Filter<'a>) -> Sampling<'a> {
        Sampling { mapping: "asymmetric", filter, antialias: false, exclude_outside: false }
    }

    pub fn crops(&self) -> bool {
        self.mapping == "tf_crop_and_resize"
    }
}

/// Upsample, and Resize in opset 10, which have neither a mapping nor a way to round.
pub(super) fn is_upsample(args: &Args) -> bool {
    args.opset < 11 || !args.has("coordinate_transformation_mode")
}

#[derive(Clone, Copy)]
pub(crate) struct ResizedAxis {
    pub size: usize,
    pub output: usize,
    /// The scale as a fraction, which keeps positions that should be whole exact.
    ratio: [f64; 2],
    /// The scale was given as an f32, such as a third, and so positions mean no more than an f32 holds.
    is_rounded: bool,
    /// The part that is cropped, from 0 to 1.
    region: [f64; 2],
}

/// What each place of a resized axis reads.
#[derive(Default)]
pub(crate) struct Taps {
    /// How many sources and weights each place has.
    pub count: usize,
    pub sources: Vec<u32>,
    pub weights: Vec<f64>,
    /// For each place, whether a crop leaves it within the input.
    pub is_inside: Vec<bool>,
}

impl ResizedAxis {
    pub fn scaled(size: usize, scale: f64) -> Result<ResizedAxis> {
        ensure!(scale > 0.0 && scale.is_finite(), Invalid, "a scale is {scale}");
        let output = if scale == 1.0 { size } else { (size as f64 * scale) as f32 as usize };
        Ok(ResizedAxis { size, output, ratio: [scale, 1.0], is_rounded: true, region: [0.0, 1.0] })
    }

    /// Scaled by the fraction `ratio`, to the nearest size.
    pub fn stretched(size: usize, ratio: [usize; 2]) -> ResizedAxis {
        let ratio = ratio.map(|term| term as f64);
        let output = if size == 0 { ratio[0] * f64::from(ratio[1] == 0.0) } else { size as f64 * ratio[0] / ratio[1] };
        ResizedAxis { size, output: output.round() as usize, ratio, is_rounded: false, region: [0.0, 1.0] }
    }

    pub fn within(self, region: [f64; 2]) -> ResizedAxis {
        ResizedAxis { region, ..self }
    }

    pub fn scale(&self) -> f64 {
        self.ratio[0] / self.ratio[1]
    }

    /// Where in the input the result's `place` lies.
    fn position(&self, mapping: &str, place: f64, is_nearest: bool) -> f64 {
        let (size, output, [start, end]) = (self.size as f64, self.output as f64, self.region);
        let unscaled = |place: f64| {
            let position = place * self.ratio[1] / self.ratio[0];
            if self.is_rounded && is_nearest { f64::from(position as f32) } else { position }
        };
        match mapping {
            "align_corners" | "pytorch_half_pixel" if self.output == 1 => 0.0,
            "align_corners" => place * (size - 1.0) / (output - 1.0),
            "asymmetric" => unscaled(place),
            "half_pixel_symmetric" => (size - unscaled(output)) / 2.0 + unscaled(place + 0.5) - 0.5,
            "tf_crop_and_resize" if self.output == 1 => (start + end) * (size - 1.0) / 2.0,
            "tf_crop_and_resize" => start * (size - 1.0) + place * (end - start) * (size - 1.0) / (output - 1.0),
            "tf_half_pixel_for_nn" => unscaled(place + 0.5),
            _ => unscaled(place + 0.5) - 0.5,
        }
    }

    /// `None` if the axis stays as it is.
    pub fn taps(&self, sampling: Sampling) -> Result<Option<Taps>> {
        let Sampling { mapping, filter, antialias, exclude_outside } = sampling;
        if self.output == self.size && (self.size == 0 || self.scale() == 1.0 && self.region == [0.0, 1.0]) {
            return Ok(None);
        }
        ensure!(self.size > 0, Invalid, "an empty axis cannot be resized to {}", self.output);
        let squeeze = if antialias && self.output > 0 { self.scale().min(1.0) } else { 1.0 };
        let count = match filter {
            Filter::Nearest(_) => 1,
            Filter::Linear => (2.0 * squeeze.recip().ceil()) as usize,
            Filter::Cubic(_) => (2.0 * (2.0 / squeeze).ceil()) as usize,
        };
        let fits = count <= MAX_COUNT && self.output.saturating_mul(count) <= MAX_TAPS;
        ensure!(fits, Limit, "resizing an axis from {} to {} takes too many weights", self.size, self.output);
        let (mut taps, last) = (Taps { count, ..Taps::default() }, self.size as f64 - 1.0);
        for place in 0..self.output {
            let position = self.position(mapping, place as f64, count == 1);
            taps.is_inside.push(!sampling.crops() || (0.0..=last).contains(&position));
            let first = match filter {
                Filter::Nearest("round_prefer_floor") => (position - 0.5).ceil(),
                Filter::Nearest("round_prefer_ceil") => (position + 0.5).floor(),
                Filter::Nearest("ceil") => position.ceil(),
                Filter::Nearest(_) => position.floor(),
                _ => position.floor() + 1.0 - (count / 2) as f64,
            };
            let sources = (0..count).map(|tap| first + tap as f64);
            let weight = |source: f64| match exclude_outside && !(0.0..=last).contains(&source) {
                true => 0.0,
                false => filter.weight((source - position) * squeeze),
            };
            let total: f64 = sources.clone().map(weight).sum();
            taps.weights.extend(sources.clone().map(|source| if total == 0.0 { 0.0 } else { weight(source) / total }));
            taps.sources.extend(sources.map(|source| source.clamp(0.0, last) as u32));
        }
        Ok(Some(taps))
    }
}
