//! Scatters, which update their data in place. Each row first finds its own updates, so every type and reduction works
//! with any number of duplicates, and without a reduction the last duplicate wins.

use std::collections::HashSet;

use super::places::Places;
use crate::{
    DType, Result, Tensor,
    build::fold::MAX_LEN,
    build::rules::{Args, Builder, Rules, axis, numel},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules =
    &[("scatter_elements", scatter_elements), ("scatter_nd", scatter_nd), ("tensor_scatter", tensor_scatter)];

/// Data of at most so many elements is better selected elementwise, which fuses with its neighbours.
const FEW_ELEMENTS: i64 = 1024;

fn scatter_elements(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let places = Places::of_elements(b, args.input(0)?, args.input(1)?, args.int("axis")?)?;
    Ok(vec![scatter(b, args.input(0)?, &places, args.input(2)?, args.text("reduction").unwrap_or("none"))?])
}

fn scatter_nd(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let places = Places::of_tuples(b, args.input(0)?, args.input(1)?, 0)?;
    Ok(vec![scatter(b, args.input(0)?, &places, args.input(2)?, args.text("reduction")?)?])
}

fn tensor_scatter(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (cache, update) = (args.input(0)?, args.input(1)?);
    let (shape, written) = (b.dims(cache).to_vec(), b.dims(update).to_vec());
    let axis = axis(args.int("axis")?, shape.len())?;
    ensure!(axis > 0, Invalid, "the sequence axis cannot be the batch axis");
    let is_within = |k: usize| if k == axis { written[k] <= shape[k] } else { written[k] == shape[k] };
    let fits = written.len() == shape.len() && (0..shape.len()).all(is_within);
    ensure!(fits, Invalid, "the update {} does not fit the cache {}", b[update].ty, b[cache].ty);
    if b.numel(update) == 0 {
        return Ok(vec![cache]);
    }
    let starts = match args.optional(2) {
        Some(starts) => b.reshape(starts, &shape[..1])?,
        None => b.filled(DType::I32, &shape[..1], 0.0)?,
    };
    let with_rows = |rows: Size| [shape[0], numel(&shape[1..axis]), rows, numel(&shape[axis + 1..])];
    let operands = [b.reshape(cache, &with_rows(shape[axis]))?, b.reshape(update, &with_rows(written[axis]))?, starts];
    let place = if args.text("mode")? == "circular" { "ring" } else { "start" };
    let updated = b.op("ks.WriteRows", &operands, attrs! { place: place })?;
    Ok(vec![b.reshape(updated, &shape)?])
}

fn scatter(b: &mut Builder, data: ValueId, places: &Places, updates: ValueId, reduction: &str) -> Result<ValueId> {
    let picked = &places.picked;
    ensure!(b.dims(updates) == picked, Invalid, "the updates are {}, and the indices pick {picked:?}", b[updates].ty);
    if b.numel(updates) == 0 {
        return Ok(data);
    }
    let (shape, rows) = (b.dims(data).to_vec(), places.rows);
    let (data, updates) = (b.reshape(data, &places.matrix)?, b.reshape(updates, &[b.numel(rows), places.matrix[1]])?);
    let result = match (reduction, b.dtype(data)) {
        ("none", _) => replace(b, data, rows, updates)?,
        ("mean", DType::Bool) => bail!(Invalid, "booleans have no mean"),
        ("mean", _) => mean(b, data, rows, updates)?,
        ("add", DType::Bool) => combine(b, data, rows, updates, "max")?,
        ("mul", DType::Bool) => combine(b, data, rows, updates, "min")?,
        _ => combine(b, data, rows, updates, reduction)?,
    };
    b.reshape(result, &shape)
}

fn replace(b: &mut Builder, data: ValueId, places: ValueId, updates: ValueId) -> Result<ValueId> {
    let is_folded = [data, places, updates].iter().all(|&operand| b.is_known(operand));
    if is_folded || b.numel(data).example() <= FEW_ELEMENTS {
        let last = last_updates(b, places, b.dims(data)[0])?;
        let updated = b.op("Gather", &[updates, last], attrs! {})?;
        let last = b.reshape(last, &[b.dims(data)[0], Size::ONE])?;
        let is_updated = b.cast(last, DType::Bool)?;
        return b.op("Where", &[is_updated, updated, data], attrs! {});
    }
    let mut operands = vec![data, updates, places];
    if may_repeat(b, places)? {
        operands.push(last_updates(b, places, b.dims(data)[0])?);
    }
    b.op("ks.ScatterRows", &operands, attrs! {})
}

fn may_repeat(b: &Builder, places: ValueId) -> Result<bool> {
    if !b.is_known(places) {
        return Ok(!b.numel(places).is(1));
    }
    let mut seen = HashSet::new();
    Ok(!b.known(places)?.scalars().all(|row| seen.insert(row.int())))
}

/// For each row, its last update as a negative index, or else 0.
fn last_updates(b: &mut Builder, places: ValueId, rows: Size) -> Result<ValueId> {
    let few_rows = rows.constant().map(|rows| rows as usize).filter(|&rows| rows <= MAX_LEN);
    if let Some(rows) = few_rows.filter(|_| b.is_known(places) && b.fixed_len(places) <= MAX_LEN) {
        let (mut last, count) = (vec![0; rows], b.fixed_len(places) as i32);
        b.ints(places)?.into_iter().zip(-count..).for_each(|(row, update)| last[row as usize] = update);
        return Ok(b.add_constant(Tensor::new([rows], &last)?));
    }
    let last = b.op("ks.LastUpdate", &[places], attrs! { rows: rows })?;
    b.cast(last, DType::I32)
}

/// How many updates each row has, where they start in a list of all updates grouped by row, and that list.
fn group(b: &mut Builder, places: ValueId, rows: Size) -> Result<Vec<ValueId>> {
    b.apply("ks.GroupUpdates", vec![Some(places)], attrs! { rows: rows }, 3)
}

fn combine(b: &mut Builder, data: ValueId, places: ValueId, updates: ValueId, combine: &str) -> Result<ValueId> {
    let groups = group(b, places, b.dims(data)[0])?;
    b.op("ks.CombineUpdates", &[&[data, updates], &groups[..]].concat(), attrs! { combine: combine })
}

/// Terms are divided before they are added, so that no sum overflows. Integers then add their remainders too.
fn mean(b: &mut Builder, data: ValueId, places: ValueId, updates: ValueId) -> Result<ValueId> {
    let (dtype, rows) = (b.dtype(data), b.dims(data)[0]);
    let wide = match dtype {
        DType::F64 | DType::U64 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I64,
    };
    let counts = group(b, places, rows)?[0];
    let counts = b.reshape(counts, &[rows, Size::ONE])?;
    let operands = [b.cast(counts, wide)?, b.scalar(wide, 1.0)?];
    let counts = b.op("Add", &operands, attrs! {})?;
    let update_counts = b.op("Gather", &[counts, places], attrs! {})?;
    let mut divide = |terms: ValueId, count: ValueId| -> Result<[ValueId; 2]> {
        let terms = b.cast(terms, wide)?;
        let share = b.op("Div", &[terms, count], attrs! {})?;
        let shared = b.op("Mul", &[share, count], attrs! {})?;
        Ok([share, b.op("Sub", &[terms, shared], attrs! {})?])
    };
    let (own, given) = (divide(data, counts)?, divide(updates, update_counts)?);
    let mut mean = combine(b, own[0], places, given[0], "add")?;
    if !dtype.is_float() {
        // The square of the count makes the remainders' sum positive, so that its quotient rounds down.
        let operands = [combine(b, own[1], places, given[1], "add")?, b.op("Mul", &[counts, counts], attrs! {})?];
        let rest = b.op("Add", &operands, attrs! {})?;
        let rest = b.op("Div", &[rest, counts], attrs! {})?;
        let rest = b.op("Sub", &[rest, counts], attrs! {})?;
        mean = b.op("Add", &[mean, rest], attrs! {})?;
    }
    b.cast(mean, dtype)
}
