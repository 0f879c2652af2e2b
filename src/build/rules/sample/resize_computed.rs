//! Resizing by scales that stay on the device. Positions are floats, as ONNX Runtime has them.

use super::{
    resize::resized_axes,
    resize_axis::{Filter, Sampling, is_upsample},
    resize_free::FreeAxis,
    tap_table::{Places, TapTable, resample, weight_type},
};
use crate::{
    DType, Result,
    build::blocked::Cause,
    build::rules::{
        Args, Builder,
        measured::{MeasuredAxes, Measurer},
    },
    ir::{Size, ValueId, attrs},
    ops::Primitive,
};

pub(in crate::build::rules) const RESIZE: Measurer =
    Measurer { rules: &["resize", "upsample"], operands: &[1, 2], axes: scaled_axes, measure, compute };

/// The list of scales, and the axis that each is for.
fn scales(b: &Builder, args: &Args) -> Result<(ValueId, Vec<usize>)> {
    let (scales, axes) = (args.input(if is_upsample(args) { 1 } else { 2 })?, resized_axes(b, args)?);
    let fits = b.dims(scales) == [axes.len()] && args.optional(3).is_none_or(|sizes| b.numel(sizes) == 0);
    ensure!(fits, Invalid, "either `scales` or `sizes` must be given, with {} numbers", axes.len());
    Ok((scales, axes))
}

/// Exporters put constant ones before the scales that they compute. Those axes keep sizes that later nodes need.
fn scaled_axes(b: &Builder, args: &Args) -> Result<Vec<usize>> {
    ensure!(!Sampling::of(args)?.crops(), Unsupported, "it needs its scales as numbers");
    let (scales, axes) = scales(b, args)?;
    let concat = b.producer(scales).filter(|concat| b.is_whole(scales) && concat.op.computes(Primitive::Concat));
    let mut is_one = Vec::new();
    for part in concat.map_or(vec![scales], |concat| concat.given_inputs().collect()) {
        match b.constant(part)? {
            Some(known) => is_one.extend(known.to_f64().into_iter().map(|scale| scale == 1.0)),
            None => is_one.extend(vec![false; b.fixed_len(part)]),
        }
    }
    Ok(axes.into_iter().zip(is_one).filter(|(_, is_one)| !is_one).map(|(axis, _)| axis).collect())
}

/// For a node that would otherwise need its input's sizes as numbers. Fails, to have it split, if that keeps one free.
pub(super) fn wait_if_free(b: &Builder, args: &Args) -> Result<()> {
    let shape = b.dims(args.input(0)?);
    match scaled_axes(b, args) {
        Ok(axes) if b.prefers_stages && axes.iter().any(|&axis| shape[axis].is_symbolic()) => {
            Err(error!(Unsupported, "its scales give sizes that must be measured").with_source(Cause::Unmeasured))
        }
        _ => Ok(()),
    }
}

fn scale_of(b: &mut Builder, args: &Args, axis: usize) -> Result<ValueId> {
    let (scales, axes) = scales(b, args)?;
    let place = axes.iter().position(|&own| own == axis).ok_or_else(|| error!(Invalid, "axis {axis} has no scale"))?;
    b.item(scales, place)
}

fn as_float(b: &mut Builder, size: Size) -> Result<ValueId> {
    let size = b.size_scalar(size)?;
    b.cast(size, DType::F32)
}

fn measure(b: &mut Builder, args: &Args, axes: &[usize]) -> Result<Vec<ValueId>> {
    let mut sizes = Vec::new();
    for &axis in axes {
        let factors = [as_float(b, b.dims(args.input(0)?)[axis])?, scale_of(b, args, axis)?];
        let (size, is_sound) = (b.op("Mul", &factors, attrs! {})?, b.with_number("Greater", factors[1], 0.0)?);
        sizes.push(b.size_if(is_sound, size)?);
    }
    Ok(sizes)
}

fn compute(b: &mut Builder, args: &Args, sizes: &MeasuredAxes) -> Result<ValueId> {
    let x = args.input(0)?;
    let (sampling, dtype) = (Sampling::of(args)?, weight_type(b, x));
    let mut tables = Vec::from_iter((0..b.rank(x)).map(|_| None));
    for &(axis, output) in sizes {
        let size = b.dims(x)[axis];
        ensure!(size > 0 || output == 0, Invalid, "an empty axis cannot be resized to {output}");
        let given = scale_of(b, args, axis)?;
        let scale = b.cast(given, dtype)?;
        let places = if sampling.mapping == "align_corners" {
            Places { scale, ..FreeAxis::stretched(size, output).exact_places(b, sampling, dtype)? }
        } else {
            let position = positions(b, sampling.mapping, given, size, output)?;
            let below = match sampling.filter {
                Filter::Nearest(_) if is_upsample(args) => {
                    let shrinks = b.with_number("Less", given, 1.0)?;
                    let choice = [shrinks, rounded(b, "ceil", position)?, rounded(b, "floor", position)?];
                    b.op("Where", &choice, attrs! {})?
                }
                Filter::Nearest(rounding) => rounded(b, rounding, position)?,
                Filter::Linear | Filter::Cubic(_) => rounded(b, "floor", position)?,
            };
            let rest = b.op("Sub", &[position, below], attrs! {})?;
            Places { size, below: b.cast(below, DType::I64)?, rest: b.cast(rest, dtype)?, scale, ratio: [output, size] }
        };
        tables[axis] = Some(TapTable::around(b, &places, sampling)?);
    }
    resample(b, x, &tables)
}

/// Where in the input each of `output` places lies, as a column.
pub(super) fn positions(b: &mut Builder, mapping: &str, scale: ValueId, size: Size, output: Size) -> Result<ValueId> {
    let (start, end) = match mapping {
        "asymmetric" => (0.0, 0.0),
        "pytorch_half_pixel" if output <= 1 => (0.0, 0.0),
        "tf_half_pixel_for_nn" => (0.5, 0.0),
        _ => (0.5, 0.5),
    };
    let places = b.counting(0, output)?;
    let places = b.reshape(places, &[output, Size::ONE])?;
    let places = b.cast(places, DType::F32)?;
    let places = b.with_number("Add", places, start)?;
    let mut position = b.op("Div", &[places, scale], attrs! {})?;
    if mapping == "half_pixel_symmetric" {
        let size = as_float(b, size)?;
        let lengths = [as_float(b, output)?, b.op("Mul", &[size, scale], attrs! {})?];
        let shares = [b.scalar(DType::F32, 1.0)?, b.op("Div", &lengths, attrs! {})?];
        let factors = [b.with_number("Mul", size, 0.5)?, b.op("Sub", &shares, attrs! {})?];
        let margin = b.op("Mul", &factors, attrs! {})?;
        position = b.op("Add", &[margin, position], attrs! {})?;
    }
    b.with_number("Sub", position, end)
}

pub(super) fn rounded(b: &mut Builder, rounding: &str, position: ValueId) -> Result<ValueId> {
    let (op, shift) = match rounding {
        "round_prefer_floor" => ("Ceil", -0.5),
        "round_prefer_ceil" => ("Floor", 0.5),
        "ceil" => ("Ceil", 0.0),
        _ => ("Floor", 0.0),
    };
    let shifted = b.with_number("Add", position, shift)?;
    b.op(op, &[shifted], attrs! {})
}
