//! Convolution of an image whose pixels were repeated, as a transposed convolution of the original.
//!
//! Taps that fall on copies of one pixel become a single tap, with the sum of their weights. After a doubling, that
//! leaves 4 products of a 3x3 window's 9.

use super::geometry::Window;
use crate::{
    Result, Tensor,
    build::rules::{Builder, product},
    ir::{Access, Size, ValueId, attrs},
    ops::Primitive,
};

/// Putting the phases in order is a copy, which shallower windows do not repay.
const LEAST_DEPTH: usize = 16;
const MOST_REPEATS: usize = 4;
/// The host writes a matrix with a row for each.
const MOST_TAPS: usize = 128;

/// The result of a convolution in one group, if `x` is upsampled and this way takes less work.
pub(super) fn convolve(
    b: &mut Builder,
    [x, w]: [ValueId; 2],
    bias: Option<ValueId>,
    window: &Window,
) -> Result<Option<ValueId>> {
    let is_dense = window.strides.iter().chain(&window.dilations).all(|&step| step == 1);
    let is_wide = window.kernel.iter().all(|&taps| taps >= 3) && product(&window.kernel) <= MOST_TAPS;
    if !is_dense || !is_wide || !b.is_constant(w) || !b.dtype(w).is_float() || b.fixed_shape(w)[1] < LEAST_DEPTH {
        return Ok(None);
    }
    let Some(cuts) = cuts(window) else { return Ok(None) };
    let Some((original, repeats)) = original(b, x)? else { return Ok(None) };
    let filters = summed_filters(b, w, repeats)?;
    let operands = Vec::from_iter([original, filters].into_iter().chain(bias));
    b.op("ConvTranspose", &operands, attrs! { strides: vec![repeats; window.kernel.len()], pads: cuts }).map(Some)
}

/// What the window's padding leaves out of the full convolution, before each axis and then after each.
fn cuts(window: &Window) -> Option<Vec<usize>> {
    let pads = window.before.iter().chain(&window.after);
    let cut = |(pad, taps): (&Size, &usize)| (taps - 1).checked_sub(pad.constant()? as usize);
    pads.zip(window.kernel.iter().cycle()).map(cut).collect()
}

/// The image whose pixels `x` repeats, and how many times along each axis.
fn original(b: &mut Builder, x: ValueId) -> Result<Option<(ValueId, usize)>> {
    let mut access = b.access(x);
    if let Some(copy) = b.producer(access.base).filter(|copy| copy.op.computes(Primitive::Copy))
        && let Some(Access { base, view }) = copy.inputs[0].map(|source| b.access(source))
        && let Some(view) = Some(view).filter(|view| view.repeats()).and_then(|view| access.view.through(&view))
    {
        access = Access { base, view };
    }
    let unrepeated = |repeats: usize| {
        let (leading, image) = b.dims(x).split_at(2);
        let image = image.iter().map(|size| size.exact_div(repeats)).collect::<Option<Vec<Size>>>()?;
        let pairs = image.iter().flat_map(|&size| [size, repeats.into()]);
        let strides = access.view.strides(&Vec::from_iter(leading.iter().copied().chain(pairs)))?;
        let mut kept = strides[..2].to_vec();
        for pair in strides[2..].chunks(2) {
            kept.push(pair[1].is(0).then_some(pair[0])?);
        }
        Some(([leading, &image].concat(), kept, repeats))
    };
    let found = (2..=MOST_REPEATS).rev().filter(|_| access.view.repeats()).find_map(unrepeated);
    let Some((shape, strides, repeats)) = found else { return Ok(None) };
    Ok(Some((b.strided(access.base, &shape, &strides, access.view.offset())?, repeats)))
}

/// `[filter, channel, kernel..]` as `[channel, filter, longer kernel..]`. The sums are a matmul, which runs at load.
fn summed_filters(b: &mut Builder, w: ValueId, repeats: usize) -> Result<ValueId> {
    let (leading, kernel) = b.fixed_shape(w).split_at(2);
    let longer = Vec::from_iter(kernel.iter().map(|taps| taps + repeats - 1));
    let (rows, columns) = (product(kernel), product(&longer));
    // A transposed convolution reads its taps backwards, and each counts at `repeats` places along each axis.
    let counts = |mut row: usize, mut column: usize| {
        kernel.iter().zip(&longer).rev().all(|(&taps, &places)| {
            let (first, place) = (taps - 1 - row % taps, column % places);
            (row, column) = (row / taps, column / places);
            (first..first + repeats).contains(&place)
        })
    };
    let ones = Vec::from_iter((0..rows * columns).map(|at| f32::from(counts(at / columns, at % columns))));
    let (count, shape) = (product(leading), [leading, &longer].concat());

    let ones = b.add_constant(Tensor::new([rows, columns], &ones)?);
    let factors = [b.reshape(w, &[count, rows])?, b.cast(ones, b.dtype(w))?];
    let sums = b.op("MatMul", &factors, attrs! {})?;
    let sums = b.reshape(sums, &shape)?;
    b.move_axis(sums, 1, 0)
}
