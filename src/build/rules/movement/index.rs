//! Gathers and concats.

use super::places::Places;
use crate::{
    Result,
    build::rules::{Args, Builder, Cached, Rules, around, axis, numel, sizes},
    build::views::undo,
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("concat", concat),
    ("gather", gather),
    ("gather_elements", gather_elements),
    ("gather_nd", gather_nd),
    ("reverse_sequence", reverse_sequence),
];

/// The most tensors that one concat takes: their offsets and widths fit the least room for push constants.
const PARTS_AT_ONCE: usize = 12;

fn concat(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let parts = args.given();
    let mut shape = b.dims(args.input(0)?).to_vec();
    let axis = axis(args.int("axis")?, shape.len())?;
    for &part in &parts {
        let fits = b.rank(part) == shape.len() && (0..shape.len()).all(|k| k == axis || b.dims(part)[k] == shape[k]);
        ensure!(fits, Invalid, "{} and {} differ outside axis {axis}", b[parts[0]].ty, b[part].ty);
    }
    shape[axis] = parts.iter().map(|&part| b.dims(part)[axis]).sum();
    if let ([past, rows], 2) = (&parts[..], axis)
        && let Some(cached) = Cached::behind(b, *past)
    {
        return Ok(vec![cached.append(b, *rows)?.latest(b, shape[axis], b.dtype(*past))?]);
    }
    let largest =
        parts.iter().copied().max_by_key(|&part| (!b.is_constant(part), b.numel(part).example())).unwrap_or(parts[0]);
    let order = b.memory_order(largest);
    let ordered: Vec<Size> = order.iter().map(|&axis| shape[axis]).collect();
    let rows = numel(&ordered[..undo(&order)[axis]]);

    let mut blocks = Vec::new();
    for part in parts {
        if b.numel(part) > 0 {
            let part = b.transpose(part, &order)?;
            blocks.push(b.reshape(part, &[rows, b.numel(part) / rows])?);
        }
    }
    while blocks.len() > 1 {
        let at_once = if blocks.iter().all(|&block| b.is_known(block)) { blocks.len() } else { PARTS_AT_ONCE };
        let join = |some: &[ValueId]| if let [one] = some { Ok(*one) } else { b.op("ks.Concat", some, attrs! {}) };
        blocks = blocks.chunks(at_once).map(join).collect::<Result<_>>()?;
    }
    let Some(&joined) = blocks.first() else { return Ok(vec![b.filled(b.dtype(largest), &shape, 0.0)?]) };
    let joined = b.reshape(joined, &ordered)?;
    Ok(vec![b.transpose(joined, &undo(&order))?])
}

fn gather(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (data, indices) = (args.input(0)?, args.input(1)?);
    let own = b.dims(data).to_vec();
    let axis = axis(args.int("axis")?, own.len())?;
    if axis == 0
        && let Some(rows) = b.gather_packed(data, indices)?
    {
        return Ok(vec![rows]);
    }
    let shape = [&own[..axis], b.dims(indices), &own[axis + 1..]].concat();
    let gathered = match even_steps(b, indices, own[axis]) {
        Some((start, step)) => b.slice(data, axis, start, b.numel(indices), step)?,
        None => {
            let operands = [b.reshape(data, &around(&own, axis..axis + 1))?, b.reshape(indices, &[b.numel(indices)])?];
            b.op("ks.Gather", &operands, attrs! {})?
        }
    };
    Ok(vec![b.reshape(gathered, &shape)?])
}

/// The first index and the step, where indices that are known pick what a slice would.
fn even_steps(b: &Builder, indices: ValueId, size: Size) -> Option<(Size, i64)> {
    let is_known = b.is_known(indices) || b.listed_sizes(indices).is_some() && !b.is_symbolic(indices);
    let given = is_known.then(|| b.sizes(indices).ok())??;
    let places = Vec::from_iter(given.into_iter().map(|index| if index < 0 { index + size } else { index }));
    let step = places.get(1).map_or(Some(1), |&second| (second - places[0]).constant())?;
    let is_even = places.windows(2).all(|pair| (pair[1] - pair[0]).is(step));
    let is_inside = |place: &Size| *place >= 0 && *place < size;
    (is_even && is_inside(places.first()?) && is_inside(places.last()?)).then(|| (places[0], step))
}

fn gather_elements(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let data = args.input(0)?;
    Ok(vec![Places::of_elements(b, data, args.input(1)?, args.int("axis")?)?.gather(b, data)?])
}

fn gather_nd(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (data, batch) = (args.input(0)?, sizes(&[args.int("batch_dims")?])?[0]);
    Ok(vec![Places::of_tuples(b, data, args.input(1)?, batch)?.gather(b, data)?])
}

fn reverse_sequence(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, time) = (args.input(0)?, args.int("time_axis")? as usize);
    let shape = b.dims(x).to_vec();
    ensure!(shape.len() >= 2, Invalid, "{} lacks a batch or a time axis", b[x].ty);
    ensure!(args.int("batch_axis")? != time as i64, Invalid, "the batch axis is the time axis");
    let lengths = b.reshape(args.input(1)?, &[shape[1 - time], Size::ONE])?;
    let (places, next) = (b.counting(0, shape[time])?, b.counting(1, shape[time])?);
    let (zero, outside) = (b.list([0])?, b.size_list(vec![shape[time]])?);
    let operands = [b.op("Less", &[places, lengths], attrs! {})?, b.op("Sub", &[lengths, next], attrs! {})?, places];
    let sources = b.op("Where", &operands, attrs! {})?;
    // A length that is too great gives an index out of range by itself.
    let is_negative = b.op("Less", &[lengths, zero], attrs! {})?;
    let sources = b.op("Where", &[is_negative, outside, sources], attrs! {})?;
    let sources = b.move_axis(sources, 1, time)?;
    Ok(vec![Places::along(b, &shape, sources, time)?.gather(b, x)?])
}
