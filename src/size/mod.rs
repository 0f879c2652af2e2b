//! Sizes that may be known only when a function is called.
//!
//! The compiler proves little of them. A [`Size`] has an example value, which answers each comparison, and the answer
//! is recorded as a *guard*. What one [`Trace`] compiles is then right wherever its guards hold. There are four ways
//! to ask of a size, from the most binding to the least:
//!
//! | question | what it records |
//! |---|---|
//! | [`fixed`](Size::fixed) | That the size has just this value. Each other value then needs a trace of its own. |
//! | `==`, `<`, [`is_multiple_of`](Size::is_multiple_of) and so on | The answer, whichever it is. |
//! | [`can_assume_at_most`](Size::can_assume_at_most) | Only a yes, since a no leads to code that serves all sizes. |
//! | [`is`](Size::is), [`exact_div`](Size::exact_div), [`example`](Size::example) | Nothing. The first two say yes only if it is so for all sizes, and the last is for choices of speed. |

mod export;
mod polynomial;
#[cfg(test)]
mod tests;
mod trace;
mod value_type;

use std::{
    cmp::Ordering,
    fmt,
    iter::{Product, Sum},
    ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Rem, Sub},
};

pub(crate) use export::{Domain, FixedSymbol};
pub(crate) use trace::{Trace, blame};
pub(crate) use value_type::ValueType;

use self::{
    polynomial::Polynomial,
    trace::{FormId, Record},
};
use crate::module::SizeTest;

/// A longer form gives way to its example, so that no model makes forms grow without end.
const MAX_WEIGHT: usize = 512;

/// An integer, which is a constant or an expression of symbols. Arithmetic saturates, and division rounds down.
#[derive(Clone, Copy, Default)]
pub struct Size {
    example: i64,
    form: Option<FormId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SizeKey(i64, Option<FormId>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Arithmetic {
    Plus,
    Minus,
    Times,
    FloorDiv,
    WholePart,
}

/// A number or a [`Size`].
pub(crate) trait IntoSize: Into<Size> + Copy {}
impl<T: Into<Size> + Copy> IntoSize for T {}

pub(crate) fn sizes_of(items: &[impl IntoSize]) -> Vec<Size> {
    items.iter().map(|&item| item.into()).collect()
}

/// The sizes as numbers, for code that cannot yet do without.
pub(crate) fn fix_all(sizes: &[Size]) -> Vec<usize> {
    sizes.iter().map(|size| size.fixed() as usize).collect()
}

/// Whether two lists are the same for all sizes.
pub(crate) fn are_same(ours: &[Size], theirs: &[Size]) -> bool {
    ours.iter().map(|size| size.key()).eq(theirs.iter().map(|size| size.key()))
}

impl Size {
    pub(crate) const ZERO: Size = Size { example: 0, form: None };
    pub(crate) const ONE: Size = Size { example: 1, form: None };

    pub(crate) fn example(self) -> i64 {
        self.example
    }

    pub(crate) fn constant(self) -> Option<i64> {
        self.form.is_none().then_some(self.example)
    }

    pub(crate) fn is_symbolic(self) -> bool {
        self.form.is_some()
    }

    /// Its value, which the trace then depends on.
    pub(crate) fn fixed(self) -> i64 {
        self.with_forms(self.example.into(), |record, ours, value| {
            record.guard(ours.minus(&value), SizeTest::Zero, false);
        });
        self.example
    }

    /// Equal just for sizes that are the same everywhere.
    pub(crate) fn key(self) -> SizeKey {
        SizeKey(self.example, self.form)
    }

    /// Whether the two are the same for all sizes.
    pub(crate) fn is(self, other: impl Into<Size>) -> bool {
        self.key() == other.into().key()
    }

    pub(crate) fn is_within(self, least: impl IntoSize, most: impl IntoSize) -> bool {
        self >= least && self <= most
    }

    /// For a limit that was chosen to hold at the example.
    pub(crate) fn assume_at_most(self, limit: impl Into<Size>) {
        limit.into().guard_difference(self, 0, SizeTest::NotNegative);
    }

    pub(crate) fn can_assume_at_most(self, limit: impl Into<Size>) -> bool {
        let limit = limit.into();
        self.example <= limit.example && self <= limit
    }

    /// The quotient, if nothing remains whatever the sizes.
    pub(crate) fn exact_div(self, divisor: impl Into<Size>) -> Option<Size> {
        let divisor = divisor.into();
        let quotient = self.whole_part(divisor);
        (!divisor.is(0) && (quotient * divisor).is(self)).then_some(quotient)
    }

    /// As much of the quotient as takes no rounding of a symbol. For constants, the quotient rounded towards zero.
    pub(crate) fn whole_part(self, divisor: Size) -> Size {
        let symbolic = self.remembered(Arithmetic::WholePart, divisor, |record, dividend, divisor| {
            let quotient = dividend.divide(&divisor).0;
            let example = export::evaluate(&quotient, &Vec::from_iter(record.symbols.iter().map(|it| it.example)));
            Some(example.map_or(Size::ZERO, |example| record.size(quotient, example)))
        });
        symbolic.flatten().unwrap_or_else(|| self.example.checked_div(divisor.example).unwrap_or(0).into())
    }

    /// A number that it never exceeds.
    pub(crate) fn upper_bound(self) -> i128 {
        self.with_forms(self, |record, form, _| form.bounds(&record.symbols).max).unwrap_or(self.example.into())
    }

    /// The greatest number that divides it for all sizes, as far as its form shows.
    pub(crate) fn known_divisor(self) -> i128 {
        self.with_forms(self, |_, form, _| form.content()).unwrap_or(self.example.into())
    }

    pub(crate) fn is_multiple_of(self, divisor: impl Into<Size>) -> bool {
        let divisor = divisor.into();
        if divisor == 0 { self == 0 } else { self % divisor == 0 }
    }

    pub(crate) fn div_ceil(self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        if divisor > 0 && self.is_symbolic() { (self + divisor - 1) / divisor } else { -(-self / divisor) }
    }

    pub(crate) fn next_multiple_of(self, step: impl IntoSize) -> Size {
        self.div_ceil(step) * step
    }

    pub(crate) fn min(self, other: impl Into<Size>) -> Size {
        self.sorted_with(other.into(), self.is_symbolic())[0]
    }

    pub(crate) fn max(self, other: impl Into<Size>) -> Size {
        self.sorted_with(other.into(), !self.is_symbolic())[1]
    }

    /// Either order serves for equal sizes, so the guard takes in that case too. A tie at the example is broken so that
    /// a minimum or a maximum stays symbolic.
    fn sorted_with(self, other: Size, is_first_on_ties: bool) -> [Size; 2] {
        let is_first = self.example < other.example || self.example == other.example && is_first_on_ties;
        let [low, high] = if is_first { [self, other] } else { [other, self] };
        high.guard_difference(low, 0, SizeTest::NotNegative);
        [low, high]
    }

    /// Runs `body` on the forms of both, unless both are constants.
    fn with_forms<T>(self, other: Size, body: impl FnOnce(&mut Record, Polynomial, Polynomial) -> T) -> Option<T> {
        self.form.or(other.form)?.with(|record| body(record, record.form(self), record.form(other)))
    }

    /// As [`with_forms`](Self::with_forms), once for each pair of operands.
    fn remembered(
        self,
        arithmetic: Arithmetic,
        other: Size,
        body: impl FnOnce(&mut Record, Polynomial, Polynomial) -> Option<Size>,
    ) -> Option<Option<Size>> {
        self.form.or(other.form)?.with(|record| {
            let key = (self.key(), arithmetic, other.key());
            record.results.get(&key).copied().unwrap_or_else(|| {
                let result = body(record, record.form(self), record.form(other));
                record.results.insert(key, result);
                result
            })
        })
    }

    fn combine(self, other: Size, example: i64, arithmetic: Arithmetic) -> Size {
        let symbolic = self.remembered(arithmetic, other, |record, ours, theirs| {
            let form = match arithmetic {
                Arithmetic::Plus => ours.plus(&theirs),
                Arithmetic::Minus => ours.minus(&theirs),
                Arithmetic::Times => ours.times(&theirs),
                Arithmetic::FloorDiv => ours.floor_div(&theirs),
                Arithmetic::WholePart => ours.divide(&theirs).0,
            };
            let is_tame = form.weight() <= MAX_WEIGHT && form.terms().all(|(_, factor)| i64::try_from(factor).is_ok());
            (is_tame && example != i64::MAX && example != i64::MIN).then(|| record.size(form, example))
        });
        if let Some(None) = symbolic {
            self.fixed();
            other.fixed();
        }
        symbolic.flatten().unwrap_or(example.into())
    }

    /// Records that `self - other - margin` passes `test`.
    fn guard_difference(self, other: Size, margin: i128, test: SizeTest) {
        if let Some(form) = self.form.or(other.form) {
            form.with(|record| record.compare(self, other, margin, test));
        }
    }
}

impl From<i64> for Size {
    fn from(example: i64) -> Size {
        Size { example, form: None }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Size {
            fn from(value: $integer) -> Size {
                i64::try_from(value).unwrap_or(i64::MAX).into()
            }
        }
    )*};
}
from_integers!(usize, u64, u32, i32);

impl<T: Into<Size>> Add<T> for Size {
    type Output = Size;

    fn add(self, other: T) -> Size {
        let other = other.into();
        if other.is(0) {
            self
        } else {
            self.combine(other, self.example.saturating_add(other.example), Arithmetic::Plus)
        }
    }
}

impl<T: Into<Size>> Sub<T> for Size {
    type Output = Size;

    fn sub(self, other: T) -> Size {
        let other = other.into();
        self.combine(other, self.example.saturating_sub(other.example), Arithmetic::Minus)
    }
}

impl<T: Into<Size>> Mul<T> for Size {
    type Output = Size;

    fn mul(self, other: T) -> Size {
        match other.into() {
            other if other.is(1) => self,
            other if self.is(1) => other,
            other => self.combine(other, self.example.saturating_mul(other.example), Arithmetic::Times),
        }
    }
}

/// Euclidean, and 0 for a divisor of 0.
impl<T: Into<Size>> Div<T> for Size {
    type Output = Size;

    fn div(self, divisor: T) -> Size {
        let divisor = divisor.into();
        if divisor > 0 {
            self.combine(divisor, self.example.div_euclid(divisor.example), Arithmetic::FloorDiv)
        } else if divisor < 0 {
            -(self / -divisor)
        } else {
            Size::ZERO
        }
    }
}

impl<T: Into<Size>> Rem<T> for Size {
    type Output = Size;

    fn rem(self, divisor: T) -> Size {
        let divisor = divisor.into();
        self - self / divisor * divisor
    }
}

impl Neg for Size {
    type Output = Size;

    fn neg(self) -> Size {
        Size::ZERO - self
    }
}

impl<T: Into<Size>> AddAssign<T> for Size {
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Into<Size>> MulAssign<T> for Size {
    fn mul_assign(&mut self, other: T) {
        *self = *self * other;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::ZERO, Add::add)
    }
}

impl Product for Size {
    fn product<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::ONE, Mul::mul)
    }
}

impl<T: Into<Size> + Copy> PartialEq<T> for Size {
    fn eq(&self, &other: &T) -> bool {
        let other = other.into();
        let is_equal = self.example == other.example;
        if self.form != other.form {
            self.guard_difference(other, 0, if is_equal { SizeTest::Zero } else { SizeTest::NotZero });
        }
        is_equal
    }
}

/// Each operator records no more than its own answer.
impl<T: Into<Size> + Copy> PartialOrd<T> for Size {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        Some(if self < other {
            Ordering::Less
        } else if self > other {
            Ordering::Greater
        } else {
            Ordering::Equal
        })
    }

    fn le(&self, &other: &T) -> bool {
        let other = other.into();
        let is_at_most = self.example <= other.example;
        match is_at_most {
            true => other.guard_difference(*self, 0, SizeTest::NotNegative),
            false => self.guard_difference(other, 1, SizeTest::NotNegative),
        }
        is_at_most
    }

    fn ge(&self, &other: &T) -> bool {
        other.into().le(self)
    }

    fn lt(&self, other: &T) -> bool {
        !self.ge(other)
    }

    fn gt(&self, other: &T) -> bool {
        !self.le(other)
    }
}

/// As `2*batch*seq+1`.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.with_forms(*self, |record, form, _| form.without_steps(&record.steps).text(&record.symbols)) {
            Some(text) => f.write_str(&text),
            None => self.example.fmt(f),
        }
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
