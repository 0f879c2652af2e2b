//! The sizes at which `gen` compiles a function with free dimensions, and those at which it checks that it is done.

use std::collections::BTreeSet;

use super::FreeDim;

/// A value for each free dimension.
pub(super) type Point = Vec<usize>;

/// So many points are tried one by one. Of more, this many are drawn.
const MAX_POINTS: usize = 4096;
/// The sum of the bits of a drawn point's values, about. Few models bind their tensors beyond that.
const MOST_BITS: u32 = 24;
/// A later dimension is a length or a side, and grows to this before the first one, the batch, begins to.
const USUAL_LENGTH: usize = 224;

/// The product of a point's values, which stands for the work that a run does.
pub(super) fn work(point: &[usize]) -> f64 {
    point.iter().map(|&value| value.max(1) as f64).product()
}

/// Points that are typical of their sizes, each with several times the work of the one before.
///
/// They are no powers of two and differ from one another, so they seldom equal another size by chance. The large ones
/// are multiples of 32, as many networks need their images to be.
pub(super) fn ladder(dims: &[FreeDim]) -> Vec<Point> {
    const RUNGS: [[usize; 7]; 2] = [[1, 6, 28, 96, 224, 864, 3488], [1, 5, 22, 160, 288, 928, 3616]];
    let lengths = RUNGS[0].iter().take_while(|&&value| value <= USUAL_LENGTH).count();
    let mut points = Vec::new();
    for step in 0..lengths + RUNGS[0].len() - 1 {
        let value = |(place, dim): (usize, &FreeDim)| {
            let value = match place {
                0 if dims.len() == 1 => RUNGS[1][step.min(RUNGS[1].len() - 1)],
                0 => RUNGS[1][step.saturating_sub(lengths - 1)],
                _ => RUNGS[(place + 1) % 2][step.min(lengths - 1)],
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
    let mut points = vec![Vec::new()];
    for dim in dims {
        let extended = |point: Point| dim.range.clone().map(move |value| [&point[..], &[value]].concat());
        points = points.into_iter().flat_map(extended).collect();
    }
    Some(in_order(points))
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

/// The least work first. Points with an empty axis come last, as they say least of what the others need.
fn in_order(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points = Vec::from_iter(points);
    points.sort_by(|a, b| a.contains(&0).cmp(&b.contains(&0)).then(work(a).total_cmp(&work(b))));
    points
}
