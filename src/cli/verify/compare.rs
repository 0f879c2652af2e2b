//! How far a tensor is from the expected one, and whether that is too far.

use crate::{
    Tensor,
    cli::non_negative,
    tensor::{Mismatch, Tolerance},
};

#[derive(clap::Args, Clone, Default)]
pub(super) struct ToleranceArgs {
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

impl ToleranceArgs {
    /// Unless a tolerance is given, judges the whole: inside a model, elements near zero carry others' rounding.
    #[cfg(feature = "compiler")]
    pub fn or_by_norm(&self, dtype: crate::DType) -> ToleranceArgs {
        self.or_norm(Tolerance::for_model(dtype).relative)
    }

    #[cfg(feature = "compiler")]
    pub fn or_norm(&self, norm: f64) -> ToleranceArgs {
        let is_given = self.rtol.or(self.atol).or(self.norm).is_some();
        if is_given { self.clone() } else { ToleranceArgs { norm: Some(norm), ..ToleranceArgs::default() } }
    }

    /// Takes two tensors of one type and shape.
    pub fn compare(&self, got: &Tensor, want: &Tensor) -> Comparison {
        let default = Tolerance::for_model(want.dtype());
        let norm = self.norm.filter(|_| want.dtype().is_float());
        let tolerance = match norm {
            Some(_) => Tolerance::ANY_FINITE,
            None => Tolerance {
                relative: self.rtol.unwrap_or(default.relative),
                absolute: self.atol.unwrap_or(default.absolute),
            },
        };
        let len = want.ty().len();
        let by_element = got.mismatch(want, tolerance).map(|Mismatch { count, at, got, want }| {
            format!("differs in {count} of {len} elements; {at:?} is {got}, not {want}")
        });
        let (relative, largest) = got.errors_from(want);
        let past_norm = norm.filter(|&most| relative > most || relative.is_nan());
        let by_norm = past_norm.map(|most| format!("has a relative error of {relative:.2e}, over {most:e}"));
        Comparison { relative, largest, problem: by_element.or(by_norm) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    const BY_NORM: ToleranceArgs = ToleranceArgs { rtol: None, atol: None, norm: Some(0.1) };

    fn compare<T: Element>(tolerance: &ToleranceArgs, got: &[T], want: &[T]) -> Comparison {
        let [got, want] = [got, want].map(|values| Tensor::new([1, values.len()], values).unwrap());
        tolerance.compare(&got, &want)
    }

    #[test]
    fn errors_are_measured_and_the_first_is_placed() {
        let found = compare(&ToleranceArgs::default(), &[3.0f32, 4.25], &[3.0, 4.0]);
        assert_eq!((found.relative, found.largest), (0.05, 0.25));
        assert_eq!(found.problem.unwrap(), "differs in 1 of 2 elements; [0, 1] is 4.25, not 4.0");
        assert_eq!(compare(&ToleranceArgs::default(), &[1000.9f32, 9e-6], &[1000.0, 0.0]).problem, None);
    }

    #[test]
    fn doubles_must_be_better_than_floats() {
        let third = 1.0f64 / 3.0;
        assert!(compare(&ToleranceArgs::default(), &[f64::from(third as f32)], &[third]).problem.is_some());
        assert_eq!(compare(&ToleranceArgs::default(), &[third + 1e-14], &[third]).problem, None);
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
        for tolerance in [ToleranceArgs::default(), BY_NORM] {
            for (got, want) in values.iter().flat_map(|got| values.map(|want| (*got, want))) {
                let passes = compare(&tolerance, &[got, 1e6], &[want, 1e6]).problem.is_none();
                assert_eq!(passes, got.to_bits() == want.to_bits(), "{got} against {want}");
            }
            assert!(compare(&tolerance, &[f32::INFINITY, 2.0], &[f32::INFINITY, 1.0]).problem.is_some());
        }
    }

    #[test]
    fn integers_are_exact_unless_a_tolerance_is_given() {
        for tolerance in [ToleranceArgs::default(), BY_NORM] {
            assert!(compare(&tolerance, &[i64::MAX], &[i64::MAX - 1]).problem.is_some());
        }
        assert_eq!(compare(&ToleranceArgs { atol: Some(1.0), ..ToleranceArgs::default() }, &[7u8], &[8]).problem, None);
    }
}
