//! Reproducible random tensors, for examples, checks and benchmarks.

use super::{DType, Scalar, Tensor, TensorType};
use crate::{Result, memory};

impl Tensor {
    /// Uniform floats in -1..1, integers in 0..8, or booleans. A seed gives the same values on every machine.
    pub(crate) fn random(ty: TensorType, seed: u64) -> Result<Tensor> {
        Self::random_scaled(ty, seed, 1.0)
    }

    /// As [`Tensor::random`], with floats multiplied by `scale`.
    pub(crate) fn random_scaled(ty: TensorType, seed: u64, scale: f64) -> Result<Tensor> {
        let mut bytes = memory::with_capacity(ty.byte_len())?;
        for bits in split_mix(seed).take(ty.len()) {
            let value = match ty.dtype() {
                DType::Bool => Scalar::Int((bits >> 63).into()),
                // 24 bits are exact in f32.
                dtype if dtype.is_float() => Scalar::Float(((bits >> 40) as f64 / f64::from(1 << 23) - 1.0) * scale),
                _ => Scalar::Int((bits >> 61).into()),
            };
            value.append(ty.dtype(), &mut bytes);
        }
        Tensor::from_bytes(ty, bytes)
    }

    /// Uniform values from `least` to `most`, which the type must hold.
    pub(crate) fn random_between(ty: TensorType, seed: u64, [least, most]: [f64; 2]) -> Result<Tensor> {
        let (is_float, len) = (ty.dtype().is_float(), ty.len());
        let values = split_mix(seed).take(len).map(|bits| match is_float {
            true => Scalar::Float(least + (most - least) * ((bits >> 11) as f64 / (1u64 << 53) as f64)),
            false => Scalar::Int(least as i128 + i128::from(bits) % (most as i128 - least as i128 + 1)),
        });
        Tensor::from_scalars(ty, values)
    }
}

/// SplitMix64. JSON graphs rely on this exact stream, which a crate's generator would not promise.
fn split_mix(seed: u64) -> impl Iterator<Item = u64> {
    (1u64..).map(move |step| {
        let bits = seed.wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_split_mix() {
        assert_eq!(split_mix(0).take(2).collect::<Vec<_>>(), [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn values_fill_their_range() {
        for (ty, low, high) in [("f32[999]", -1.0, 1.0), ("i64[999]", 0.0, 7.0), ("bool[999]", 0.0, 1.0)] {
            let mut values = Tensor::random(ty.parse().unwrap(), 3).unwrap().to_f64();
            values.sort_by(f64::total_cmp);
            assert!((low..low + 0.02).contains(&values[0]) && (high - 0.02..=high).contains(&values[998]), "{ty}");
        }
    }
}
