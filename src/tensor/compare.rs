//! Whether two tensors agree: the one comparison behind `verify`, `op check` and `tune`.

use super::{DType, Scalar, Tensor};

/// An element passes if it is within `absolute + relative * |expected|`.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

/// The error that rounding explains in a type.
struct Rounding {
    /// Relative, after one kernel.
    kernel: f64,
    /// After a whole model.
    model: Tolerance,
}

fn rounding(dtype: DType) -> Rounding {
    let (kernel, relative, absolute) = match dtype {
        // A user's kernel may compute doubles with GLSL's own functions, which have only f32's accuracy.
        DType::F64 => (1e-4, 1e-11, 1e-13),
        DType::F32 => (1e-4, 1e-3, 1e-5),
        DType::F16 => (3e-3, 4e-3, 2e-3),
        DType::BF16 => (2e-2, 3e-2, 2e-2),
        _ => (0.0, 0.0, 0.0),
    };
    Rounding { kernel, model: Tolerance { relative, absolute } }
}

impl Tolerance {
    /// Fails only NaN and the infinities, where they are not expected.
    pub const ANY_FINITE: Tolerance = Tolerance { relative: 0.0, absolute: f64::MAX };

    pub fn for_model(dtype: DType) -> Tolerance {
        rounding(dtype).model
    }

    /// A sum that cancels is as far off as its neighbours, so their size, `scale`, counts beside the element's own.
    /// `stated` takes the place of a float type's own figure.
    pub fn for_kernel(dtype: DType, scale: f64, stated: Option<f64>) -> Tolerance {
        let relative = stated.filter(|_| dtype.is_float()).unwrap_or(rounding(dtype).kernel);
        Tolerance { relative, absolute: relative * scale }
    }
}

/// The elements that are past a tolerance.
pub(crate) struct Mismatch {
    pub count: usize,
    /// The first of them, and its two values as text.
    pub at: Vec<usize>,
    pub got: String,
    pub want: String,
}

impl Tensor {
    /// How this differs from `want`, which has the same shape.
    pub(crate) fn mismatch(&self, want: &Tensor, tolerance: Tolerance) -> Option<Mismatch> {
        if self == want {
            return None;
        }
        let is_wrong = |&(_, (got, want)): &(usize, (Scalar, Scalar))| {
            let error = distance(got, want);
            error.is_infinite() || error > tolerance.absolute + tolerance.relative * finite_size(want)
        };
        let mut wrong = self.scalars().zip(want.scalars()).enumerate().filter(is_wrong);
        let (index, (first_got, first_want)) = wrong.next()?;
        Some(Mismatch {
            count: 1 + wrong.count(),
            at: coordinates(index, want.shape()),
            got: first_got.text(self.dtype()),
            want: first_want.text(want.dtype()),
        })
    }

    /// The norm of its errors over the norm of `want`'s finite elements, and its largest error.
    pub(crate) fn errors_from(&self, want: &Tensor) -> (f64, f64) {
        let (mut errors_norm, mut wanted_norm, mut largest) = (0f64, 0f64, 0f64);
        for (got, want) in self.scalars().zip(want.scalars()) {
            let error = distance(got, want);
            // Unlike a sum of squares, this neither overflows nor underflows.
            errors_norm = errors_norm.hypot(error);
            wanted_norm = wanted_norm.hypot(finite_size(want));
            largest = largest.max(error);
        }
        (if errors_norm == 0.0 { 0.0 } else { errors_norm / wanted_norm }, largest)
    }

    /// The size of each element, with 0 for one that is not finite.
    pub(crate) fn finite_sizes(&self) -> impl Iterator<Item = f64> + '_ {
        self.scalars().map(finite_size)
    }
}

/// NaN equals NaN and an infinity itself. Each is infinitely far from anything else.
fn distance(got: Scalar, want: Scalar) -> f64 {
    match (got, want) {
        (Scalar::Int(got), Scalar::Int(want)) => got.abs_diff(want) as f64,
        _ if got == want || (got.float().is_nan() && want.float().is_nan()) => 0.0,
        _ if got.float().is_nan() || want.float().is_nan() => f64::INFINITY,
        _ => (got.float() - want.float()).abs(),
    }
}

fn finite_size(value: Scalar) -> f64 {
    if value.float().is_finite() { value.float().abs() } else { 0.0 }
}

fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut at = vec![0; shape.len()];
    for (coordinate, size) in at.iter_mut().zip(shape).rev() {
        *coordinate = index % size;
        index /= size;
    }
    at
}
