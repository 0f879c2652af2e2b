//! How far a tensor is from the expected one, and whether that is too far.

use crate::{
    DType, Tensor,
    cli::{non_negative, print},
    tensor::Scalar,
};

#[derive(clap::Args, Clone, Default)]
pub(super) struct Tolerance {
    /// An element may be off by ATOL + RTOL * |expected| [default: 1e-3; f64 1e-11; f16 4e-3; bf16 3e-2; integers 0]
    #[arg(long, value_parser = non_negative)]
    rtol: Option<f64>,
    /// See --rtol [default: 1e-5; f64 1e-13; f16 2e-3; bf16 2e-2; integers 0]
    #[arg(long, value_parser = non_negative)]
    atol: Option<f64>,
    /// Judges floats as a whole instead: the most that norm(output - expected) / norm(expected) may be
    #[arg(long, value_parser = non_negative, conflicts_with_all = ["rtol", "atol"])]
    norm: Option<f64>,
}

pub(super) struct Comparison {
    /// The norm of the errors over the norm of the finite expected values.
    pub relative: f64,
    pub largest: f64,
    /// Why the tensor fails, as the rest of a sentence that starts with its name.
    pub problem: Option<String>,
}

/// The default `(rtol, atol)`.
fn defaults(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F64 => (1e-11, 1e-13),
        DType::F32 => (1e-3, 1e-5),
        DType::F16 => (4e-3, 2e-3),
        DType::BF16 => (3e-2, 2e-2),
        _ => (0.0, 0.0),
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

impl Tolerance {
    /// Unless a tolerance is given, judges the whole: inside a model, elements near zero carry others' rounding.
    #[cfg(feature = "compiler")]
    pub fn or_by_norm(&self, dtype: DType) -> Tolerance {
        self.or_norm(defaults(dtype).0)
    }

    #[cfg(feature = "compiler")]
    pub fn or_norm(&self, norm: f64) -> Tolerance {
        let is_given = self.rtol.or(self.atol).or(self.norm).is_some();
        if is_given { self.clone() } else { Tolerance { norm: Some(norm), ..Tolerance::default() } }
    }

    /// Takes two tensors of one type and shape.
    pub fn compare(&self, got: &Tensor, want: &Tensor) -> Comparison {
        let dtype = want.dtype();
        let (rtol, atol) = (self.rtol.unwrap_or(defaults(dtype).0), self.atol.unwrap_or(defaults(dtype).1));
        let norm = self.norm.filter(|_| dtype.is_float());
        let (mut errors_norm, mut wanted_norm, mut largest) = (0f64, 0f64, 0f64);
        let (mut wrong, mut first_wrong) = (0, None);
        for (index, (got, want)) in got.scalars().zip(want.scalars()).enumerate() {
            let error = distance(got, want);
            let size = if want.float().is_finite() { want.float().abs() } else { 0.0 };
            // Unlike a sum of squares, this neither overflows nor underflows.
            (errors_norm, wanted_norm) = (errors_norm.hypot(error), wanted_norm.hypot(size));
            largest = largest.max(error);
            if error.is_infinite() || (norm.is_none() && error > atol + rtol * size) {
                wrong += 1;
                first_wrong.get_or_insert((index, got, want));
            }
        }
        let relative = if errors_norm == 0.0 { 0.0 } else { errors_norm / wanted_norm };
        let by_element = first_wrong.map(|(index, found, wanted)| {
            let (len, at) = (want.ty().len(), coordinates(index, want.shape()));
            let [found, wanted] = [found, wanted].map(|value| print::element(dtype, value));
            format!("differs in {wrong} of {len} elements; {at:?} is {found}, not {wanted}")
        });
        let past_norm = norm.filter(|&most| relative > most || relative.is_nan());
        let by_norm = past_norm.map(|most| format!("has a relative error of {relative:.2e}, over {most:e}"));
        Comparison { relative, largest, problem: by_element.or(by_norm) }
    }
}

fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut at = vec![0; shape.len()];
    for (coordinate, size) in at.iter_mut().zip(shape).rev() {
        (*coordinate, index) = (index % size, index / size);
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    const BY_NORM: Tolerance = Tolerance { rtol: None, atol: None, norm: Some(0.1) };

    fn compare<T: Element>(tolerance: &Tolerance, got: &[T], want: &[T]) -> Comparison {
        let [got, want] = [got, want].map(|values| Tensor::new([1, values.len()], values).unwrap());
        tolerance.compare(&got, &want)
    }

    #[test]
    fn errors_are_measured_and_the_first_is_placed() {
        let found = compare(&Tolerance::default(), &[3.0f32, 4.25], &[3.0, 4.0]);
        assert_eq!((found.relative, found.largest), (0.05, 0.25));
        assert_eq!(found.problem.unwrap(), "differs in 1 of 2 elements; [0, 1] is 4.25, not 4.0");
        assert_eq!(compare(&Tolerance::default(), &[1000.9f32, 9e-6], &[1000.0, 0.0]).problem, None);
    }

    #[test]
    fn doubles_must_be_better_than_floats() {
        let third = 1.0f64 / 3.0;
        assert!(compare(&Tolerance::default(), &[f64::from(third as f32)], &[third]).problem.is_some());
        assert_eq!(compare(&Tolerance::default(), &[third + 1e-14], &[third]).problem, None);
    }

    #[test]
    fn the_norm_judges_the_whole_at_any_scale() {
        for scale in [1.0, 1e-200, 1e200] {
            assert_eq!(compare(&BY_NORM, &[3.0 * scale, 4.4 * scale], &[3.0 * scale, 4.0 * scale]).problem, None);
            assert!(compare(&BY_NORM, &[3.0 * scale, 4.6 * scale], &[3.0 * scale, 4.0 * scale]).problem.is_some());
        }
        assert!(compare(&BY_NORM, &[1e-9], &[0.0]).problem.is_some());
    }

    #[test]
    fn nan_and_infinities_match_only_themselves() {
        let values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1.0];
        for tolerance in [Tolerance::default(), BY_NORM] {
            for (got, want) in values.iter().flat_map(|got| values.map(|want| (*got, want))) {
                let passes = compare(&tolerance, &[got, 1e6], &[want, 1e6]).problem.is_none();
                assert_eq!(passes, got.to_bits() == want.to_bits(), "{got} against {want}");
            }
            assert!(compare(&tolerance, &[f32::INFINITY, 2.0], &[f32::INFINITY, 1.0]).problem.is_some());
        }
    }

    #[test]
    fn integers_are_exact_unless_a_tolerance_is_given() {
        for tolerance in [Tolerance::default(), BY_NORM] {
            assert!(compare(&tolerance, &[i64::MAX], &[i64::MAX - 1]).problem.is_some());
        }
        assert_eq!(compare(&Tolerance { atol: Some(1.0), ..Tolerance::default() }, &[7u8], &[8]).problem, None);
    }
}
