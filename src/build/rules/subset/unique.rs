//! Unique, by sorting. An item is an element, or with `axis` a slice, and equal items make a group.

use super::{sorted, where_set};
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, axis, numel},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("unique", unique)];

fn unique(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let (x, along) = match args.has("axis") {
        true => (x, axis(args.int("axis")?, b.rank(x))?),
        false => (b.reshape(x, &[b.numel(x)])?, 0),
    };
    let length = b.dims(x)[along];
    if length == 0 {
        let none = b.filled(DType::I64, &[0], 0.0)?;
        return Ok(vec![x, none, none, none]);
    }
    let keys = keys(b, x, along)?;
    let Groups { places, is_first, numbers } = Groups::of(b, keys)?;
    let [places, is_first, numbers] = [places, is_first, numbers].map(|row| b.reshape(row, &[length]));
    let (places, is_first) = (places?, is_first?);
    let mut group_of_item = unsorted(b, numbers?, places)?;

    let (first_items, count) = if args.flag("sorted")? {
        let (starts, count) = where_set(b, is_first)?;
        (b.op("GatherND", &[places, starts], attrs! {})?, count)
    } else {
        // The groups are numbered again, in the order of their first items.
        let is_first = unsorted(b, is_first, places)?;
        let (firsts, count) = where_set(b, is_first)?;
        let (met, flags) = (running_count(b, is_first)?, b.cast(is_first, DType::I32)?);
        let number_if_first = b.op("Mul", &[met, flags], attrs! {})?;
        let new_numbers = sums_by_group(b, number_if_first, group_of_item)?;
        group_of_item = b.op("Gather", &[new_numbers, group_of_item], attrs! {})?;
        (b.reshape(firsts, &[length])?, count)
    };
    let ones = b.filled(DType::I32, &[length], 1.0)?;
    let sizes = sums_by_group(b, ones, group_of_item)?;

    let y = b.op("Gather", &[x, first_items], attrs! { axis: along })?;
    let (first_items, sizes) = (b.cast(first_items, DType::I64)?, b.cast(sizes, DType::I64)?);
    b.count(y, along, count);
    b.count(first_items, 0, count);
    b.count(sizes, 0, count);
    Ok(vec![y, first_items, b.cast(group_of_item, DType::I64)?, sizes])
}

/// A row with a number for each slice of `x` along an axis, which compare as the slices do, first element first.
///
/// A slice starts as a column of its elements. Each round ranks the numbers within each row, and makes one row of two.
fn keys(b: &mut Builder, x: ValueId, along: usize) -> Result<ValueId> {
    let length = b.dims(x)[along];
    if b.numel(x) == 0 {
        return b.filled(DType::I32, &[Size::ONE, length], 0.0);
    }
    let x = if b.dtype(x) == DType::Bool { b.cast(x, DType::I32)? } else { x };
    let x = b.move_axis(x, along, b.rank(x) - 1)?;
    let rows = numel(&b.dims(x)[..b.rank(x) - 1]);
    let mut keys = b.reshape(x, &[rows, length])?;
    while b.dims(keys)[0] > 1 {
        let rows = b.dims(keys)[0].fixed() as usize;
        let groups = Groups::of(b, keys)?;
        let ranks = unsorted(b, groups.numbers, groups.places)?;
        let ranks = b.pad_with_zeros(ranks, &[0, 0], &[rows % 2, 0])?;
        let ranks = b.cast(ranks, DType::I64)?;
        let (major, minor) = (b.slice(ranks, 0, 0, rows.div_ceil(2), 2)?, b.slice(ranks, 0, 1, rows.div_ceil(2), 2)?);
        let major = b.with_number("Mul", major, (1u64 << 32) as f64)?;
        keys = b.op("Add", &[major, minor], attrs! {})?;
    }
    Ok(keys)
}

/// The runs of equal numbers in each row of a matrix, once it is sorted.
struct Groups {
    /// Where each number lay before.
    places: ValueId,
    is_first: ValueId,
    /// Each number's run, counted from 0.
    numbers: ValueId,
}

impl Groups {
    fn of(b: &mut Builder, keys: ValueId) -> Result<Groups> {
        let (rows, length) = (b.dims(keys)[0], b.dims(keys)[1]);
        let (values, places) = sorted(b, keys, false)?;
        let neighbours = [b.slice(values, 1, 0, length - 1, 1)?, b.slice(values, 1, 1, length - 1, 1)?];
        let repeats = b.op("Equal", &neighbours, attrs! {})?;
        let parts = [b.filled(DType::Bool, &[rows, Size::ONE], 1.0)?, b.op("Not", &[repeats], attrs! {})?];
        let is_first = b.op("Concat", &parts, attrs! { axis: 1 })?;
        Ok(Groups { places, is_first, numbers: running_count(b, is_first)? })
    }
}

/// One less than the flags that are set up to and including each, along the last axis.
fn running_count(b: &mut Builder, flags: ValueId) -> Result<ValueId> {
    let operands = [b.cast(flags, DType::I32)?, b.scalar(DType::I64, -1.0)?];
    let totals = b.op("CumSum", &operands, attrs! {})?;
    b.with_number("Sub", totals, 1.0)
}

/// Puts each value back at its place along the last axis.
fn unsorted(b: &mut Builder, values: ValueId, places: ValueId) -> Result<ValueId> {
    b.op("ScatterElements", &[values, places, values], attrs! { axis: -1 })
}

fn sums_by_group(b: &mut Builder, values: ValueId, groups: ValueId) -> Result<ValueId> {
    let zeros = b.filled(DType::I32, &[b.numel(values)], 0.0)?;
    b.op("ScatterElements", &[zeros, groups, values], attrs! { reduction: "add" })
}
