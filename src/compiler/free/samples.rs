//! The sizes at which `gen` compiles a function with free dimensions, and those at which it checks that it is done.

use std::collections::BTreeSet;

use super::FreeDim;

/// A value for each free dimension.
pub(super) type Point = Vec<usize>;

/// So many points are tried one by one. Of more, this many are drawn.
const MAX_POINTS: usize = 4096;
/// The sum of the bits of a drawn point's values, about. Few models bind their tensors beyond that.
const MOST_BITS: u32 = 24;
/// Points whose work differs by less than this factor are tried together.
const MAGNITUDE: f64 = 8.0;
/// A later dimension is a length or a side, and goes through these before the first one, the batch, begins to grow.
const LENGTHS: [usize; 4] = [8, 32, 64, 128];
const MAX_DOUBLINGS: u32 = 12;

/// The product of a point's values, which stands for the work that a run does.
pub(super) fn work(point: &[usize]) -> f64 {
    point.iter().map(|&value| value.max(1) as f64).product()
}

/// Sizes that callers often have, each with about twice the work of the one before. A tile that fills the device at one
/// of them may leave half of it idle at the next.
pub(super) fn ladder(dims: &[FreeDim]) -> Vec<Point> {
    let lengths = LENGTHS.iter().map(|&length| (1, length));
    let batches = (1..=MAX_DOUBLINGS).map(|doublings| (1 << doublings, LENGTHS[LENGTHS.len() - 1]));
    let mut points = Vec::new();
    for (batch, length) in lengths.chain(batches) {
        let value = |(place, dim): (usize, &FreeDim)| {
            let value = match place {
                0 if dims.len() == 1 && !dim.is_batch => batch * length,
                0 => batch,
                // Two sides differ, so that no trace takes them to be equal.
                _ => length + (place - 1) % 2 * length / 4,
            };
            value.clamp(*dim.range.start(), *dim.range.end())
        };
        points.push(dims.iter().enumerate().map(value).collect());
    }
    points.dedup();
    points
}

/// All the points in the dimensions' ranges, if they are few.
pub(super) fn every_point(dims: &[FreeDim]) -> Option<Vec<Point>> {
    let count = dims.iter().try_fold(1usize, |count, dim| count.checked_mul(dim.range.end() - dim.range.start() + 1));
    count.filter(|&count| count <= MAX_POINTS)?;
    Some(in_order(grid(dims.iter().map(|dim| dim.range.clone().collect()))))
}

/// Each way for the dimensions to be 0, 1 or more, if there are few. A variant serves only one choice of those that
/// are 0, and drawn points would miss some.
pub(super) fn corners(dims: &[FreeDim]) -> Vec<Point> {
    let values = |(place, dim): (usize, &FreeDim)| {
        let within = |value: usize| value.clamp(*dim.range.start(), *dim.range.end());
        Vec::from_iter(BTreeSet::from([0, 1, 4 + place].map(within)))
    };
    let values = Vec::from_iter(dims.iter().enumerate().map(values));
    let are_few = values.iter().map(|values| values.len() as f64).product::<f64>() <= MAX_POINTS as f64;
    if are_few { in_order(grid(values)) } else { Vec::new() }
}

/// The points that have one of these values in each dimension.
fn grid(values: impl IntoIterator<Item = Vec<usize>>) -> Vec<Point> {
    values.into_iter().fold(vec![Vec::new()], |points, values| {
        points.iter().flat_map(|point: &Point| values.iter().map(|&value| [&point[..], &[value]].concat())).collect()
    })
}

/// Points of every magnitude, with the smallest values and the ends of each range among them.
pub(super) fn drawn_points(dims: &[FreeDim]) -> Vec<Point> {
    let mut bytes = blake3::Hasher::new().finalize_xof();
    let mut draw = |count: u32| {
        let mut word = [0; 4];
        bytes.fill(&mut word);
        u32::from_le_bytes(word) % count
    };
    let mut points = BTreeSet::new();
    for _ in 0..MAX_POINTS {
        let (mut point, mut bits_left) = (vec![0; dims.len()], draw(MOST_BITS + 1));
        let first = draw(dims.len() as u32) as usize;
        for place in (first..dims.len()).chain(0..first) {
            let (bits, range) = (draw(bits_left + 1), &dims[place].range);
            bits_left -= bits;
            let value = if draw(4) == 0 { 1 << bits } else { draw(2 << bits) as usize };
            point[place] = (range.start() + value).min(*range.end());
        }
        points.insert(point);
    }
    in_order(points)
}

/// Doubles the work from where the drawn points end, until no index would fit in 32 bits.
pub(super) fn huge_points(dims: &[FreeDim]) -> impl Iterator<Item = Point> {
    (MOST_BITS as usize + 1..=32).map(|bits| {
        let value = |(place, dim): (usize, &FreeDim)| {
            let share = (bits + place) / dims.len();
            2usize.saturating_pow(share as u32).clamp(*dim.range.start(), *dim.range.end())
        };
        dims.iter().enumerate().map(value).collect()
    })
}

/// A variant often serves smaller sizes than its own, and seldom larger ones. So within each magnitude of work the most comes
/// first. Axes of 1 and of 0 are constants in a trace, and so points with those wait for the others.
fn in_order(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points = Vec::from_iter(points);
    let count = |point: &Point, value: usize| point.iter().filter(|&&own| own == value).count();
    let class = |point: &Point| (count(point, 0), count(point, 1), work(point).log(MAGNITUDE) as u32);
    points.sort_by(|a, b| class(a).cmp(&class(b)).then(work(b).total_cmp(&work(a))));
    points
}
