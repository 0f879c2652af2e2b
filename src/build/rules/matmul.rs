//! Matrix products, all as `ks.MatMul`.

use super::{Args, Builder, Rules, product};
use crate::{
    Result,
    build::views::broadcast_shapes,
    graph::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[("gemm", gemm), ("matmul", matmul)];

fn matmul(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (left, right) = (args.input(0)?, args.input(1)?);
    let (left_shape, right_shape) = (b.shape(left).to_vec(), b.shape(right).to_vec());
    // A vector is a matrix of one row or column, which the result then lacks.
    let (left_batch, rows, depth) = match left_shape[..] {
        [ref batch @ .., rows, depth] => (batch, Some(rows), depth),
        [depth] => (&[][..], None, depth),
        [] => bail!(Invalid, "a factor has no axes"),
    };
    let (right_batch, columns) = match right_shape[..] {
        [ref batch @ .., own, columns] if own == depth => (batch, Some(columns)),
        [own] if own == depth => (&[][..], None),
        _ => bail!(Invalid, "{} and {} cannot be multiplied", b[left].ty, b[right].ty),
    };
    let batch = broadcast_shapes(&[left_batch, right_batch])?;
    let shape: Vec<usize> = batch.iter().copied().chain(rows).chain(columns).collect();
    if depth == 0 || shape.contains(&0) {
        return Ok(vec![b.filled(b.dtype(left), &shape, 0.0)?]);
    }
    let (rows, columns) = (rows.unwrap_or(1), columns.unwrap_or(1));
    let mut factor = |x: ValueId, own_batch: &[usize], matrix: [usize; 2]| {
        let x = b.reshape(x, &[own_batch, &matrix].concat())?;
        b.broadcast(x, &[&batch[..], &matrix].concat())
    };
    let (mut left, mut right) =
        (factor(left, left_batch, [rows, depth])?, factor(right, right_batch, [depth, columns])?);
    if product(right_batch) == 1 {
        left = b.reshape(left, &[product(&batch) * rows, depth])?;
        right = b.reshape(args.input(1)?, &[depth, columns])?;
    }
    let result = if depth == 1 { b.op("Mul", &[left, right], attrs! {})? } else { multiply(b, left, right)? };
    Ok(vec![b.reshape(result, &shape)?])
}

/// Kernels read the right factor along whichever axis is contiguous; a weight is packed along the summed one.
fn multiply(b: &mut Builder, left: ValueId, right: ValueId) -> Result<ValueId> {
    let last = b.shape(right).len() - 1;
    let strides = b.access(right).view.strides(b.shape(right));
    let by_rows = !b.is_constant(right) && strides.is_some_and(|strides| strides[last] == 1);
    let right = if by_rows { right } else { b.move_axis(right, last, last - 1)? };
    b.op("ks.MatMul", &[left, right], attrs! { b_transposed: !by_rows })
}

fn gemm(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut factor = |position: usize, flag: &str| {
        b.transpose(args.input(position)?, if args.flag(flag)? { &[1, 0] } else { &[0, 1] })
    };
    let factors = [factor(0, "transA")?, factor(1, "transB")?];
    let product = b.op("MatMul", &factors, attrs! {})?;
    let product = b.scaled(product, args.float("alpha")?)?;
    let Some(bias) = args.optional(2).filter(|_| args.float("beta").is_ok_and(|beta| beta != 0.0)) else {
        return Ok(vec![product]);
    };
    let shape = b.shape(product).to_vec();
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
