//! A decoder's cache, which has a capacity, behind a model whose past grows.
//!
//! The model is given `ks.LatestRows` of the cache as its past. Whatever appends to that writes into the cache instead.

use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules},
    ir::{Graph, Size, ValueId, attrs},
    ops::Primitive,
};

pub(super) const RULES: Rules = &[("updated_cache", updated_cache), ("choose_token", choose_token)];

/// The rows of a cache that come before `ends`.
#[derive(Clone, Copy)]
pub(crate) struct Cached {
    pub cache: ValueId,
    pub ends: ValueId,
}

impl Cached {
    /// The cache whose latest rows `x` is, in whatever type.
    pub fn behind(graph: &Graph, x: ValueId) -> Option<Cached> {
        let source = graph.producer(x).filter(|_| graph.is_whole(x) && graph.rank(x) == 4)?;
        match (source.op.properties.computes?, &source.inputs[..]) {
            (Primitive::Cast, &[Some(uncast)]) => Cached::behind(graph, uncast),
            (Primitive::LatestRows, &[Some(cache), Some(ends)]) if graph.dims(x) == graph.dims(source.outputs[0]) => {
                Some(Cached { cache, ends })
            }
            _ => None,
        }
    }

    pub fn append(self, b: &mut Builder, rows: ValueId) -> Result<Cached> {
        ensure!(b.rank(rows) == 4, Invalid, "{} are no rows of the cache {}", b[rows].ty, b[self.cache].ty);
        let count = b.scalar(DType::I32, b.dims(rows)[2].fixed() as f64)?;
        let ends = b.op("Add", &[self.ends, count], attrs! {})?;
        Ok(Cached { cache: b.op("ks.WriteRows", &[self.cache, rows, ends], attrs! { place: "end" })?, ends })
    }

    pub fn latest(self, b: &mut Builder, count: Size, dtype: DType) -> Result<ValueId> {
        b.op("ks.LatestRows", &[self.cache, self.ends], attrs! { count: count, to: dtype })
    }

    /// `mask`, which has an element for each of the latest rows of the whole cache, with one for each row where it lies.
    pub fn unpad(self, b: &mut Builder, mask: ValueId) -> Result<ValueId> {
        let shape = b.dims(mask).to_vec();
        let distinct = b.without_repeats(&[mask])?[0];
        let Some(&keys) = b.dims(distinct).last().filter(|keys| !keys.is(1)) else { return Ok(mask) };
        let (shifted, last) = (b.counting(keys, keys)?, b.scalar(DType::I32, (keys.fixed() - 1) as f64)?);
        let shifted = b.cast(shifted, DType::I32)?;
        let places = b.op("Sub", &[shifted, self.ends], attrs! {})?;
        // Rows past the end take any element.
        let places = b.op("Min", &[places, last], attrs! {})?;
        let moved = b.op("Gather", &[distinct, places], attrs! { axis: -1 })?;
        b.broadcast(moved, &shape)
    }
}

fn updated_cache(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (present, old) = (args.input(0)?, args.input(1)?);
    let is_update = |cached: &Cached| b.producer(cached.cache).is_some_and(|write| write.inputs[0] == Some(old));
    match Cached::behind(b, present).filter(is_update) {
        Some(cached) => Ok(vec![cached.cache]),
        None => bail!(Unsupported, "it is not its past with the new tokens' rows appended, so it is no cache"),
    }
}

fn choose_token(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (logits, position) = (args.input(0)?, b.cast(args.input(3)?, DType::U32)?);
    let words = [args.input(2)?, b.filled(DType::U32, &[2], 0.0)?, b.broadcast(position, &[2])?];
    let noise = b.op("ks.Philox", &words, attrs! { count: b.numel(logits), distribution: "gumbel" })?;
    Ok(vec![b.op("ks.Sample", &[logits, noise, args.input(1)?], attrs! {})?])
}
