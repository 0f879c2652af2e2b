//! The reference's tensors. Each element carries a bound on how far a correct device may be from it, which stays 0 for
//! as long as every step has only one right result. A NaN stands for a value that is not certain at all.

use crate::{DType, Tensor, TensorType, tensor::Scalar};

#[derive(Clone, Copy, Debug)]
pub struct Near {
    pub value: f64,
    pub error: f64,
}

impl Near {
    pub fn exactly(value: f64) -> Near {
        Near { value, error: 0.0 }
    }

    pub fn plus(self, other: Near) -> Near {
        Near { value: self.value + other.value, error: self.error + other.error }
    }

    pub fn times(self, other: Near) -> Near {
        if self.value.is_infinite() || other.value.is_infinite() {
            let has_sign = |factor: Near| factor.value.abs() > factor.error;
            return Near::exactly(if has_sign(self) && has_sign(other) { self.value * other.value } else { f64::NAN });
        }
        let error = self.error * other.value.abs() + other.error * (self.value.abs() + self.error);
        Near { value: self.value * other.value, error }
    }

    /// A device's quotient may be 2.5 units off, so none is taken to be exact.
    pub fn over(self, divisor: f64) -> Near {
        let value = self.value / divisor;
        Near { value, error: self.error / divisor.abs() + 3.0 * value.abs() * f64::from(f32::EPSILON) }
    }

    pub fn max(self, other: Near) -> Near {
        Near { value: self.value.max(other.value), error: self.error.max(other.error) }
    }

    /// For a function whose slope is at most 1.
    pub fn map(self, function: fn(f64) -> f64) -> Near {
        Near { value: function(self.value), ..self }
    }

    /// The sum in f32, in any order.
    pub fn sum(terms: impl IntoIterator<Item = Near>) -> Near {
        let terms: Vec<Near> = terms.into_iter().collect();
        let finite = terms.iter().filter(|term| term.value.is_finite());
        let size: f64 = finite.map(|term| term.value.abs() + term.error).sum();
        if size > f64::from(f32::MAX) / 2.0 {
            return Near::exactly(f64::NAN);
        }
        let is_exact =
            size < 65_536.0 && terms.iter().all(|term| term.error == 0.0 && (term.value * 256.0).fract() == 0.0);
        let error = if is_exact { 0.0 } else { size * terms.len() as f64 * f64::from(f32::EPSILON) };
        terms.into_iter().fold(Near { value: 0.0, error }, Near::plus)
    }

    /// After a store as `dtype`. Kernels round each step to f32. Fusion may skip the rounding to f16, and a device may
    /// flush a subnormal, so those count as errors.
    pub fn stored(self, dtype: DType) -> Near {
        if !dtype.is_float() {
            return Near::exactly(rounded(self.value, dtype));
        }
        let computed = rounded(self.value, DType::F32);
        let is_subnormal = self.value != 0.0 && self.value.abs() < f32::MIN_POSITIVE.into();
        let is_certain = self.value.is_infinite() || self.error == 0.0 && !is_subnormal;
        if is_certain && rounded(computed, dtype) == computed {
            return Near::exactly(computed);
        }
        let (relative, least) =
            if dtype == DType::F16 { (2f64.powi(-10), 2f64.powi(-14)) } else { (2f64.powi(-22), 1e-30) };
        Near { error: self.error + relative * (self.value.abs() + self.error) + least, ..self }
    }
}

fn rounded(value: f64, dtype: DType) -> f64 {
    let mut bytes = Vec::new();
    Scalar::Float(value).append(dtype, &mut bytes);
    Scalar::read(dtype, &bytes).float()
}

#[derive(Clone, Debug)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub cells: Vec<Near>,
}

/// Each index into `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = shape.to_vec();
        index.iter_mut().rev().for_each(|place| (*place, flat) = (flat % *place, flat / *place));
        index
    })
}

/// `list` with `item` in place of the one at `axis`.
pub fn with(list: &[usize], axis: usize, item: usize) -> Vec<usize> {
    [&list[..axis], &[item], &list[axis + 1..]].concat()
}

/// The shape that both broadcast to.
pub fn joint(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let size = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let both = |axis| match (size(a, axis), size(b, axis)) {
        (1, size) | (size, 1) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    (0..rank).map(both).collect()
}

impl Array {
    pub fn new(dtype: DType, shape: &[usize], mut each: impl FnMut(&[usize]) -> Near) -> Array {
        Array { dtype, shape: shape.to_vec(), cells: indices(shape).map(|index| each(&index)).collect() }
    }

    /// The element at an index into a shape that this one broadcasts to.
    pub fn at(&self, index: &[usize]) -> Near {
        let own = &index[index.len() - self.shape.len()..];
        self.cells[self.shape.iter().zip(own).fold(0, |flat, (size, place)| flat * size + place % size)]
    }

    /// The elements along `axis` through `index`.
    pub fn line(&self, index: &[usize], axis: usize) -> impl Iterator<Item = Near> {
        (0..self.shape[axis]).map(move |place| self.at(&with(index, axis, place)))
    }

    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, &self.shape[..]).unwrap()
    }

    pub fn tensor(&self) -> Tensor {
        Tensor::from_scalars(self.ty(), self.cells.iter().map(|cell| Scalar::Float(cell.value))).unwrap()
    }

    /// How `got` differs, if it does.
    pub fn mismatch(&self, got: &Tensor) -> Option<String> {
        if *got.ty() != self.ty() {
            return Some(format!("it is {}, not {}", got.ty(), self.ty()));
        }
        let mut pairs = indices(&self.shape).zip(got.to_f64()).zip(&self.cells);
        let ((index, got), want) =
            pairs.find(|((_, got), want)| got.is_nan() || (got - want.value).abs() > want.error)?;
        Some(format!("{index:?} is {got}, not {} within {:e}", want.value, want.error))
    }
}
