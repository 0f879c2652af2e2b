//! Convolution, on channels-last data. The transpositions around it are views, which cancel between layers.

use super::{geometry::Window, upsampled};
use crate::{
    Result,
    build::rules::{Args, Builder, Rules, numel, product, sizes},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("conv", conv)];

/// The implicit GEMM reads this many channels at once.
const CHANNEL_STEP: usize = 8;

fn conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    Ok(vec![convolve(b, args, args.input(0)?, args.input(1)?, args.optional(2))?])
}

/// Checks that the filters `w` fit the images `x`.
pub(crate) fn window_of(b: &Builder, args: &Args, x: ValueId, w: ValueId) -> Result<Window> {
    let groups = args.count("group")?;
    let ([_, channels, image @ ..], [filters, depth, kernel @ ..]) = (b.dims(x), b.fixed_shape(w)) else {
        bail!(Invalid, "{} and {} need batch and channel axes", b[x].ty, b[w].ty);
    };
    let fits = *channels == depth.saturating_mul(groups) && filters.is_multiple_of(groups);
    ensure!(fits, Invalid, "the filters {} do not fit {} in {groups} groups", b[w].ty, b[x].ty);
    let stated = args.ints("kernel_shape").map(sizes).transpose()?;
    ensure!(stated.is_none_or(|stated| stated == kernel), Invalid, "`kernel_shape` is not the filters' {kernel:?}");
    Window::new(args, image, kernel)
}

pub(crate) fn convolve(b: &mut Builder, args: &Args, x: ValueId, w: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let (window, groups) = (window_of(b, args, x, w)?, args.count("group")?);
    let (filters, depth, last) = (b.fixed_shape(w)[0], b.fixed_shape(w)[1], window.kernel.len() + 1);
    let shape = [&b.dims(x)[..1], &window.output[..], &[filters.into()]].concat();
    if let Some(bias) = bias {
        ensure!(b.fixed_shape(bias) == [filters], Invalid, "the bias {} does not fit {filters} filters", b[bias].ty);
    }
    let is_empty = b.numel(x) == 0 || numel(&shape) == 0;
    if groups == 1
        && !is_empty
        && let Some(y) = upsampled::convolve(b, [x, w], bias, &window)?
    {
        return Ok(y);
    }

    let (x, w) = (b.move_axis(x, 1, last)?, b.move_axis(w, 1, last)?);
    let mut y = if is_empty {
        b.filled(b.dtype(x), &shape, 0.0)?
    } else if depth == 1 && groups > 1 {
        let y = depthwise(b, x, w, window)?;
        b.reshape(y, &shape)?
    } else {
        let by_group = implicit_gemm(b, x, w, groups, window)?;
        let by_pixel = b.transpose(by_group, &[1, 0, 2])?;
        b.reshape(by_pixel, &shape)?
    };
    if let Some(bias) = bias {
        y = b.op("Add", &[y, bias], attrs! {})?;
    }
    b.move_axis(y, last, 1)
}

/// `x` is `[batch, image.., channels]` and `w` is `[filters, kernel.., 1]`.
fn depthwise(b: &mut Builder, mut x: ValueId, w: ValueId, mut window: Window) -> Result<ValueId> {
    let w = b.reshape(w, &[b.fixed_shape(w)[0], product(&window.kernel)])?;
    let mut w = b.transpose(w, &[1, 0])?;
    // Each weight is loaded many times, so it is laid out and converted beforehand.
    if b.is_constant(w) {
        w = b.copy(w).and_then(|packed| b.widen(packed))?;
    }
    // The fastest kernel takes images of two axes, and a sequence is one row of such an image.
    if let &[batch, length, channels] = b.dims(x) {
        x = b.reshape(x, &[batch, Size::ONE, length, channels])?;
        window.add_outer_axis();
    }
    b.op("ks.Depthwise", &[x, w], window.attrs())
}

/// `x` is `[batch, image.., channels]` and `w` is `[filters, kernel.., depth]`; gives `[group, pixel, filter]`.
fn implicit_gemm(b: &mut Builder, x: ValueId, w: ValueId, groups: usize, mut window: Window) -> Result<ValueId> {
    let last = b.rank(x) - 1;
    let (filters, depth) = (b.fixed_shape(w)[0] / groups, b.fixed_shape(w)[last]);
    let x = b.reshape(x, &[&b.dims(x)[..last], &[groups.into(), depth.into()]].concat())?;
    let mut x = b.move_axis(x, last, 0)?;
    let pointwise = product(&window.kernel) * product(&window.strides) == 1 && window.output == b.dims(x)[2..=last];
    if pointwise {
        let x = b.reshape(x, &[groups.into(), b.numel(x) / groups / depth, depth.into()])?;
        let w = b.reshape(w, &[groups, filters, depth])?;
        return b.op("ks.MatMul", &[x, w], attrs! { b_transposed: true });
    }
    let mut w = w;
    if !depth.is_multiple_of(CHANNEL_STEP) {
        (x, w) = widen_channels(b, x, w, &mut window)?;
    }
    let w = b.reshape(w, &[groups, filters, b.fixed_len(w) / groups / filters])?;
    b.op("ks.Conv", &[x, w], window.attrs())
}

/// Brings the channels to a multiple of [`CHANNEL_STEP`] with the fewest zeros: by padding them, and, where the
/// window strides, by taking a stride's worth of neighbouring pixels as the channels of one.
fn widen_channels(b: &mut Builder, x: ValueId, w: ValueId, window: &mut Window) -> Result<(ValueId, ValueId)> {
    let axis = window.kernel.len() - 1;
    let (width, depth, taps) = (b.dims(x)[axis + 2], b.fixed_shape(w)[axis + 2], window.kernel[axis]);
    let padded = |pixels: usize| (depth..).find(|depth| (depth * pixels).is_multiple_of(CHANNEL_STEP)).unwrap_or(depth);
    let work = |pixels: &usize| taps.next_multiple_of(*pixels) * padded(*pixels);
    let stride = if window.dilations[axis] == 1 { window.strides[axis] } else { 1 };
    let pixels = [1, stride].into_iter().min_by_key(work).unwrap_or(1);
    let lead = if pixels > 1 { window.before[axis] } else { Size::ZERO };

    let mut widen = |tensor: ValueId, lead: Size, width: Size| {
        let outer = b.dims(tensor)[..b.rank(tensor) - 2].to_vec();
        let total = (lead + width).next_multiple_of(pixels);
        let pads = |across: Size, deep: usize| [&vec![Size::ZERO; outer.len()][..], &[across, deep.into()]].concat();
        let tensor = b.pad_with_zeros(tensor, &pads(lead, 0), &pads(total - lead - width, padded(pixels) - depth))?;
        b.reshape(tensor, &[&outer[..], &[total / pixels, (pixels * padded(pixels)).into()]].concat())
    };
    let widened = (widen(x, lead, width)?, widen(w, Size::ZERO, taps.into())?);
    window.kernel[axis] = taps.div_ceil(pixels);
    window.strides[axis] /= pixels;
    window.before[axis] += -lead;
    Ok(widened)
}
