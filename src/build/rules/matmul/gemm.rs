//! Matmuls, all as `ks.MatMul`.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules, numel},
    build::views::broadcast_shapes,
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("gemm", gemm), ("matmul", matmul)];

/// The shapes of a matmul. A vector is one row or one column, which the result then lacks.
pub(crate) struct Product {
    pub batch: Vec<Size>,
    pub rows: Size,
    pub columns: Size,
    pub depth: Size,
    pub result: Vec<Size>,
}

impl Product {
    pub fn new(b: &Builder, left: ValueId, right: ValueId) -> Result<Product> {
        let (left_batch, rows, depth) = match *b.dims(left) {
            [ref batch @ .., rows, depth] => (batch, Some(rows), depth),
            [depth] => (&[][..], None, depth),
            [] => bail!(Invalid, "a factor has no axes"),
        };
        let (right_batch, columns) = match *b.dims(right) {
            [ref batch @ .., own, columns] if own == depth => (batch, Some(columns)),
            [own] if own == depth => (&[][..], None),
            _ => bail!(Invalid, "{} and {} cannot be multiplied", b[left].ty, b[right].ty),
        };
        let batch = broadcast_shapes(&[left_batch, right_batch])?;
        let result = batch.iter().copied().chain(rows).chain(columns).collect();
        Ok(Product { batch, rows: rows.unwrap_or(Size::ONE), columns: columns.unwrap_or(Size::ONE), depth, result })
    }

    pub fn batched(&self, rows: Size, columns: Size) -> Vec<Size> {
        [&self.batch[..], &[rows, columns]].concat()
    }
}

fn matmul(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (left, right) = (args.input(0)?, args.input(1)?);
    let shapes = Product::new(b, left, right)?;
    let Product { rows, columns, depth, .. } = shapes;
    if depth == 0 || numel(&shapes.result) == 0 {
        return Ok(vec![b.filled(b.dtype(left), &shapes.result, 0.0)?]);
    }
    let left = b.broadcast(left, &shapes.batched(rows, depth))?;
    let (left, right) = if b.dims(right).iter().rev().skip(2).all(|size| size.is(1)) {
        (b.reshape(left, &[numel(&shapes.batch) * rows, depth])?, b.reshape(right, &[depth, columns])?)
    } else {
        (left, b.broadcast(right, &shapes.batched(depth, columns))?)
    };
    let result = if depth.is(1) { b.op("Mul", &[left, right], attrs! {})? } else { multiply(b, left, right)? };
    Ok(vec![b.reshape(result, &shapes.result)?])
}

/// Kernels read the right factor along whichever axis is contiguous; a weight is packed along the summed one.
fn multiply(b: &mut Builder, left: ValueId, right: ValueId) -> Result<ValueId> {
    if let Some(product) = b.multiply_packed(left, right)? {
        return Ok(product);
    }
    let last = b.rank(right) - 1;
    let strides = b.access(right).view.strides(b.dims(right));
    let by_rows = !b.is_known(right) && strides.is_some_and(|strides| strides[last].is(1));
    let right = if by_rows { right } else { b.move_axis(right, last, last - 1)? };
    b.op("ks.MatMul", &[left, right], attrs! { b_transposed: !by_rows })
}

fn gemm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (left, right) = (args.input(0)?, args.input(1)?);
    // Opset 29 lets the left factor have any number of axes.
    let fits = b.rank(right) == 2 && (args.opset >= 29 || b.rank(left) == 2);
    ensure!(fits, Invalid, "{} and {} are not both matrices", b[left].ty, b[right].ty);
    let mut factor = |x: ValueId, flag: &str| match b.rank(x) {
        rank @ 2.. if args.flag(flag)? => b.move_axis(x, rank - 1, rank - 2),
        _ => Ok(x),
    };
    let factors = [factor(left, "transA")?, factor(right, "transB")?];
    let product = b.op("MatMul", &factors, attrs! {})?;
    let product = b.scaled(product, args.float("alpha")?)?;
    let Some(bias) = args.optional(2).filter(|_| args.float("beta").is_ok_and(|beta| beta != 0.0)) else {
        return Ok(vec![product]);
    };
    let shape = b.dims(product).to_vec();
    let bias = b.broadcast(bias, &shape)?;
    let bias = b.scaled(bias, args.float("beta")?)?;
    Ok(vec![b.op("Add", &[product, bias], attrs! {})?])
}

impl Builder<'_> {
    /// `x` times a number that is not rounded to `x`'s type.
    pub fn scaled(&mut self, x: ValueId, factor: f64) -> Result<ValueId> {
        match self.dtype(x) {
            _ if factor == 1.0 => Ok(x),
            dtype if dtype.is_float() => self.op("ks.Scale", &[x], attrs! { factor: factor }),
            dtype => {
                ensure!(factor.fract() == 0.0, Unsupported, "integers cannot be scaled by {factor}");
                let factor = self.scalar(dtype, factor)?;
                self.op("Mul", &[x, factor], attrs! {})
            }
        }
    }
}
