//! GroupedMatMul: each token times the weights of the experts that it picks.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("grouped_matmul", grouped_matmul)];

/// A tiled matmul does about this many multiplications in the time that a lone sum takes for one.
const TILED_ADVANTAGE: usize = 16;
/// The most results that are computed only for some of them to be picked.
const MAX_UNPICKED: usize = 1 << 25;

fn grouped_matmul(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, picked) = (args.input(0)?, args.input(2)?);
    let w = b.transpose(args.input(1)?, if args.flag("transB")? { &[0, 1, 2] } else { &[0, 2, 1] })?;
    let (&[groups, columns, depth], &[tokens, picks]) = (b.dims(w), b.dims(picked)) else {
        bail!(Invalid, "the group indices {} need two axes", b[picked].ty);
    };
    b.expect_shape(x, &[tokens, depth])?;
    // A negative group does not count from the end: it is as far out of range as the one past the last.
    let past = b.scalar(b.dtype(picked), groups.fixed() as f64)?;
    let is_negative = b.with_number("Less", picked, 0.0)?;
    let picked = b.op("Where", &[is_negative, past, picked], attrs! {})?;

    let is_dense = (tokens * picks).example() >= (groups * 4).example()
        && groups.is_within(1, picks * TILED_ADVANTAGE)
        && (tokens * groups * columns).can_assume_at_most(MAX_UNPICKED);
    let y = if is_dense {
        let w = b.reshape(w, &[groups * columns, depth])?;
        let all = b.op("Gemm", &[x, w], attrs! { transB: true })?;
        let operands = [b.reshape(all, &[tokens, groups, columns])?, b.reshape(picked, &[tokens, picks, Size::ONE])?];
        b.op("GatherND", &operands, attrs! { batch_dims: 1 })?
    } else {
        let w = if b.is_constant(w) { b.copy(w)? } else { w };
        b.op("ks.GroupedMatMul", &[x, w, picked], attrs! {})?
    };
    let Some(bias) = args.optional(3) else { return Ok(vec![y]) };
    b.expect_shape(bias, &[groups, columns])?;
    let bias = b.op("Gather", &[bias, picked], attrs! {})?;
    Ok(vec![b.op("Add", &[y, bias], attrs! {})?])
}
