//! The determinant, as the product of the pivots of Gaussian elimination.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules, numel},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[("det", det)];

fn det(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let (batch, size) = match b.dims(x) {
        [batch @ .., rows, columns] if rows == columns => (batch.to_vec(), *rows),
        _ => bail!(Invalid, "{} does not hold square matrices", b[x].ty),
    };
    let matrices = b.reshape(x, &[numel(&batch), size, size])?;
    let pivots = b.op("ks.Pivots", &[matrices], attrs! {})?;
    let y = b.reduce(pivots, &[1], "mul")?;
    let y = b.store_as(y, b.dtype(x))?;
    Ok(vec![b.reshape(y, &batch)?])
}
