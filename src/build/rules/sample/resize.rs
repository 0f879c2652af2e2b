//! Resizing. The host works out, in doubles, what each place along each axis reads; the kernel only weighs and adds.
//! Along a free axis, [the device does](super::resize_free), as it does
//! [for computed scales](super::resize_computed).

use super::{
    resize_axis::{Filter, ResizedAxis, Sampling, Taps},
    resize_computed::wait_if_free,
    resize_free::FreeAxis,
    tap_table::{TapTable, resample, weight_type},
};
use crate::{
    Result, Tensor,
    build::rules::{Args, Builder, Rules, axes, dims},
    build::views::undo,
    ir::{Attr, Size, ValueId, View, attrs, row_major},
};

pub(super) const RULES: Rules = &[("resize", resize), ("upsample", upsample)];

/// The greatest scale that is taken for a count of copies.
const MAX_REPEATS: f64 = 1024.0;

fn floats(b: &Builder, list: Option<ValueId>) -> Result<Option<Vec<f64>>> {
    let Some(list) = list.filter(|&list| b.fixed_len(list) > 0) else { return Ok(None) };
    ensure!(
        b.fixed_len(list) <= 64,
        Invalid,
        "{:?} is {}, not a list with an item for each axis",
        b[list].name,
        b[list].ty
    );
    Ok(Some(b.known(list)?.to_f64()))
}

/// Upsample, and Resize in opset 10.
fn upsample(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let scales = match (args.attrs.get("scales"), floats(b, args.optional(1))?) {
        (Some(Attr::Floats(scales)), None) => scales.clone(),
        (None, Some(scales)) => scales,
        _ => bail!(Invalid, "`scales` must be given once"),
    };
    ensure!(scales.len() == b.rank(x), Invalid, "the scales {scales:?} do not fit {}", b[x].ty);
    let mode = args.text("mode")?;
    if let Some(y) = repeated(b, x, mode == "nearest", scales.iter().copied().map(whole_factor).collect())? {
        return Ok(vec![y]);
    }
    let mut tables = Vec::new();
    for (size, scale) in b.dims(x).to_vec().into_iter().zip(scales) {
        let sampling = Sampling::of_upsample(match mode {
            "nearest" => Filter::Nearest(if scale < 1.0 { "ceil" } else { "floor" }),
            _ => Filter::Linear,
        });
        if let Some(axis) = FreeAxis::scaled(size, scale).filter(FreeAxis::changes_freely) {
            tables.push(axis.table(b, sampling, weight_type(b, x))?);
            continue;
        }
        if size.is_symbolic() && scale != 1.0 {
            wait_if_free(b, args)?;
        }
        let taps = ResizedAxis::scaled(length(size, scale == 1.0), scale)?.taps(sampling)?;
        tables.push(taps.map(|taps| TapTable::constant(b, x, &taps)).transpose()?);
    }
    Ok(vec![resample(b, x, &tables)?])
}

/// The length of an axis, for the host's tables. One that `stays` as it is has none, and so may remain free.
fn length(size: Size, stays: bool) -> usize {
    (if stays { size.example() } else { size.fixed() }) as usize
}

fn whole_factor(scale: f64) -> Option<usize> {
    (scale.fract() == 0.0 && (1.0..=MAX_REPEATS).contains(&scale)).then_some(scale as usize)
}

/// Where resizing only `repeats` each element so many times along each axis: the result, as a view.
fn repeated(b: &mut Builder, x: ValueId, repeats: bool, factors: Option<Vec<usize>>) -> Result<Option<ValueId>> {
    let Some(factors) = factors.filter(|_| repeats) else { return Ok(None) };
    let order = b.memory_order(x);
    let x = b.transpose(x, &order)?;
    let (mut pairs, mut strides, mut shape) = (Vec::new(), Vec::new(), Vec::new());
    for ((&size, stride), &axis) in b.dims(x).iter().zip(row_major(b.dims(x))).zip(&order) {
        pairs.extend([size, factors[axis].into()]);
        strides.extend([stride, Size::ZERO]);
        shape.push(size * factors[axis]);
    }
    let y = b.view(x, &View::new(&pairs, &strides, 0), &shape)?;
    let y = b.copy(y)?;
    b.transpose(y, &undo(&order)).map(Some)
}

/// The factor by which a node grows each axis, if all are whole.
fn whole_factors(b: &Builder, args: &Args) -> Result<Option<Vec<usize>>> {
    let (shape, resized) = (b.dims(args.input(0)?), resized_axes(b, args)?);
    let given: Vec<Option<usize>> = match (floats(b, args.optional(2))?, wanted_sizes(b, args)?) {
        (Some(scales), None) => scales.into_iter().map(whole_factor).collect(),
        (None, Some(wanted)) if args.text("keep_aspect_ratio_policy")? == "stretch" => {
            let factor =
                |(wanted, &axis): (Size, &usize)| whole_factor(wanted.exact_div(shape[axis])?.constant()? as f64);
            wanted.into_iter().zip(&resized).map(factor).collect()
        }
        _ => return Ok(None),
    };
    let factor = |axis: usize| resized.iter().position(|&own| own == axis).map_or(Some(1), |place| given[place]);
    Ok(if given.len() == resized.len() { (0..shape.len()).map(factor).collect() } else { None })
}

pub(super) fn resized_axes(b: &Builder, args: &Args) -> Result<Vec<usize>> {
    let rank = b.rank(args.input(0)?);
    args.ints("axes").map_or(Ok((0..rank).collect()), |given| axes(given, rank))
}

fn wanted_sizes(b: &Builder, args: &Args) -> Result<Option<Vec<Size>>> {
    args.optional(3).filter(|&list| b.fixed_len(list) > 0).map(|list| dims(b.sizes(list)?)).transpose()
}

fn resize(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    if args.opset < 11 {
        let mut defaults = args.op.attrs.iter().filter(|(name, _)| *name != "mode");
        let is_plain = defaults.all(|(name, declared)| args.attrs.get(name) == declared.default.as_ref());
        let fits = is_plain && args.inputs.len() == 2 && args.text("mode")? != "cubic";
        ensure!(fits, Invalid, "before opset 11, it takes only scales, and the mode \"nearest\" or \"linear\"");
        return upsample(b, args);
    }
    let (x, sampling) = (args.input(0)?, Sampling::of(args)?);
    let repeats = match (sampling.mapping, sampling.filter) {
        ("asymmetric", Filter::Nearest(rounding)) => rounding == "floor",
        ("half_pixel" | "pytorch_half_pixel", Filter::Nearest(rounding)) => rounding.starts_with("round"),
        _ => false,
    };
    if let Some(y) = repeated(b, x, repeats, whole_factors(b, args)?)? {
        return Ok(vec![y]);
    }
    if !sampling.crops()
        && let Some(axes) = free_axes(b, args)?
    {
        let tables = axes.iter().map(|axis| axis.table(b, sampling, weight_type(b, x)));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        return Ok(vec![resample(b, x, &tables)?]);
    }
    wait_if_free(b, args)?;
    let taps = read_axes(b, args)?.into_iter().map(|axis| axis.taps(sampling));
    let taps = taps.collect::<Result<Vec<_>>>()?;
    let tables = taps.iter().map(|taps| taps.as_ref().map(|taps| TapTable::constant(b, x, taps)).transpose());
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let mut y = resample(b, x, &tables)?;
    for (axis, taps) in taps.iter().enumerate() {
        let Some(Taps { is_inside, .. }) = taps.as_ref().filter(|taps| taps.is_inside.contains(&false)) else {
            continue;
        };
        let mut shape = vec![1; b.rank(y) - axis];
        shape[0] = is_inside.len();
        let outside = b.scalar(b.dtype(y), args.float("extrapolation_value")?)?;
        let is_inside = b.add_constant(Tensor::new(shape, is_inside)?);
        y = b.op("Where", &[is_inside, y, outside], attrs! {})?;
    }
    Ok(vec![y])
}

/// Each axis, if some that is resized is free and every scale is a plain fraction.
fn free_axes(b: &Builder, args: &Args) -> Result<Option<Vec<FreeAxis>>> {
    let (shape, resized) = (b.dims(args.input(0)?), resized_axes(b, args)?);
    let own = resized.iter().map(|&axis| shape[axis]);
    let changed: Option<Vec<FreeAxis>> = match (floats(b, args.optional(2))?, wanted_sizes(b, args)?) {
        (Some(scales), None) if scales.len() == resized.len() => {
            own.zip(scales).map(|(size, scale)| FreeAxis::scaled(size, scale)).collect()
        }
        (None, Some(wanted)) if wanted.len() == resized.len() => {
            Some(FreeAxis::fitted(&Vec::from_iter(own.zip(wanted)), args.text("keep_aspect_ratio_policy")?))
        }
        _ => None,
    };
    let Some(changed) = changed.filter(|axes| axes.iter().any(FreeAxis::changes_freely)) else { return Ok(None) };
    let mut all = Vec::from_iter(shape.iter().map(|&size| FreeAxis::stretched(size, size)));
    resized.iter().zip(changed).for_each(|(&place, axis)| all[place] = axis);
    Ok(Some(all))
}

fn read_axes(b: &Builder, args: &Args) -> Result<Vec<ResizedAxis>> {
    let (shape, resized) = (b.dims(args.input(0)?), resized_axes(b, args)?);
    let crops = Sampling::of(args)?.crops();
    let own = resized.iter().map(|&axis| shape[axis]);
    let changed: Result<Vec<ResizedAxis>> = match (floats(b, args.optional(2))?, wanted_sizes(b, args)?) {
        (Some(scales), None) if scales.len() == resized.len() => own
            .zip(scales)
            .map(|(size, scale)| ResizedAxis::scaled(length(size, scale == 1.0 && !crops), scale))
            .collect(),
        (None, Some(wanted)) if wanted.len() == resized.len() => {
            let may_stay = !crops && args.text("keep_aspect_ratio_policy")? == "stretch";
            let lengths =
                own.zip(wanted).map(|(size, wanted)| [size, wanted].map(|it| length(it, may_stay && size.is(wanted))));
            let lengths = Vec::from_iter(lengths);
            let own = lengths.iter().map(|&[size, _]| size);
            let stretched = lengths.iter().map(|&[size, wanted]| ResizedAxis::stretched(size, [wanted, size]));
            let by_scale = |a: &ResizedAxis, b: &ResizedAxis| a.scale().total_cmp(&b.scale());
            let leader = match args.text("keep_aspect_ratio_policy")? {
                "not_larger" => stretched.clone().min_by(by_scale),
                "not_smaller" => stretched.clone().max_by(by_scale),
                _ => None,
            };
            Ok(match leader {
                Some(leader) => own.map(|size| ResizedAxis::stretched(size, [leader.output, leader.size])).collect(),
                None => stretched.collect(),
            })
        }
        _ => bail!(Invalid, "either `scales` or `sizes` must be given, with {} numbers", resized.len()),
    };
    let region = floats(b, args.optional(1).filter(|_| crops))?.unwrap_or_default();
    ensure!(!crops || region.len() == 2 * resized.len(), Invalid, "`roi` needs {} numbers", 2 * resized.len());
    let mut all: Vec<ResizedAxis> =
        shape.iter().map(|&size| ResizedAxis::stretched(length(size, true), [1, 1])).collect();
    for (k, (&place, axis)) in resized.iter().zip(changed?).enumerate() {
        all[place] = if crops { axis.within([region[k], region[resized.len() + k]]) } else { axis };
    }
    Ok(all)
}
