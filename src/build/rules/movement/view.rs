//! Ops that are views.

use crate::{
    Result, TensorType,
    build::rules::{Args, Builder, Rules, axes, axis, product, sizes},
    build::views::broadcast_shapes,
    ir::{ValueId, View, row_major},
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

fn tile(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, repeats) = (args.input(0)?, sizes(&b.ints(args.input(1)?)?)?);
    ensure!(repeats.len() == b.shape(x).len(), Invalid, "the repeats {repeats:?} do not fit {}", b[x].ty);
    let pairs: Vec<usize> = repeats.iter().zip(b.shape(x)).flat_map(|(&count, &size)| [count, size]).collect();
    let strides: Vec<i64> = row_major(b.shape(x)).into_iter().flat_map(|stride| [0, stride]).collect();
    let shape: Vec<usize> = pairs.chunks(2).map(product).collect();
    if TensorType::new(b.dtype(x), &shape[..])?.is_empty() {
        return Ok(vec![b.filled(b.dtype(x), &shape, 0.0)?]);
    }
    Ok(vec![b.view(x, &View::new(&pairs, &strides, 0), &shape)?])
}

fn image_shape(b: &Builder, x: ValueId) -> Result<[usize; 4]> {
    b.shape(x).try_into().map_err(|_| error!(Invalid, "{} is not [batch, channels, height, width]", b[x].ty))
}

/// Cuts the axes of `x` into `parts`, reorders those, and merges them into `shape`.
fn shuffle(b: &mut Builder, x: ValueId, parts: &[usize], order: &[usize], shape: &[usize]) -> Result<Vec<ValueId>> {
    let parts = b.reshape(x, parts)?;
    let parts = b.transpose(parts, order)?;
    Ok(vec![b.reshape(parts, shape)?])
}

fn depth_to_space(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, block) = (args.input(0)?, args.count("blocksize")?);
    let [batch, channels, height, width] = image_shape(b, x)?;
    let depth = channels / block / block;
    ensure!(depth * block * block == channels, Invalid, "{channels} channels do not fill blocks of {block} by {block}");
    let shape = [batch, depth, height.saturating_mul(block), width.saturating_mul(block)];
    match args.text("mode")? {
        "DCR" => shuffle(b, x, &[batch, block, block, depth, height, width], &[0, 3, 4, 1, 5, 2], &shape),
        _ => shuffle(b, x, &[batch, depth, block, block, height, width], &[0, 1, 4, 2, 5, 3], &shape),
    }
}

fn space_to_depth(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, block) = (args.input(0)?, args.count("blocksize")?);
    let [batch, channels, height, width] = image_shape(b, x)?;
    let fits = height.is_multiple_of(block) && width.is_multiple_of(block);
    ensure!(fits, Invalid, "an image of {height} by {width} does not split into blocks of {block} by {block}");
    let (rows, columns) = (height / block, width / block);
    let order = if args.text("mode")? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    let shape = [batch, product(&[channels, block, block]), rows, columns];
    shuffle(b, x, &[batch, channels, rows, block, columns, block], &order, &shape)
}
