//! Transposed convolution, as an ordinary one with a set of filters for each place within a stride.
//!
//! Along an axis, `y[q * stride + r]` sums `x[q - t] * w[t * stride + r]` over `t`. So each phase `r` is a convolution
//! with every `stride`th tap, backwards. No product involves an inserted zero, and no two results overlap.

use super::geometry::{Window, list};
use crate::{
    Result,
    build::rules::{Args, Builder, Rules, dims, numel, product, sizes},
    ir::{Size, ValueId, attrs},
    size::sizes_of,
};

pub(super) const RULES: Rules = &[("col2im", col2im), ("conv_transpose", conv_transpose)];

/// One spatial axis.
struct TransposedAxis {
    size: Size,
    kernel: usize,
    stride: usize,
    dilation: usize,
    /// How much is cut from the start of the full result, and how much is then kept.
    cut: usize,
    output: Size,
}

impl TransposedAxis {
    fn span(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The taps of one phase, and their dilation. With a stride, the dilation is spelt out as zeros.
    fn phase_kernel(&self) -> (usize, usize) {
        if self.stride == 1 { (self.kernel, self.dilation) } else { (self.span().div_ceil(self.stride), 1) }
    }

    /// The ordinary convolution's padding before and after, and where the kept part starts among its results.
    fn plan(&self) -> [usize; 3] {
        let (taps, dilation) = self.phase_kernel();
        let reach = (taps - 1) * dilation;
        let first = reach.min(self.cut / self.stride);
        let end = (self.output + self.cut).div_ceil(self.stride).max(first + 1);
        [reach - first, (end - self.size).max(0).fixed() as usize, self.cut - first * self.stride]
    }
}

fn read_axes(args: &Args, image: &[Size], kernel: &[usize]) -> Result<Vec<TransposedAxis>> {
    let rank = image.len();
    let fits = rank > 0 && kernel.len() == rank && !kernel.contains(&0) && image.iter().all(|&size| size > 0);
    ensure!(fits, Invalid, "a kernel of {kernel:?} does not fit an image of {image:?}");
    let stated = args.ints("kernel_shape").map(sizes).transpose()?;
    ensure!(stated.is_none_or(|stated| stated == kernel), Invalid, "`kernel_shape` is not the filters' {kernel:?}");
    let (strides, dilations) = (list(args, "strides", rank, 1)?, list(args, "dilations", rank, 1)?);
    let (pads, extra) = (list(args, "pads", 2 * rank, 0)?, list(args, "output_padding", rank, 0)?);
    // Some exporters give the batch and the channels too.
    let wanted = args.ints("output_shape").map(|given| sizes(&given[if given.len() == rank + 2 { 2 } else { 0 }..]));
    let (wanted, auto_pad) = (wanted.transpose()?, args.text("auto_pad")?);
    ensure!(wanted.as_ref().is_none_or(|wanted| wanted.len() == rank), Invalid, "`output_shape` lacks {rank} sizes");
    ensure!(auto_pad == "NOTSET" || pads.iter().all(|&pad| pad == 0), Invalid, "`pads` and `auto_pad` are both set");
    let is_ambiguous = args.opset < 7 && wanted.is_some();
    ensure!(!is_ambiguous, Unsupported, "before opset 7, `output_shape` cuts other sides; convert the model");
    let read = |k: usize| {
        let (size, kernel, stride, dilation) = (image[k], kernel[k], strides[k], dilations[k]);
        let fits = size * stride <= 1 << 30 && product(&[kernel, dilation]) <= 1 << 30;
        ensure!(fits, Limit, "axis {k} of the result is past the limit of 2^30");
        let full = (size - 1) * stride + (kernel - 1) * dilation + 1 + extra[k];
        let same = auto_pad.starts_with("SAME").then_some(size * stride);
        let excess = |output: Size| (full - output).max(0).fixed() as usize;
        let (cut, output) = match wanted.as_ref().map(|wanted| Size::from(wanted[k])).or(same) {
            Some(output) if auto_pad == "SAME_UPPER" => (excess(output) / 2, output),
            Some(output) => (excess(output).div_ceil(2), output),
            None => (pads[k], full - pads[k] - pads[rank + k]),
        };
        ensure!(output >= 0, Invalid, "the pads {pads:?} cut more than there is");
        Ok(TransposedAxis { size, kernel, stride, dilation, cut, output })
    };
    (0..rank).map(read).collect()
}

fn conv_transpose(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, w, groups) = (args.input(0)?, args.input(1)?, args.count("group")?);
    let (&[batch, channels, ref image @ ..], &[depth, filters, ref kernel @ ..]) = (b.dims(x), b.fixed_shape(w)) else {
        bail!(Invalid, "{} and {} need batch and channel axes", b[x].ty, b[w].ty);
    };
    let fits = channels == depth && channels > 0 && channels.is_multiple_of(groups);
    ensure!(fits, Invalid, "the filters {} do not fit {} in {groups} groups", b[w].ty, b[x].ty);
    let axes = read_axes(args, image, kernel)?;
    let each = |field: &dyn Fn(&TransposedAxis) -> usize| axes.iter().map(field).collect::<Vec<_>>();
    let (rank, strides) = (axes.len(), each(&|axis| axis.stride));

    let mut operands = vec![x, phase_filters(b, w, groups, &axes)?];
    if let Some(bias) = args.optional(2) {
        ensure!(b.fixed_shape(bias) == [groups * filters], Invalid, "the bias {} does not fit the filters", b[bias].ty);
        let bias = b.reshape(bias, &[groups, 1, filters])?;
        let bias = b.broadcast(bias, &[groups, product(&strides), filters])?;
        operands.push(b.reshape(bias, &[b.fixed_len(bias)])?);
    }
    let pads = [each(&|axis| axis.plan()[0]), each(&|axis| axis.plan()[1])].concat();
    let dilations = each(&|axis| axis.phase_kernel().1);
    let phases = b.op("Conv", &operands, attrs! { group: groups, pads: pads, dilations: dilations })?;

    let steps = b.dims(phases)[2..].to_vec();
    let phases =
        b.reshape(phases, &[&[batch, groups.into()], &sizes_of(&strides)[..], &[filters.into()], &steps].concat())?;
    let interleaved = (0..rank).flat_map(|k| [rank + 3 + k, 2 + k]);
    let y = b.transpose(phases, &[0].into_iter().chain(interleaved).chain([1, rank + 2]).collect::<Vec<_>>())?;
    let full: Vec<Size> = steps.iter().zip(&strides).map(|(&steps, &stride)| steps * stride).collect();
    let y = b.reshape(y, &[&[batch], &full[..], &[(groups * filters).into()]].concat())?;
    let y = crop(b, y, &axes)?;
    Ok(vec![b.move_axis(y, rank + 1, 1)?])
}

/// `[channel, filter, kernel..]` as `[group and phase.. and filter, channel of the group, taps..]`.
fn phase_filters(b: &mut Builder, mut w: ValueId, groups: usize, axes: &[TransposedAxis]) -> Result<ValueId> {
    let (depth, filters, rank) = (b.fixed_shape(w)[0] / groups, b.fixed_shape(w)[1], axes.len());
    let zeros_after = |b: &mut Builder, w: ValueId, axis: usize, count: usize| {
        let (before, mut after) = (vec![0; b.rank(w)], vec![0; b.rank(w)]);
        after[axis] = count;
        b.pad_with_zeros(w, &before, &after)
    };
    for (k, axis) in axes.iter().enumerate().rev() {
        let (at, taps) = (2 + k, axis.phase_kernel().0);
        let (outer, inner) = (b.fixed_shape(w)[..at].to_vec(), b.fixed_shape(w)[at + 1..].to_vec());
        let with = |middle: &[usize]| [&outer[..], middle, &inner].concat();
        if axis.stride > 1 && axis.dilation > 1 {
            w = b.reshape(w, &with(&[axis.kernel, 1]))?;
            w = zeros_after(b, w, at + 1, axis.dilation - 1)?;
            w = b.reshape(w, &with(&[axis.kernel * axis.dilation]))?;
            w = b.slice(w, at, 0, axis.span(), 1)?;
        }
        w = zeros_after(b, w, at, taps * axis.stride - b.fixed_shape(w)[at])?;
        w = b.reshape(w, &with(&[taps, axis.stride]))?;
        w = b.slice(w, at, taps - 1, taps, -1)?;
    }
    let w = b.reshape(w, &[&[groups, depth], &b.fixed_shape(w)[1..]].concat())?;
    let (phases, taps) = ((0..rank).map(|k| 4 + 2 * k), (0..rank).map(|k| 3 + 2 * k));
    let w = b.transpose(w, &[0].into_iter().chain(phases).chain([2, 1]).chain(taps).collect::<Vec<_>>())?;
    let count = product(&b.fixed_shape(w)[..=rank]) * filters;
    b.reshape(w, &[&[count], &b.fixed_shape(w)[rank + 2..]].concat())
}

/// The kept part of the channels-last `y`. If its phases must move, a kernel with an epilogue moves and crops them.
fn crop(b: &mut Builder, y: ValueId, axes: &[TransposedAxis]) -> Result<ValueId> {
    let kept = axes.iter().zip(1..).map(|(axis, at)| (at, axis.plan()[2], axis.output));
    if b.is_whole(y) {
        return kept.into_iter().try_fold(y, |y, (at, start, count)| b.slice(y, at, start, count, 1));
    }
    let (mut before, mut after) = (vec![0; axes.len() + 2], vec![Size::ZERO; axes.len() + 2]);
    for (at, start, count) in kept {
        (before[at], after[at]) = (-(start as i64), count + start - b.dims(y)[at]);
    }
    b.op("ks.Pad", &[y], attrs! { before: before, after: after })
}

fn col2im(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, image, block) = (args.input(0)?, dims(b.sizes(args.input(1)?)?)?, sizes(&b.ints(args.input(2)?)?)?);
    let window = Window::new(args, &image, &block)?;
    let (taps, blocks) = (Size::from(product(&block)), numel(&window.output));
    let (batch, channels) = match *b.dims(x) {
        [batch, rows, columns] if rows.is_multiple_of(taps) && columns == blocks => (batch, rows / taps),
        _ => bail!(Invalid, "{} does not hold {blocks} blocks of {block:?}", b[x].ty),
    };
    let x = b.reshape(x, &[batch * channels, taps, blocks])?;
    let mut attrs = window.attrs();
    attrs.extend(attrs! { image: image.clone() });
    let y = b.op("ks.Col2Im", &[x], attrs)?;
    Ok(vec![b.reshape(y, &[&[batch, channels], &image[..]].concat())?])
}
