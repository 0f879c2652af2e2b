//! The values of a case's inputs.

use crate::{DType, Result, Tensor, TensorType, ops::Op, spelling::suggestion, tensor::Scalar};

/// Refuses a range that is empty, or that is of no input.
pub(super) fn check_ranges(op: &Op) -> Result<()> {
    let inputs = || op.inputs.iter().map(|input| &input.name);
    for (name, &[least, most]) in &op.check.ranges {
        if !inputs().any(|input| input == name) {
            return Err(
                op.error(format!("`check.ranges` names `{name}`, which is no input{}", suggestion(name, inputs())))
            );
        } else if least > most || !(most - least).is_finite() {
            return Err(op.error(format!("`check.ranges.{name}` must be two finite numbers, the least first")));
        }
    }
    Ok(())
}

/// Values for the input at `position`. Integers, which may be indices, are below `limit` in size.
pub(super) fn random(op: &Op, position: usize, ty: &TensorType, limit: Option<usize>) -> Result<Tensor> {
    let (dtype, seed) = (ty.dtype(), position as u64 + 1);
    let stated = op.input_at(position).and_then(|input| op.check.ranges.get(&input.name)).copied();
    let tensor = match stated.or((dtype.size() == 1).then_some([f64::MIN, f64::MAX])) {
        Some(range) if dtype.is_float() => Tensor::random_between(ty.clone(), seed, range)?,
        Some(range) if stated.is_some() || dtype != DType::Bool => {
            let [least, most] = whole_range(dtype);
            Tensor::random_between(ty.clone(), seed, range.map(|end| end.clamp(least, most)))?
        }
        _ => Tensor::random(ty.clone(), seed)?,
    };
    match limit {
        Some(limit) if !dtype.is_float() && dtype != DType::Bool && (dtype.size() > 1 || stated.is_some()) => {
            Tensor::from_scalars(ty.clone(), tensor.scalars().map(|value| Scalar::Int(value.int() % limit as i128)))
        }
        _ => Ok(tensor),
    }
}

/// The least and the greatest integer of a type, as far as an f64 holds them.
fn whole_range(dtype: DType) -> [f64; 2] {
    let bits = if dtype == DType::Bool { 1 } else { dtype.size() as i32 * 8 - i32::from(dtype.is_signed()) };
    let end = 2f64.powi(bits);
    [if dtype.is_signed() { -end } else { 0.0 }, end.next_down().floor()]
}
