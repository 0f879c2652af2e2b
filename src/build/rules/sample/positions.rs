//! Sampling images at positions that are data: along grids, in regions, and for deformable convolution.

use crate::{
    DType, Result,
    build::rules::{
        Args, Builder, Rules, dims, numel, product, sizes,
        window::geometry::{Window, list},
    },
    ir::{Size, ValueId, attrs},
    size::{IntoSize, sizes_of},
};

pub(super) const RULES: Rules = &[
    ("affine_grid", affine_grid),
    ("deform_conv", deform_conv),
    ("grid_sample", grid_sample),
    ("max_roi_pool", max_roi_pool),
    ("roi_align", roi_align),
];

/// Gives `sample` the images `x` as `[batch, planes, image.., channels]`, with all channels in one of those two
/// axes, as they lie in memory. Its result, `[count, planes, .., channels]`, becomes `[count, channels, output..]`.
fn in_own_layout(
    b: &mut Builder,
    x: ValueId,
    output: &[impl IntoSize],
    sample: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<Vec<ValueId>> {
    let (channels, last) = (b.dims(x)[1], b.rank(x));
    ensure!(b.dims(x)[2..].iter().all(|&size| size > 0), Invalid, "the images {} have no pixels", b[x].ty);
    let is_channels_last = b.memory_order(x).into_iter().rfind(|&axis| b.dims(x)[axis].example() > 1) == Some(1);
    let mut images = b.reshape(x, &[b.dims(x), &[Size::ONE]].concat())?;
    if is_channels_last {
        let order: Vec<usize> = [0, last].into_iter().chain(2..last).chain([1]).collect();
        images = b.transpose(images, &order)?;
    }
    let mut y = sample(b, images)?;
    if is_channels_last {
        y = b.move_axis(y, b.rank(y) - 1, 1)?;
    }
    Ok(vec![b.reshape(y, &[&[b.dims(y)[0], channels], &sizes_of(output)[..]].concat())?])
}

fn grid_sample(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, grid) = (args.input(0)?, args.input(1)?);
    let (batch, output, rank) = match (b.dims(x), b.dims(grid)) {
        ([own, _, image @ ..], &[batch, ref output @ .., rank])
            if *own == batch && rank > 0 && rank == image.len() && rank == output.len() =>
        {
            (batch, output.to_vec(), rank)
        }
        _ => bail!(Invalid, "the grid {} does not fit {}", b[grid].ty, b[x].ty),
    };
    let mode = args.text("mode")?.trim_start_matches("bi");
    let (dtype, grid) = (b.dtype(x), b.reshape(grid, &[batch, numel(&output), rank])?);
    let attrs = attrs! { mode: mode, padding: args.text("padding_mode")?, align_corners: args.flag("align_corners")? };
    in_own_layout(b, x, &output, |b, images| {
        if mode == "nearest" {
            return b.op("ks.GridSample", &[images, grid], attrs);
        }
        let images = b.blendable(images)?;
        let y = b.op("ks.GridSample", &[images, grid], attrs)?;
        b.blended(y, dtype)
    })
}

fn affine_grid(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (theta, size) = (args.input(0)?, dims(b.sizes(args.input(1)?)?)?);
    let rank = size.len().saturating_sub(2);
    let matrix = sizes_of(&[rank, rank + 1]);
    let fits = matches!(rank, 2 | 3) && b.dims(theta) == [&size[..1], &matrix].concat();
    ensure!(fits, Invalid, "the matrices {} do not fit the size {size:?}", b[theta].ty);
    ensure!(size[2..].iter().all(|&count| count <= 1 << 24), Limit, "the size {size:?} is past 2^24");
    let wide = b.widen(theta)?;
    let matrices = b.reshape(wide, &[&size[..1], &vec![Size::ONE; rank], &matrix].concat())?;
    let mut grid = b.slice(matrices, rank + 2, rank, 1, 1)?;
    for (column, &count) in size[2..].iter().rev().enumerate() {
        let positions = centres(b, count, args.flag("align_corners")?, b.dtype(wide))?;
        let positions = b.reshape(positions, &[vec![count], vec![Size::ONE; column + 2]].concat())?;
        let operands = [b.slice(matrices, rank + 2, column, 1, 1)?, positions];
        let term = b.op("Mul", &operands, attrs! {})?;
        grid = b.op("Add", &[grid, term], attrs! {})?;
    }
    let grid = b.store_as(grid, b.dtype(theta))?;
    Ok(vec![b.reshape(grid, &[&size[..1], &size[2..], &[rank.into()]].concat())?])
}

/// Where `count` pixels lie between -1 and 1. Each is a quotient of integers, and so is rounded once.
fn centres(b: &mut Builder, count: Size, aligns_corners: bool, dtype: DType) -> Result<ValueId> {
    let places = b.counting(0, count)?;
    let halves = b.with_size("Mul", places, 2)?;
    let halves = b.with_size("Add", halves, i64::from(!aligns_corners))?;
    let length = b.size_scalar(if aligns_corners { (count - 1).max(1) } else { count })?;
    let from_middle = b.op("Sub", &[halves, length], attrs! {})?;
    b.quotient(from_middle, length, dtype)
}

/// The number of regions, each of `numbers` numbers, in the images `x`.
fn count_regions(b: &Builder, x: ValueId, regions: ValueId, numbers: usize) -> Result<Size> {
    match (b.dims(x), b.dims(regions)) {
        ([_, _, _, _], &[count, own]) if own == numbers => Ok(count),
        _ => bail!(Invalid, "{} and {} are not images and regions of {numbers} numbers", b[x].ty, b[regions].ty),
    }
}

fn roi_align(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, boxes, images) = (args.input(0)?, args.input(1)?, args.input(2)?);
    let images = b.reshape(images, &[count_regions(b, x, boxes, 4)?])?;
    let output = [args.count("output_height")?, args.count("output_width")?];
    let half_pixel = args.text("coordinate_transformation_mode").map_or(args.opset >= 16, |mode| mode == "half_pixel");
    let attrs = attrs! {
        kind: args.text("mode")?,
        output: &output[..],
        scale: args.float("spatial_scale")?,
        samples: sizes(&[args.int("sampling_ratio")?.max(0)])?[0],
        half_pixel: half_pixel,
    };
    in_own_layout(b, x, &output, |b, x| b.op("ks.Regions", &[x, boxes, images], attrs))
}

fn max_roi_pool(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, regions) = (args.input(0)?, args.input(1)?);
    count_regions(b, x, regions, 5)?;
    let output = list(args, "pooled_shape", 2, 1)?;
    let (images, boxes) = (b.slice(regions, 1, 0, 1, 1)?, b.slice(regions, 1, 1, 4, 1)?);
    let attrs = attrs! { kind: "pixels", output: &output[..], scale: args.float("spatial_scale")? };
    in_own_layout(b, x, &output, |b, x| b.op("ks.Regions", &[x, boxes, images], attrs))
}

/// Samples each window into a row of a matrix, and multiplies that by the filters.
fn deform_conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, w, groups, sets) = (args.input(0)?, args.input(1)?, args.count("group")?, args.count("offset_group")?);
    let (&[batch, channels, ref image @ ..], &[filters, depth, ref kernel @ ..]) = (b.dims(x), b.fixed_shape(w)) else {
        bail!(Invalid, "{} and {} need batch and channel axes", b[x].ty, b[w].ty);
    };
    let fits = channels == product(&[depth, groups]) && filters.is_multiple_of(groups) && channels.is_multiple_of(sets);
    ensure!(fits && depth > 0, Invalid, "the filters {} do not fit {} in these groups", b[w].ty, b[x].ty);
    let stated = args.ints("kernel_shape").map(sizes).transpose()?;
    ensure!(stated.is_none_or(|stated| stated == kernel), Invalid, "`kernel_shape` is not the filters' {kernel:?}");
    let (window, rank, taps) = (Window::new(args, image, kernel)?, image.len(), product(kernel));

    let mut operands = vec![Some(b.move_axis(x, 1, rank + 1)?)];
    for (position, each) in [(2, rank), (4, 1)] {
        let shape = [&[batch, product(&[sets, taps, each]).into()], &window.output[..]].concat();
        let mut channels_last = |given: ValueId| {
            ensure!(b.dims(given) == shape, Invalid, "input {position} is {}, not {shape:?}", b[given].ty);
            b.move_axis(given, 1, rank + 1)
        };
        operands.push(args.optional(position).map(&mut channels_last).transpose()?);
    }
    let mut attrs = window.attrs();
    attrs.extend(attrs! { groups: groups, sets: sets });
    let rows = b.apply("ks.DeformedRows", operands, attrs, 1)?[0];
    let w = b.move_axis(w, 1, rank + 1)?;
    let w = b.reshape(w, &[groups, filters / groups, taps * depth])?;
    let y = b.op("ks.MatMul", &[rows, w], attrs! { b_transposed: true })?;
    let y = b.transpose(y, &[1, 0, 2])?;
    let mut y = b.reshape(y, &[&[batch], &window.output[..], &[filters.into()]].concat())?;
    if let Some(bias) = args.optional(3) {
        ensure!(b.fixed_shape(bias) == [filters], Invalid, "the bias {} does not fit {filters} filters", b[bias].ty);
        y = b.op("Add", &[y, bias], attrs! {})?;
    }
    Ok(vec![b.move_axis(y, rank + 1, 1)?])
}
