//! Picks columns, and counts n-grams.

use std::collections::HashSet;

use crate::{
    DType, Result, Tensor,
    build::rules::{Args, Builder, Rules, sizes},
    ir::{Attr, Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("pick_features", pick_features), ("tf_idf", tf_idf)];

/// The most distances at which n-grams of one length are sought. Each is a comparison of its own.
const MAX_DISTANCES: usize = 256;

fn pick_features(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (mut x, indices) = (args.input(0)?, args.input(1)?);
    if b.rank(x) == 1 {
        x = b.reshape(x, &[Size::ONE, b.numel(x)])?;
    }
    let indices = b.reshape(indices, &[b.numel(indices)])?;
    Ok(vec![b.op("Gather", &[x, indices], attrs! { axis: -1 })?])
}

fn tf_idf(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let mut shape = b.dims(x).to_vec();
    let length = shape.pop().unwrap_or(Size::ONE);
    let rows = shape.first().copied().unwrap_or(Size::ONE);
    let x = b.reshape(x, &[rows, length])?;
    let x = b.cast(x, DType::I64)?;

    let list = |name: &str| args.ints(name).unwrap_or_default();
    let (pool, columns) = (list("pool_int64s"), list("ngram_indexes"));
    let mut bounds = sizes(list("ngram_counts"))?;
    bounds.push(pool.len());
    let mut counts = Vec::new();
    for (words, bounds) in (1..).zip(bounds.windows(2)) {
        let grams = pool.get(bounds[0]..bounds[1]).filter(|grams| grams.len() % words == 0);
        let grams = grams.ok_or_else(|| error!(Invalid, "`ngram_counts` does not fit the pool"))?;
        counts.push(occurrences(b, args, x, grams, words)?);
    }
    let counts = b.op("Concat", &counts, attrs! { axis: 1 })?;
    let grams = b.dims(counts)[1];
    ensure!(grams == columns.len(), Invalid, "there are {} indexes for {grams} n-grams", columns.len());
    let counts = weighted(b, args, counts)?;

    let width = Size::from(sizes(columns)?.into_iter().max().map_or(0, |last| last + 1));
    let columns = b.list(columns.iter().copied())?;
    let operands = [b.filled(DType::F32, &[rows, width], 0.0)?, b.broadcast(columns, &[rows, grams])?, counts];
    let y = b.op("ScatterElements", &operands, attrs! { axis: 1, reduction: "add" })?;
    shape.push(width);
    Ok(vec![b.reshape(y, &shape)?])
}

/// How often each row of `x` has each of `grams`, which are `words` long.
fn occurrences(b: &mut Builder, args: &Args, x: ValueId, grams: &[i64], words: usize) -> Result<ValueId> {
    let (rows, length, count) = (b.dims(x)[0], b.dims(x)[1], grams.len() / words);
    let mut total = b.filled(DType::F32, &[rows, count.into()], 0.0)?;
    let is_sought = (args.count("min_gram_length")?..=args.count("max_gram_length")?).contains(&words);
    if !is_sought || count == 0 || length < words {
        return Ok(total);
    }
    let are_distinct = grams.chunks(words).collect::<HashSet<_>>().len() == count;
    ensure!(are_distinct, Invalid, "its pool has an n-gram twice");
    let skips = sizes(&[args.int("max_skip_count")?])?[0];
    let distances = if words == 1 { 1 } else { Size::from(skips + 1).min((length - 1) / (words - 1)).fixed() as usize };
    ensure!(
        distances <= MAX_DISTANCES,
        Limit,
        "it seeks n-grams at {distances} distances; the limit is {MAX_DISTANCES}"
    );

    let grams = b.add_constant(Tensor::new([count, words], grams)?);
    let last_axis = b.list([2])?;
    for distance in 1..=distances {
        let starts = length - distance * (words - 1);
        let mut matches = b.scalar(DType::Bool, 1.0)?;
        for word in 0..words {
            let found = b.slice(x, 1, word * distance, starts, 1)?;
            let operands = [b.reshape(found, &[rows, Size::ONE, starts])?, b.slice(grams, 1, word, 1, 1)?];
            let is_equal = b.op("Equal", &operands, attrs! {})?;
            matches = b.op("And", &[matches, is_equal], attrs! {})?;
        }
        let matches = b.cast(matches, DType::F32)?;
        let found = b.op("ReduceSum", &[matches, last_axis], attrs! { keepdims: 0 })?;
        total = b.op("Add", &[total, found], attrs! {})?;
    }
    Ok(total)
}

fn weighted(b: &mut Builder, args: &Args, counts: ValueId) -> Result<ValueId> {
    let counts = match args.text("mode")? {
        "TF" => return Ok(counts),
        "IDF" => b.with_number("Min", counts, 1.0)?,
        _ => counts,
    };
    let Some(Attr::Floats(weights)) = args.attrs.get("weights") else { return Ok(counts) };
    // A weight goes with an n-gram of the pool, as specified. ONNX's reference pairs it with a column of the result.
    let grams = b.dims(counts)[1];
    ensure!(grams == weights.len(), Invalid, "there are {} weights for {grams} n-grams", weights.len());
    let weights = Vec::from_iter(weights.iter().map(|&weight| weight as f32));
    let weights = b.add_constant(Tensor::new([weights.len()], &weights)?);
    b.op("Mul", &[counts, weights], attrs! {})
}
