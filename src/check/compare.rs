//! Whether two results agree.

use crate::{DType, Tensor, ops::Op, tensor::Scalar};

/// Inputs are of about 1, so results that are all far smaller are what rounding left of zero.
const FLOOR: f64 = 1e-2;

/// How the first output in `got` that differs from `want`, which is what `source` gives, does so.
pub(super) fn outputs(op: &Op, got: &[Tensor], want: &[Tensor], source: &str) -> Option<String> {
    got.iter().zip(want).enumerate().find_map(|(k, (got, want))| {
        Some(format!("`{}` {}", op.output_name(k), difference(got, want, op.check.tolerance, source)?))
    })
}

fn difference(got: &Tensor, want: &Tensor, tolerance: Option<f64>, source: &str) -> Option<String> {
    let is_widened = matches!((got.dtype(), want.dtype()), (DType::F16 | DType::BF16, DType::F32));
    if got.shape() != want.shape() || got.dtype() != want.dtype() && !is_widened {
        return Some(format!("is {}, and {source} gives {}", got.ty(), want.ty()));
    } else if got == want {
        return None;
    }
    let tolerance = tolerance.unwrap_or(match got.dtype() {
        DType::BF16 => 2e-2,
        DType::F16 => 3e-3,
        _ => 1e-4,
    });
    // A sum that cancels is as far off as its neighbours, so the typical size counts beside the element's own.
    let mut sizes: Vec<f64> = want.to_f64().into_iter().map(f64::abs).filter(|size| size.is_normal()).collect();
    sizes.push(FLOOR);
    let middle = sizes.len() / 2;
    let typical = sizes.select_nth_unstable_by(middle, f64::total_cmp).1.max(FLOOR);
    let differs = |(_, (got, want)): &(usize, (Scalar, Scalar))| match (*got, *want) {
        (Scalar::Float(got), Scalar::Float(want)) if want.is_finite() => {
            got.is_nan() || (got - want).abs() > tolerance * (want.abs() + typical)
        }
        (got, want) => got != want && !(got.float().is_nan() && want.float().is_nan()),
    };
    let mut wrong = got.scalars().zip(want.scalars()).enumerate().filter(differs);
    let (mut index, (found, wanted)) = wrong.next()?;
    let mut place = got.shape().to_vec();
    place.iter_mut().rev().for_each(|size| (*size, index) = (index % *size, index / *size));
    let [found, wanted] = [found, wanted].map(|value| match value {
        Scalar::Float(value) => format!("{:?}", value as f32),
        Scalar::Int(value) => value.to_string(),
    });
    let (count, len) = (wrong.count() + 1, got.ty().len());
    Some(format!("at {place:?} is {found}, and {source} gives {wanted} ({count} of {len} elements differ)"))
}
