//! Ops that are views.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules, axes, axis, dims, numel},
    build::views::broadcast_shapes,
    ir::{Size, ValueId, View, row_major},
};

pub(super) const RULES: Rules = &[
    ("depth_to_space", depth_to_space),
    ("expand", expand),
    ("flatten", flatten),
    ("identity", |_, args| Ok(vec![args.input(0)?])),
    ("reshape", reshape),
    ("slice", slice),
    ("space_to_depth", space_to_depth),
    ("split", split),
    ("squeeze", squeeze),
    ("tile", tile),
    ("transpose", transpose),
    ("unsqueeze", unsqueeze),
];

/// A longer step in a slice picks no less than this one does.
const MAX_STEP: i64 = 1 << 40;

fn expand(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = broadcast_shapes(&[b.dims(x), &dims(b.sizes(args.input(1)?)?)?])?;
    Ok(vec![b.broadcast(x, &shape)?])
}

fn flatten(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, given) = (args.input(0)?, args.int("axis")?);
    let rank = b.rank(x);
    let (rows, columns) = b.dims(x).split_at(if given == rank as i64 { rank } else { axis(given, rank)? });
    Ok(vec![b.reshape(x, &[numel(rows), numel(columns)])?])
}

fn reshape(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, given) = (args.input(0)?, b.sizes(args.input(1)?)?);
    let misfit = || error!(Invalid, "{} cannot take the shape {given:?}", b[x].ty);
    let (mut shape, mut inferred) = (given.clone(), None);
    for (axis, size) in shape.iter_mut().enumerate() {
        if *size == 0 && !args.flag("allowzero")? {
            *size = *b.dims(x).get(axis).ok_or_else(misfit)?;
        } else if *size == -1 && inferred.is_none() {
            (*size, inferred) = (Size::ONE, Some(axis));
        } else if *size < 0 {
            return Err(misfit());
        }
    }
    if let Some(axis) = inferred {
        let others = Some(numel(&shape)).filter(|&others| others != 0).ok_or_else(misfit)?;
        shape[axis] = b.numel(x) / others;
    }
    Ok(vec![b.reshape(x, &shape)?])
}

fn slice(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut x = args.input(0)?;
    let (Some(starts), Some(ends)) = (args.sizes_or_input(b, "starts", 1)?, args.sizes_or_input(b, "ends", 2)?) else {
        bail!(Invalid, "`starts` or `ends` is missing");
    };
    ensure!(starts.len() == ends.len(), Invalid, "`starts` and `ends` differ in length");
    for (k, (axis, step)) in sliced_axes(b, args, starts.len())?.into_iter().enumerate() {
        let size = b.dims(x)[axis];
        let place =
            |given: Size, low: i64, high: Size| (if given < 0 { given + size } else { given }).max(low).min(high);
        let (start, end) = match step > 0 {
            true => (place(starts[k], 0, size), place(ends[k], 0, size)),
            false => (place(starts[k], 0, size - 1), place(ends[k], -1, size - 1)),
        };
        let span = ((end - start) * step.signum()).max(0);
        x = b.slice(x, axis, start, span.div_ceil(step.abs()), step)?;
    }
    Ok(vec![x])
}

/// Each axis of a Slice with `count` starts, and its step.
pub(super) fn sliced_axes(b: &Builder, args: &Args, count: usize) -> Result<Vec<(usize, i64)>> {
    let sliced = args.ints_or_input(b, "axes", 3)?.unwrap_or_else(|| (0..count as i64).collect());
    let steps = args.ints_or_input(b, "steps", 4)?.unwrap_or_else(|| vec![1; count]);
    ensure!([sliced.len(), steps.len()] == [count; 2], Invalid, "`starts`, `axes` and `steps` differ in length");
    ensure!(!steps.contains(&0), Invalid, "a step is 0");
    let steps = steps.into_iter().map(|step| step.clamp(-MAX_STEP, MAX_STEP));
    Ok(axes(&sliced, b.rank(args.input(0)?))?.into_iter().zip(steps).collect())
}

fn split(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let axis = axis(args.int("axis")?, b.rank(x))?;
    let size = b.dims(x)[axis];
    let parts = match args.sizes_or_input(b, "split", 1)? {
        Some(given) => dims(given)?,
        None => {
            let count = if args.has("num_outputs") { args.count("num_outputs")? } else { args.outputs.max(1) };
            let even = args.has("num_outputs") || size.is_multiple_of(count);
            ensure!(even, Invalid, "an axis of size {size} does not split into {count} equal parts");
            ensure!(
                count <= args.outputs || size >= count,
                Invalid,
                "`num_outputs` is {count}, with {} outputs",
                args.outputs
            );
            let each = size.div_ceil(count);
            (0..count).map(|part| each.min((size - each * part).max(0))).collect()
        }
    };
    ensure!(parts.iter().copied().sum::<Size>() == size, Invalid, "the parts {parts:?} do not add up to {size}");
    let starts = parts.iter().scan(Size::ZERO, |next, &part| Some(std::mem::replace(next, *next + part)));
    starts.zip(&parts).take(args.outputs).map(|(start, &count)| b.slice(x, axis, start, count, 1)).collect()
}

fn squeeze(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let shape = b.dims(x);
    let dropped = match args.ints_or_input(b, "axes", 1)? {
        Some(given) => axes(&given, shape.len())?,
        None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
    };
    ensure!(dropped.iter().all(|&axis| shape[axis] == 1), Invalid, "the axes {dropped:?} of {shape:?} are not all 1");
    let kept: Vec<Size> = (0..shape.len()).filter(|axis| !dropped.contains(axis)).map(|axis| shape[axis]).collect();
    Ok(vec![b.reshape(x, &kept)?])
}

fn transpose(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.rank(x);
    let order = args.ints("perm").map_or_else(|| Ok((0..rank).rev().collect()), |given| axes(given, rank))?;
    Ok(vec![b.transpose(x, &order)?])
}

fn unsqueeze(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let given = args.ints_or_input(b, "axes", 1)?.ok_or_else(|| error!(Invalid, "`axes` is missing"))?;
    let mut shape = b.dims(x).to_vec();
    let mut added = axes(&given, shape.len() + given.len().min(64))?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| shape.insert(axis.min(shape.len()), Size::ONE));
    Ok(vec![b.reshape(x, &shape)?])
}

fn tile(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, repeats) = (args.input(0)?, dims(b.sizes(args.input(1)?)?)?);
    ensure!(repeats.len() == b.rank(x), Invalid, "the repeats {repeats:?} do not fit {}", b[x].ty);
    let pairs: Vec<Size> = repeats.iter().zip(b.dims(x)).flat_map(|(&count, &size)| [count, size]).collect();
    let strides: Vec<Size> = row_major(b.dims(x)).into_iter().flat_map(|stride| [Size::ZERO, stride]).collect();
    let shape: Vec<Size> = pairs.chunks(2).map(numel).collect();
    Ok(vec![b.view(x, &View::new(&pairs, &strides, 0), &shape)?])
}

fn image_shape(b: &Builder, x: ValueId) -> Result<[Size; 4]> {
    b.dims(x).try_into().map_err(|_| error!(Invalid, "{} is not [batch, channels, height, width]", b[x].ty))
}

/// Cuts the axes of `x` into `parts`, reorders those, and merges them into `shape`.
fn shuffle(b: &mut Builder, x: ValueId, parts: &[Size], order: &[usize], shape: &[Size]) -> Result<Vec<ValueId>> {
    let parts = b.reshape(x, parts)?;
    let parts = b.transpose(parts, order)?;
    Ok(vec![b.reshape(parts, shape)?])
}

fn depth_to_space(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, block) = (args.input(0)?, Size::from(args.count("blocksize")?));
    let [batch, channels, height, width] = image_shape(b, x)?;
    let depth = channels / block / block;
    ensure!(depth * block * block == channels, Invalid, "{channels} channels do not fill blocks of {block} by {block}");
    let shape = [batch, depth, height * block, width * block];
    match args.text("mode")? {
        "DCR" => shuffle(b, x, &[batch, block, block, depth, height, width], &[0, 3, 4, 1, 5, 2], &shape),
        _ => shuffle(b, x, &[batch, depth, block, block, height, width], &[0, 1, 4, 2, 5, 3], &shape),
    }
}

fn space_to_depth(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, block) = (args.input(0)?, Size::from(args.count("blocksize")?));
    let [batch, channels, height, width] = image_shape(b, x)?;
    let fits = height.is_multiple_of(block) && width.is_multiple_of(block);
    ensure!(fits, Invalid, "an image of {height} by {width} does not split into blocks of {block} by {block}");
    let (rows, columns) = (height / block, width / block);
    let order = if args.text("mode")? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    let shape = [batch, numel(&[channels, block, block]), rows, columns];
    shuffle(b, x, &[batch, channels, rows, block, columns, block], &order, &shape)
}
