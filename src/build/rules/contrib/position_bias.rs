//! `RelativePositionBias`, T5's term of the scores: each head has a number for each bucket of distances.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("relative_position_bias", relative_position_bias)];

/// The host lists the bucket of each distance up to `max_distance`.
const MAX_DISTANCE: usize = 1 << 16;

/// The buckets of one direction. Half hold one distance each, and the others widen geometrically up to `reach`.
struct Buckets {
    count: usize,
    reach: usize,
}

impl Buckets {
    /// In f32, as the model was trained, since that decides a distance on a boundary.
    fn of(&self, distance: usize) -> usize {
        let exact = self.count / 2;
        if distance < exact {
            return distance;
        }
        let share = (distance as f32 / exact as f32).ln() / (self.reach as f32 / exact as f32).ln();
        let wide = (share * (self.count - exact) as f32) as usize;
        (exact + wide).min(self.count - 1)
    }
}

/// The result is `[1, head, query, key]`.
fn relative_position_bias(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let table = args.input(0)?;
    let &[count, heads] = b.fixed_shape(table) else { bail!(Invalid, "the table {} is no matrix", b[table].ty) };
    let (is_bidirectional, reach) = (args.flag("is_bidirectional")?, args.count("max_distance")?);
    let buckets = Buckets { count: if is_bidirectional { count / 2 } else { count }, reach };
    let fits = buckets.count >= 2 && reach > buckets.count / 2;
    ensure!(fits, Invalid, "{count} buckets do not fit a `max_distance` of {reach}");
    ensure!(reach <= MAX_DISTANCE, Unsupported, "`max_distance` is {reach}, and the most is {MAX_DISTANCE}");

    let behind = (0..=reach).rev().map(|distance| buckets.of(distance));
    let ahead = (1..=reach).map(|distance| if is_bidirectional { buckets.count + buckets.of(distance) } else { 0 });
    let bucket_by_offset = b.list(behind.chain(ahead).map(|bucket| bucket as i64))?;
    // Whatever its shape says, the table lies head by head.
    let table = b.reshape(table, &[1, heads, count])?;
    let bias_by_offset = b.op("Gather", &[table, bucket_by_offset], attrs! { axis: 2 })?;

    let (queries, keys) = (length(b, args.input(1)?)?, length(b, args.input(2)?)?);
    let (query, key) = (b.counting(0, queries)?, b.counting(reach, keys)?);
    let query = b.reshape(query, &[queries, Size::ONE])?;
    let places = b.op("Sub", &[key, query], attrs! {})?;
    let places = b.with_number("Max", places, 0.0)?;
    let places = b.with_number("Min", places, 2.0 * reach as f64)?;
    Ok(vec![b.op("Gather", &[bias_by_offset, places], attrs! { axis: 2 })?])
}

fn length(b: &Builder, x: ValueId) -> Result<Size> {
    let &[length] = &b.sizes(x)?[..] else { bail!(Invalid, "{} is not one length", b[x].ty) };
    ensure!(length >= 0, Invalid, "a length is {length}");
    Ok(length)
}
