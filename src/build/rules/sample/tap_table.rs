//! Tables of what each place of a resized axis reads, and the resizing that they describe.

use super::resize_axis::{Filter, MAX_COUNT, Sampling, Taps};
use crate::{
    DType, Result, Tensor, TensorType,
    build::rules::{Builder, product},
    build::views::undo,
    ir::{Size, ValueId, attrs},
    tensor::Scalar,
};

/// Axes are resized by one dispatch until an element reads more than this many.
const TAPS_AT_ONCE: usize = 16;

/// What each place of one axis reads.
pub(super) struct TapTable {
    /// How many sources each place has.
    count: Size,
    output: Size,
    /// A list of u32, place by place.
    sources: ValueId,
    /// One for each source, where a place has several.
    weights: Option<ValueId>,
}

/// Where the places of a resized axis lie, as the device has worked out.
pub(super) struct Places {
    /// The length of the axis that they lie in.
    pub size: Size,
    /// A column of i64: the element at or before each place, or the one that a nearest filter takes.
    pub below: ValueId,
    /// A column of floats: how far past that element the place lies.
    pub rest: ValueId,
    /// The scale, as one float.
    pub scale: ValueId,
    /// A fraction that is at most the scale.
    pub ratio: [Size; 2],
}

/// The type in which `x` is interpolated.
pub(super) fn weight_type(b: &Builder, x: ValueId) -> DType {
    let dtype = b.dtype(x);
    if dtype == DType::F64 || !dtype.is_float() && dtype.size() >= 4 { DType::F64 } else { DType::F32 }
}

impl TapTable {
    pub fn constant(b: &mut Builder, x: ValueId, taps: &Taps) -> Result<TapTable> {
        let sources = b.add_constant(Tensor::new([taps.sources.len()], &taps.sources)?);
        let ty = TensorType::new(weight_type(b, x), [taps.weights.len()])?;
        let weights = Tensor::from_scalars(ty, taps.weights.iter().copied().map(Scalar::Float))?;
        let weights = (taps.count > 1).then(|| b.add_constant(weights));
        Ok(TapTable { count: taps.count.into(), output: taps.is_inside.len().into(), sources, weights })
    }

    /// Its count, if `ks.Resample` can loop over so many.
    fn looped_count(&self) -> Option<usize> {
        Some(self.count.constant()? as usize).filter(|&count| count <= MAX_COUNT)
    }

    pub fn around(b: &mut Builder, places: &Places, sampling: Sampling) -> Result<TapTable> {
        let width = match sampling.filter {
            Filter::Nearest(_) => 1,
            Filter::Linear => 2,
            Filter::Cubic(_) => 4,
        };
        let (output, [grown, own]) = (b.dims(places.below)[0], places.ratio);
        let count = if sampling.antialias && output > 0 { own.div_ceil(grown) * width } else { width.into() };
        let offsets = b.counting(-((count - 1) / 2), count)?;
        let wanted = b.op("Add", &[places.below, offsets], attrs! {})?;
        let inside = b.with_size("Max", wanted, 0)?;
        let inside = b.with_size("Min", inside, places.size - 1)?;
        let sources = b.cast(inside, DType::U32)?;
        let sources = b.reshape(sources, &[output * count])?;
        if width == 1 {
            return Ok(TapTable { count, output, sources, weights: None });
        }

        let offsets = b.cast(offsets, b.dtype(places.rest))?;
        let distances = b.op("Sub", &[places.rest, offsets], attrs! {})?;
        let mut distances = b.op("Abs", &[distances], attrs! {})?;
        if sampling.antialias {
            let squeeze = b.with_number("Min", places.scale, 1.0)?;
            distances = b.op("Mul", &[distances, squeeze], attrs! {})?;
            // Each filter is 0 at its edge.
            distances = b.with_number("Min", distances, f64::from(width / 2))?;
        }
        let mut weights = filtered(b, sampling.filter, distances)?;
        if sampling.exclude_outside {
            let choice = [b.op("Equal", &[wanted, inside], attrs! {})?, weights, b.scalar(b.dtype(weights), 0.0)?];
            weights = b.op("Where", &choice, attrs! {})?;
        }
        if sampling.antialias || sampling.exclude_outside {
            let totals = b.reduce(weights, &[1], "add")?;
            weights = b.op("Div", &[weights, totals], attrs! {})?;
        }
        Ok(TapTable { count, output, sources, weights: Some(b.reshape(weights, &[output * count])?) })
    }
}

fn filtered(b: &mut Builder, filter: Filter, distances: ValueId) -> Result<ValueId> {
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

/// `x` with each axis that has a table resized, in the layout that it has.
pub(super) fn resample(b: &mut Builder, x: ValueId, tables: &[Option<TapTable>]) -> Result<ValueId> {
    let (dtype, order) = (b.dtype(x), b.memory_order(x));
    let mut y = b.transpose(x, &order)?;
    let mut pending: Vec<(usize, &TapTable)> =
        order.iter().enumerate().filter_map(|(place, &axis)| Some((place, tables[axis].as_ref()?))).collect();
    // Shrinking first leaves less to do.
    pending.sort_by_key(|&(place, taps)| b.dims(y)[place].example() < taps.output.example());
    let blends = pending.iter().any(|(_, taps)| taps.weights.is_some());
    if blends {
        y = b.blendable(y)?;
    }
    while let Some(&(axis, first)) = pending.first() {
        if let (None, Some(weights)) = (first.looped_count(), first.weights) {
            y = resample_by_gathering(b, y, axis, first, weights)?;
            pending.remove(0);
            continue;
        }
        let counts = Vec::from_iter(pending.iter().map_while(|(_, taps)| taps.looped_count()));
        let together = (2..=counts.len()).take_while(|&end| product(&counts[..end]) <= TAPS_AT_ONCE).last();
        y = resample_at_once(b, y, pending.drain(..together.unwrap_or(1)).collect())?;
    }
    let y = if blends { b.blended(y, dtype)? } else { y };
    b.transpose(y, &undo(&order))
}

fn resample_at_once(b: &mut Builder, x: ValueId, mut resized: Vec<(usize, &TapTable)>) -> Result<ValueId> {
    resized.sort_by_key(|&(axis, _)| axis);
    let (mut counts, mut shape) = (vec![Size::ZERO; b.rank(x)], b.dims(x).to_vec());
    resized.iter().for_each(|&(axis, taps)| (counts[axis], shape[axis]) = (taps.count, taps.output));
    let sources = Vec::from_iter(resized.iter().map(|(_, taps)| taps.sources));
    let weights = Vec::from_iter(resized.iter().filter_map(|(_, taps)| taps.weights));
    let mut operands = vec![x];
    for parts in [sources, weights].iter().filter(|parts| !parts.is_empty()) {
        operands.push(b.op("Concat", parts, attrs! { axis: 0 })?);
    }
    b.op("ks.Resample", &operands, attrs! { taps: counts, shape: shape })
}

/// For any count of taps, at the price of a tensor that holds them all.
fn resample_by_gathering(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    taps: &TapTable,
    weights: ValueId,
) -> Result<ValueId> {
    let (table, mut shape) = ([taps.output, taps.count], b.dims(x).to_vec());
    let sources = b.cast(taps.sources, DType::I32)?;
    let sources = b.reshape(sources, &table)?;
    let samples = b.op("Gather", &[x, sources], attrs! { axis: axis })?;
    let weights = b.reshape(weights, &[&table[..], &vec![Size::ONE; shape.len() - axis - 1]].concat())?;
    let factors = [b.widen(samples)?, weights];
    let terms = b.op("Mul", &factors, attrs! {})?;
    let sums = b.reduce(terms, &[axis + 1], "add")?;
    let sums = b.store_as(sums, b.dtype(x))?;
    shape[axis] = taps.output;
    b.reshape(sums, &shape)
}

impl Builder<'_> {
    /// `x` as floats that can be interpolated.
    pub(crate) fn blendable(&mut self, x: ValueId) -> Result<ValueId> {
        match self.dtype(x) {
            DType::Bool => bail!(Invalid, "booleans cannot be interpolated"),
            dtype if dtype.is_float() => Ok(x),
            dtype => self.cast(x, if dtype.size() < 4 { DType::F32 } else { DType::F64 }),
        }
    }

    /// Interpolated values as the nearest that `dtype` has.
    pub(crate) fn blended(&mut self, y: ValueId, dtype: DType) -> Result<ValueId> {
        if dtype.is_float() {
            return Ok(y);
        }
        let end = 2f64.powi(8 * dtype.size() as i32 - i32::from(dtype.is_signed()));
        let least = self.scalar(self.dtype(y), if dtype.is_signed() { -end } else { 0.0 })?;
        let greatest = self.scalar(self.dtype(y), end.next_down().floor())?;
        let y = self.op("Round", &[y], attrs! {})?;
        let y = self.op("Max", &[y, least], attrs! {})?;
        let y = self.op("Min", &[y, greatest], attrs! {})?;
        self.cast(y, dtype)
    }
}
