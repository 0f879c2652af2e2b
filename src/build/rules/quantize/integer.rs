//! Matmuls and convolutions of 8-bit integers. A quantised result is the integer one, scaled again in its epilogue.

use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, matmul::gemm::Product, numel, product, window::conv},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("integer_conv", |b, args| factors(b, args, [[0, 2], [1, 3]]).and_then(|of| Ok(vec![convolve(b, args, of)?]))),
    ("integer_matmul", |b, args| factors(b, args, [[0, 2], [1, 3]]).and_then(|of| Ok(vec![multiply(b, of)?]))),
    ("quantized_conv", quantized_conv),
    ("quantized_matmul", quantized_matmul),
];

#[derive(Clone, Copy)]
struct QuantisedFactor {
    bytes: ValueId,
    zero: ValueId,
}

/// The two factors, from the positions of their bytes and zero points among the inputs.
fn factors(b: &mut Builder, args: &Args, positions: [[usize; 2]; 2]) -> Result<[QuantisedFactor; 2]> {
    let mut factor = |[bytes, zero]: [usize; 2]| -> Result<QuantisedFactor> {
        let bytes = args.input(bytes)?;
        Ok(QuantisedFactor { bytes, zero: args.optional(zero).map_or_else(|| b.scalar(b.dtype(bytes), 0.0), Ok)? })
    };
    Ok([factor(positions[0])?, factor(positions[1])?])
}

/// A scale or a zero point in `shape`, which has an element for each row or column. A vector gives them in order.
fn for_lines(b: &mut Builder, parameter: ValueId, shape: &[Size], is_by_rows: bool) -> Result<ValueId> {
    let parameter = match *b.dims(parameter) {
        _ if b.numel(parameter).is(1) => b.without_axes(parameter)?,
        [rows] if is_by_rows => b.reshape(parameter, &[rows, Size::ONE])?,
        _ => parameter,
    };
    b.broadcast(parameter, shape)
}

fn multiply(b: &mut Builder, [left, right]: [QuantisedFactor; 2]) -> Result<ValueId> {
    let shapes = Product::new(b, left.bytes, right.bytes)?;
    let Product { rows, columns, depth, .. } = shapes;
    if depth == 0 || numel(&shapes.result) == 0 {
        return b.filled(DType::I32, &shapes.result, 0.0);
    }
    let matrix = if b.rank(right.bytes) == 1 { b.reshape(right.bytes, &[depth, Size::ONE])? } else { right.bytes };
    let matrices = b.broadcast(matrix, &shapes.batched(depth, columns))?;
    let last = shapes.batch.len() + 1;
    let mut operands = [
        b.broadcast(left.bytes, &shapes.batched(rows, depth))?,
        b.move_axis(matrices, last, last - 1)?,
        for_lines(b, left.zero, &shapes.batched(rows, Size::ONE), true)?,
        for_lines(b, right.zero, &shapes.batched(Size::ONE, columns), false)?,
    ];
    // With one right factor, the batch is more rows of the left.
    if b.rank(matrix) == 2 && b.rank(right.zero) <= 2 {
        operands[0] = b.reshape(operands[0], &[numel(&shapes.batch) * rows, depth])?;
        operands[1] = b.transpose(matrix, &[1, 0])?;
        operands[3] = for_lines(b, right.zero, &[Size::ONE, columns], false)?;
    }
    for (factor, zero) in [(0, 2), (1, 3)] {
        let shape = b.dims(operands[factor]).to_vec();
        operands[zero] = b.reshape(operands[zero], &shape[..shape.len() - 1])?;
    }
    let y = b.op("ks.ByteMatMul", &operands, attrs! {})?;
    b.reshape(y, &shapes.result)
}

/// One number, or one for each filter, in a shape that broadcasts along the first of `rank` axes.
fn for_filters(b: &mut Builder, parameter: ValueId, filters: usize, rank: usize) -> Result<ValueId> {
    let fits = b.numel(parameter) == 1 || b.dims(parameter) == [filters];
    ensure!(fits, Invalid, "{} does not fit {filters} filters", b[parameter].ty);
    b.reshape(parameter, &[vec![b.fixed_len(parameter)], vec![1; rank - 1]].concat())
}

fn convolve(b: &mut Builder, args: &Args, [x, w]: [QuantisedFactor; 2]) -> Result<ValueId> {
    let (window, groups) = (conv::window_of(b, args, x.bytes, w.bytes)?, args.count("group")?);
    let (filters, depth, last) = (b.fixed_shape(w.bytes)[0], b.fixed_shape(w.bytes)[1], window.kernel.len() + 1);
    let (x_zero, w_zero) = (b.without_axes(x.zero)?, for_filters(b, w.zero, filters, last + 1)?);
    // These have no sum over channels for a dot product to take.
    if depth == 1 && groups > 1 || b.numel(x.bytes) == 0 || filters == 0 {
        let mut centred = |bytes: ValueId, zero: ValueId| {
            let operands = [b.cast(bytes, DType::I32)?, b.cast(zero, DType::I32)?];
            b.op("Sub", &operands, attrs! {})
        };
        let (x, w) = (centred(x.bytes, x_zero)?, centred(w.bytes, w_zero)?);
        return conv::convolve(b, args, x, w, None);
    }
    let pixels = [&b.dims(x.bytes)[..1], &window.output[..]].concat();
    let (images, weights) = (b.move_axis(x.bytes, 1, last)?, b.move_axis(w.bytes, 1, last)?);
    let images = b.reshape(images, &[&b.dims(images)[..last], &[groups.into(), depth.into()]].concat())?;
    let w_zero = b.reshape(w_zero, &[b.numel(w_zero)])?;
    let w_zero = b.broadcast(w_zero, &[filters])?;
    let operands = [
        b.move_axis(images, last, 0)?,
        b.reshape(weights, &[groups, filters / groups, depth * product(&window.kernel)])?,
        b.broadcast(x_zero, &[groups.into(), numel(&pixels)])?,
        b.reshape(w_zero, &[groups, filters / groups])?,
    ];
    let by_group = b.op("ks.ByteConv", &operands, window.attrs())?;
    let by_pixel = b.transpose(by_group, &[1, 0, 2])?;
    let y = b.reshape(by_pixel, &[&pixels[..], &[filters.into()]].concat())?;
    b.move_axis(y, last, 1)
}

/// `sums` of products with the given scales, in the scale and zero point of inputs 6 and 7.
fn requantize(b: &mut Builder, args: &Args, sums: ValueId, scales: [ValueId; 2]) -> Result<ValueId> {
    let (scale, zero) = (b.without_axes(args.input(6)?)?, b.without_axes(args.input(7)?)?);
    let scales = [b.widen(scales[0])?, b.widen(scales[1])?];
    let ratio = [b.op("Mul", &scales, attrs! {})?, b.widen(scale)?];
    let operands = [b.cast(sums, DType::F32)?, b.op("Div", &ratio, attrs! {})?];
    let scaled = b.op("Mul", &operands, attrs! {})?;
    b.op("ks.Saturate", &[scaled, zero], attrs! {})
}

fn quantized_matmul(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let factors = factors(b, args, [[0, 2], [3, 5]])?;
    let shapes = Product::new(b, factors[0].bytes, factors[1].bytes)?;
    let sums = multiply(b, factors)?;
    let sums = b.reshape(sums, &shapes.batched(shapes.rows, shapes.columns))?;
    let scales = [
        for_lines(b, args.input(1)?, &shapes.batched(shapes.rows, Size::ONE), true)?,
        for_lines(b, args.input(4)?, &shapes.batched(Size::ONE, shapes.columns), false)?,
    ];
    let y = requantize(b, args, sums, scales)?;
    Ok(vec![b.reshape(y, &shapes.result)?])
}

fn quantized_conv(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let factors = factors(b, args, [[0, 2], [3, 5]])?;
    let mut sums = convolve(b, args, factors)?;
    let (filters, rank) = (b.dims(sums)[1].fixed() as usize, b.rank(sums) - 1);
    if let Some(bias) = args.optional(8) {
        let bias = for_filters(b, bias, filters, rank)?;
        sums = b.op("Add", &[sums, bias], attrs! {})?;
    }
    let scales = [b.without_axes(args.input(1)?)?, for_filters(b, args.input(4)?, filters, rank)?];
    Ok(vec![requantize(b, args, sums, scales)?])
}
