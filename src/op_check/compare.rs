//! Whether two results of an op agree.

use crate::{
    DType, Tensor,
    ops::Op,
    tensor::{Mismatch, Tolerance},
};

/// Inputs are of about 1, so results that are all far smaller are what rounding left of zero.
const LEAST_SCALE: f64 = 1e-2;

/// How the first output in `got` that differs from `want`, which is what `source` gives, does so.
pub(super) fn outputs(op: &Op, got: &[Tensor], want: &[Tensor], source: &str) -> Option<String> {
    for (k, (got, want)) in got.iter().zip(want).enumerate() {
        let is_widened = matches!((got.dtype(), want.dtype()), (DType::F16 | DType::BF16, DType::F32));
        if got.dtype() != want.dtype() && !is_widened {
            return Some(format!("`{}` is {}, and {source} gives {}", op.output_name(k), got.ty(), want.ty()));
        }
    }
    values(op, got, want, source)
}

/// As [`outputs`], whatever their types.
pub(super) fn values(op: &Op, got: &[Tensor], want: &[Tensor], source: &str) -> Option<String> {
    got.iter()
        .zip(want)
        .enumerate()
        .find_map(|(k, (got, want))| Some(format!("`{}` {}", op.output_name(k), difference(got, want, op, source)?)))
}

fn difference(got: &Tensor, want: &Tensor, op: &Op, source: &str) -> Option<String> {
    if got.shape() != want.shape() {
        return Some(format!("is {}, and {source} gives {}", got.ty(), want.ty()));
    } else if got == want {
        return None;
    }
    let (len, dtype) = (got.ty().len(), got.dtype());
    let tolerance = match dtype.is_signed() || dtype.is_unsigned() {
        true => Tolerance { relative: 0.0, absolute: op.check.integer_tolerance.into() },
        false => Tolerance::for_kernel(dtype, typical_size(want), op.check.tolerance),
    };
    let Mismatch { count, at, got, want } = got.mismatch(want, tolerance)?;
    Some(format!("at {at:?} is {got}, and {source} gives {want} ({count} of {len} elements differ)"))
}

/// The median size of the elements that are not zero, from a sample where they are many.
fn typical_size(tensor: &Tensor) -> f64 {
    const MOST_SAMPLES: usize = 1 << 20;
    let step = tensor.ty().len().div_ceil(MOST_SAMPLES).max(1);
    let mut sizes = Vec::from_iter(tensor.finite_sizes().step_by(step).filter(|size| size.is_normal()));
    sizes.push(LEAST_SCALE);
    let middle = sizes.len() / 2;
    sizes.select_nth_unstable_by(middle, f64::total_cmp).1.max(LEAST_SCALE)
}
