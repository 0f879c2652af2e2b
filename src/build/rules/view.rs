//! Ops that are views.

use super::{Args, Builder, Rules, axes, axis, product, sizes};
use crate::{Result, build::views::broadcast_shapes, graph::ValueId};

pub(super) const RULES: Rules = &[
    ("expand", expand),
    ("flatten", flatten),
    ("identity", |_, args| Ok(vec![args.input(0)?])),
    ("reshape", reshape),
    ("slice", slice),
    ("split", split),
    ("squeeze", squeeze),
    ("transpose", transpose),
    ("unsqueeze", unsqueeze),
];

fn expand(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = broadcast_shapes(&[b.shape(x), &sizes(&b.ints(args.input(1)?)?)?])?;
    Ok(vec![b.broadcast(x, &shape)?])
}

fn flatten(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, given) = (args.input(0)?, args.int("axis")?);
    let rank = b.shape(x).len();
    let (rows, columns) = b.shape(x).split_at(if given == rank as i64 { rank } else { axis(given, rank)? });
    Ok(vec![b.reshape(x, &[product(rows), product(columns)])?])
}

fn reshape(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, given) = (args.input(0)?, b.ints(args.input(1)?)?);
    let misfit = || error!(Invalid, "{} cannot take the shape {given:?}", b[x].ty);
    let copies_zeros = !args.flag("allowzero")?;
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if copies_zeros => b.shape(x).get(axis).copied().ok_or_else(misfit),
        -1 => Ok(1),
        _ => usize::try_from(size).map_err(|_| misfit()),
    };
    let mut shape = given.iter().enumerate().map(size).collect::<Result<Vec<_>>>()?;
    match (given.iter().position(|&size| size == -1), given.iter().rposition(|&size| size == -1)) {
        (Some(free), last) if last == Some(free) => {
            shape[free] = b.len(x).checked_div(product(&shape)).ok_or_else(misfit)?
        }
        (Some(_), _) => return Err(misfit()),
        _ => {}
    }
    Ok(vec![b.reshape(x, &shape)?])
}

fn slice(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut x = args.input(0)?;
    let (Some(starts), Some(ends)) = (args.ints_or_input(b, "starts", 1)?, args.ints_or_input(b, "ends", 2)?) else {
        bail!(Invalid, "`starts` or `ends` is missing");
    };
    let sliced = args.ints_or_input(b, "axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = args.ints_or_input(b, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let alike = [ends.len(), sliced.len(), steps.len()] == [starts.len(); 3];
    ensure!(alike, Invalid, "`starts`, `ends`, `axes` and `steps` differ in length");
    for (k, axis) in axes(&sliced, b.shape(x).len())?.into_iter().enumerate() {
        let (size, step) = (b.shape(x)[axis] as i64, steps[k]);
        ensure!(step != 0, Invalid, "a step is 0");
        let place = |given: i64, low: i64, high: i64| (if given < 0 { given + size } else { given }).max(low).min(high);
        let (start, span) = match step > 0 {
            true => (place(starts[k], 0, size), place(ends[k], 0, size) - place(starts[k], 0, size)),
            false => (place(starts[k], 0, size - 1), place(starts[k], 0, size - 1) - place(ends[k], -1, size - 1)),
        };
        x =
            b.slice(x, axis, start.max(0) as usize, (span.max(0) as u64).div_ceil(step.unsigned_abs()) as usize, step)?;
    }
    Ok(vec![x])
}

fn split(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let axis = axis(args.int("axis")?, b.shape(x).len())?;
    let size = b.shape(x)[axis];
    let parts = match args.ints_or_input(b, "split", 1)? {
        Some(given) => sizes(&given)?,
        None => {
            let count = if args.has("num_outputs") { args.count("num_outputs")? } else { args.outputs.max(1) };
            let even = args.has("num_outputs") || size.is_multiple_of(count);
            ensure!(even, Invalid, "an axis of size {size} does not split into {count} equal parts");
            ensure!(
                count <= args.outputs.max(size),
                Invalid,
                "`num_outputs` is {count}, with {} outputs",
                args.outputs
            );
            let each = size.div_ceil(count);
            (0..count).map(|part| each.min(size.saturating_sub(part * each))).collect()
        }
    };
    ensure!(parts.iter().sum::<usize>() == size, Invalid, "the parts {parts:?} do not add up to {size}");
    let starts = parts.iter().scan(0, |next, part| Some(std::mem::replace(next, *next + part)));
    starts.zip(&parts).take(args.outputs).map(|(start, &count)| b.slice(x, axis, start, count, 1)).collect()
}

fn squeeze(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.shape(x);
    let dropped = match args.ints_or_input(b, "axes", 1)? {
        Some(given) => axes(&given, shape.len())?,
        None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
    };
    ensure!(dropped.iter().all(|&axis| shape[axis] == 1), Invalid, "the axes {dropped:?} of {shape:?} are not all 1");
    let kept: Vec<usize> = (0..shape.len()).filter(|axis| !dropped.contains(axis)).map(|axis| shape[axis]).collect();
    Ok(vec![b.reshape(x, &kept)?])
}

fn transpose(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.shape(x).len();
    let order = args.ints("perm").map_or_else(|| Ok((0..rank).rev().collect()), |given| axes(given, rank))?;
    Ok(vec![b.transpose(x, &order)?])
}

fn unsqueeze(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let given = args.ints_or_input(b, "axes", 1)?.ok_or_else(|| error!(Invalid, "`axes` is missing"))?;
    let mut shape = b.shape(x).to_vec();
    let mut added = axes(&given, shape.len() + given.len().min(64))?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| shape.insert(axis.min(shape.len()), 1));
    Ok(vec![b.reshape(x, &shape)?])
}
