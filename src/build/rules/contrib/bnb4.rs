//! `MatMulBnb4`, whose weights are the 4-bit floats of bitsandbytes. They are expanded once, at load.

use crate::{
    DType, Result, Tensor,
    build::rules::{Args, Builder, Rules, product},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[("matmul_bnb4", matmul_bnb4)];

/// FP4's magnitudes, in twelfths. The highest bit of a code is its sign.
const FP4_TWELFTHS: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// NF4's values, which are quantiles of a normal distribution.
const NF4: [f32; 16] = [
    -1.0,
    -0.6961928,
    -0.52507305,
    -0.3949175,
    -0.28444138,
    -0.18477343,
    -0.091050036,
    0.0,
    0.0795803,
    0.1609302,
    0.2461123,
    0.33791524,
    0.44070983,
    0.562617,
    0.72295684,
    1.0,
];

fn fp4(code: usize) -> f32 {
    let magnitude = FP4_TWELFTHS[code % 8] / 12.0;
    if code < 8 { magnitude } else { -magnitude }
}

/// The codes of the N by K matrix follow one another, and so do its blocks, across the ends of rows.
fn matmul_bnb4(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (a, bytes, absmax) = (args.input(0)?, args.input(1)?, args.input(2)?);
    let (shape, block) = ([args.count("N")?, args.count("K")?], args.count("block_size")?);
    ensure!(block >= 16 && block.is_power_of_two(), Invalid, "`block_size` is {block}, not a power of two from 16");
    let count = product(&shape);
    let blocks = count.div_ceil(block);
    b.expect_shape(bytes, &[count.div_ceil(2)])?;
    b.expect_shape(absmax, &[blocks])?;

    let level: fn(usize) -> f32 = if args.flag("quant_type")? { |code| NF4[code] } else { fp4 };
    let pairs: Vec<f32> = (0..256).flat_map(|byte| [level(byte / 16), level(byte % 16)]).collect();
    let pairs = b.add_constant(Tensor::new([256, 2], &pairs)?);
    let bytes = b.cast(bytes, DType::I32)?;
    let levels = b.op("Gather", &[pairs, bytes], attrs! {})?;

    let scales = b.widen(absmax)?;
    let scales = b.reshape(scales, &[blocks, 1])?;
    let scales = b.broadcast(scales, &[blocks, block])?;
    let factors = [leading(b, levels, shape)?, leading(b, scales, shape)?];
    let weights = b.op("Mul", &factors, attrs! {})?;
    let weights = b.cast(weights, b.dtype(a))?;
    let weights = b.transpose(weights, &[1, 0])?;
    Ok(vec![b.op("MatMul", &[a, weights], attrs! {})?])
}

/// As many of the first elements of `x` as fill `shape`.
fn leading(b: &mut Builder, x: ValueId, shape: [usize; 2]) -> Result<ValueId> {
    let flat = b.reshape(x, &[b.numel(x)])?;
    let used = b.slice(flat, 0, 0, product(&shape), 1)?;
    b.reshape(used, &shape)
}
