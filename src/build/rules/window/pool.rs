//! Pooling, on channels-last data.

use super::geometry::{Window, list};
use crate::{
    Result,
    build::rules::{Args, Builder, Rules, dims, numel, product, sizes},
    ir::{ValueId, attrs, row_major},
    size::ValueType,
};

pub(super) const RULES: Rules = &[
    ("average_pool", |b, args| pool(b, args, if args.flag("count_include_pad")? { "padded_mean" } else { "mean" })),
    ("global_average_pool", |b, args| Ok(vec![reduce(b, args.input(0)?, "mean", 0, image_axes(b, args)?)?])),
    ("global_lp_pool", |b, args| Ok(vec![reduce(b, args.input(0)?, "norm", args.count("p")?, image_axes(b, args)?)?])),
    ("global_max_pool", |b, args| Ok(vec![reduce(b, args.input(0)?, "max", 0, image_axes(b, args)?)?])),
    ("lp_pool", |b, args| pool(b, args, "norm")),
    ("max_pool", |b, args| pool(b, args, "max")),
    ("max_unpool", max_unpool),
];

/// A window of more elements is pooled one axis at a time.
const TAPS_AT_ONCE: usize = 128;

fn pool(b: &mut Builder, args: &Args, kind: &str) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let (dtype, image) = (b.dtype(x), b.dims(x).get(2..).unwrap_or_default().to_vec());
    let window = Window::new(args, &image, &sizes(args.ints("kernel_shape").unwrap_or_default())?)?;
    let (last, power) = (image.len() + 1, if kind == "norm" { args.count("p")? } else { 0 });
    let slide = |window: &Window| {
        let mut attrs = window.attrs();
        attrs.extend(attrs! { kind: kind, after: window.after.clone(), power: power });
        attrs
    };
    let x = b.move_axis(x, 1, last)?;
    let mut y = x;
    if product(&window.kernel) <= TAPS_AT_ONCE {
        y = b.op("ks.Pool", &[x], slide(&window))?;
    } else {
        y = if kind == "max" { y } else { b.widen(y)? };
        for (axis, &size) in image.iter().enumerate() {
            let padding = window.before[axis] + window.after[axis];
            if padding == 0 && window.kernel[axis] == 1 && window.strides[axis] == 1 {
                continue;
            }
            y = match padding == 0 && size == window.kernel[axis] && window.dilations[axis] == 1 {
                true => reduce(b, y, kind, power, vec![axis + 1])?,
                false => b.op("ks.Pool", &[y], slide(&window.along(axis, &b.dims(y)[1..last])))?,
            };
        }
        y = b.store_as(y, dtype)?;
    }
    let mut results = vec![y];
    if kind == "max" && args.outputs > 1 {
        let column_major = (0..image.len()).map(|axis| numel(&image[..axis])).collect();
        let mut attrs = slide(&window);
        let steps = if args.flag("storage_order")? { column_major } else { row_major(&image) };
        attrs.extend(attrs! { kind: "argmax", steps: steps });
        results.push(b.op("ks.Pool", &[x], attrs)?);
    }
    results.into_iter().map(|result| b.move_axis(result, last, 1)).collect()
}

fn image_axes(b: &Builder, args: &Args) -> Result<Vec<usize>> {
    Ok((2..b.rank(args.input(0)?)).collect())
}

/// Pools all of some axes.
fn reduce(b: &mut Builder, x: ValueId, kind: &str, power: usize, axes: Vec<usize>) -> Result<ValueId> {
    match kind {
        "max" => b.reduce(x, &axes, "max"),
        "norm" => norm(b, x, power as f64, &axes),
        _ => b.mean(x, &axes),
    }
}

/// Sizes are taken relative to the greatest, so that their powers neither overflow nor vanish.
fn norm(b: &mut Builder, x: ValueId, power: f64, axes: &[usize]) -> Result<ValueId> {
    let wide = b.widen(x)?;
    let sizes = b.op("Abs", &[wide], attrs! {})?;
    let peak = b.reduce(sizes, axes, "max")?;
    let unit = b.op("ks.UnitOf", &[peak], attrs! {})?;
    let relative = b.op("Div", &[sizes, unit], attrs! {})?;
    let powers = b.with_number("Pow", relative, power)?;
    let sum = b.reduce(powers, axes, "add")?;
    let root = b.with_number("Pow", sum, power.recip())?;
    let norm = b.op("Mul", &[root, unit], attrs! {})?;
    b.store_as(norm, b.dtype(x))
}

fn max_unpool(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, indices) = (args.input(0)?, args.input(1)?);
    let mut shape = b.dims(x).to_vec();
    let fits = shape.len() > 2 && b.dims(indices) == shape;
    ensure!(fits, Invalid, "{} and {} are not images of one shape", b[x].ty, b[indices].ty);
    let rank = shape.len() - 2;
    let (kernel, strides) = (list(args, "kernel_shape", rank, 1)?, list(args, "strides", rank, 1)?);
    let pads = list(args, "pads", 2 * rank, 0)?;
    if let Some(given) = args.optional(2) {
        shape = dims(b.sizes(given)?)?;
        ensure!(shape.len() == rank + 2, Invalid, "the output's shape {shape:?} does not fit {}", b[x].ty);
    } else {
        for (k, size) in shape[2..].iter_mut().enumerate() {
            *size = (*size - 1) * strides[k] + kernel[k] - pads[k] - pads[rank + k];
            ensure!(*size >= 0, Invalid, "the pads {pads:?} cut more than there is");
        }
    }
    let len = ValueType::new(b.dtype(x), &shape)?.numel();
    // Here no index counts from the end.
    let indices = b.reshape(indices, &[b.numel(x)])?;
    let operands = [b.with_number("Less", indices, 0.0)?, b.size_scalar(len)?, indices];
    let indices = b.op("Where", &operands, attrs! {})?;
    let operands = [b.filled(b.dtype(x), &[len], 0.0)?, indices, b.reshape(x, &[b.numel(x)])?];
    let y = b.op("ScatterElements", &operands, attrs! {})?;
    Ok(vec![b.reshape(y, &shape)?])
}
