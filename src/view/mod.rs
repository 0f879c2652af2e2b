//! Strided index maps. Every reshape, transpose, slice and broadcast is one of these, and costs nothing.
//!
//! Where a yes allows something and a no is always safe, as whether a view is whole, yes means for all sizes.

mod bindings;

use std::{
    hash::{Hash, Hasher},
    ops::Range,
};

use smallvec::{SmallVec, smallvec};

use crate::size::{IntoSize, Size};

/// One item for each axis. Views are made and copied all the time, and most have few.
type PerAxis<T> = SmallVec<[T; 4]>;

/// Maps each row-major index of a view to a row-major index of the tensor beneath it.
///
/// The form is canonical: no axis has the constant size 1, and neighbours that step evenly are merged. So a view has no
/// shape of its own, a reshape leaves it as it is, and equal maps compare equal.
#[derive(Clone, Debug)]
pub(crate) struct View {
    axes: PerAxis<Axis>,
    offset: Size,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub size: Size,
    pub stride: Size,
}

/// The strides of a tensor that lies in row-major order.
pub(crate) fn row_major(shape: &[impl IntoSize]) -> Vec<Size> {
    let mut strides = vec![Size::ONE; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

impl View {
    pub fn new(shape: &[impl IntoSize], strides: &[impl IntoSize], offset: impl IntoSize) -> View {
        let axes = shape.iter().zip(strides).map(|(&size, &stride)| Axis { size: size.into(), stride: stride.into() });
        View::of_axes(axes, offset.into())
    }

    /// All of a tensor of `len` elements, in order.
    pub fn whole(len: impl IntoSize) -> View {
        View::new(&[len], &[1], 0)
    }

    fn of_axes(given: impl IntoIterator<Item = Axis>, offset: Size) -> View {
        let mut axes = PerAxis::<Axis>::new();
        for axis in given.into_iter().filter(|axis| !axis.size.is(1)) {
            match axes.last_mut() {
                _ if axis.size == 0 => {
                    return View { axes: smallvec![Axis { size: Size::ZERO, stride: Size::ONE }], offset: Size::ZERO };
                }
                Some(outer) if outer.stride.is(axis.stride * axis.size) => {
                    *outer = Axis { size: outer.size * axis.size, stride: axis.stride };
                }
                _ => axes.push(axis),
            }
        }
        View { axes, offset }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn offset(&self) -> Size {
        self.offset
    }

    pub fn len(&self) -> Size {
        self.axes.iter().map(|axis| axis.size).product()
    }

    pub fn is_empty(&self) -> bool {
        self.axes.first().is_some_and(|axis| axis.size.is(0))
    }

    pub fn is_symbolic(&self) -> bool {
        self.numbers().any(Size::is_symbolic)
    }

    /// The view with a constant for each size, which the trace then depends on.
    pub fn fixed(&self) -> View {
        let fix = |axis: &Axis| Axis { size: axis.size.fixed().into(), stride: axis.stride.fixed().into() };
        View::of_axes(self.axes.iter().map(fix), self.offset.fixed().into())
    }

    /// Whether the elements follow one another, wherever they start.
    pub fn is_contiguous(&self) -> bool {
        self.axes.len() <= 1 && self.axes.iter().all(|axis| axis.stride.is(1))
    }

    pub fn is_whole(&self, base_len: impl IntoSize) -> bool {
        self.is_contiguous() && self.offset.is(0) && self.len().is(base_len)
    }

    /// Whether some element is seen more than once.
    pub fn repeats(&self) -> bool {
        self.axes.iter().any(|axis| axis.stride.is(0))
    }

    /// The smallest range of the base that holds every element.
    pub fn extent(&self) -> Range<Size> {
        if self.is_empty() {
            return Size::ZERO..Size::ZERO;
        }
        let mut extent = self.offset..self.offset + 1;
        for Axis { size, stride } in self.axes.iter().copied() {
            *(if stride < 0 { &mut extent.start } else { &mut extent.end }) += stride * (size - 1);
        }
        extent
    }

    /// Whether each aligned run of `width` indices is an aligned run in the base too.
    pub fn keeps_runs_of(&self, width: usize) -> bool {
        let is_aligned = |size: Size| size.exact_div(width).is_some();
        let Some((inner, outer)) = self.axes.split_last() else { return is_aligned(self.offset) };
        inner.stride.is(1)
            && is_aligned(self.offset)
            && (outer.is_empty() || is_aligned(inner.size))
            && outer.iter().all(|axis| is_aligned(axis.stride))
    }

    /// Whether each aligned run of `width` indices is a single element of the base.
    pub fn repeats_runs_of(&self, width: usize) -> bool {
        let Some((inner, outer)) = self.axes.split_last() else { return false };
        inner.stride.is(0) && (outer.is_empty() || inner.size.exact_div(width).is_some())
    }

    /// Whether it shows the same elements again after each `period` indices.
    pub fn has_period(&self, period: Size) -> bool {
        let changing = self.axes.iter().skip_while(|axis| axis.stride.is(0));
        period.exact_div(changing.map(|axis| axis.size).product::<Size>()).is_some()
    }

    /// One stride for each axis of `shape`, if strides can express the view. Axes of size 1 get 0.
    pub fn strides(&self, shape: &[impl IntoSize]) -> Option<Vec<Size>> {
        let mut strides = vec![Size::ZERO; shape.len()];
        let mut axes = self.axes.iter().rev();
        let mut rest = Axis { size: Size::ONE, stride: Size::ZERO };
        let sizes = shape.iter().map(|&size| size.into());
        for (stride, size) in strides.iter_mut().zip(sizes).rev().filter(|(_, size)| !size.is(1)) {
            if rest.size.is(1) {
                rest = *axes.next()?;
            }
            *stride = rest.stride;
            // The outermost axis takes what is left, since the shape has as many elements as the view.
            let size_left = match rest.size.exact_div(size) {
                None if axes.len() == 0 && !size.is(0) && (size.is_symbolic() || rest.size.is_symbolic()) => {
                    rest.size / size
                }
                quotient => quotient?,
            };
            rest = Axis { size: size_left, stride: rest.stride * size };
        }
        Some(strides)
    }

    /// The view that undoes this one, if this one only reorders all of its base.
    pub fn inverse(&self, base_len: impl IntoSize) -> Option<View> {
        let places = row_major(&self.sizes());
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.axes[axis].stride.example()));
        let in_memory = View::of_axes(order.iter().map(|&axis| self.axes[axis]), self.offset);
        let undone = order.iter().map(|&axis| Axis { size: self.axes[axis].size, stride: places[axis] });
        in_memory.is_whole(base_len).then(|| View::of_axes(undone, Size::ZERO))
    }

    /// This view of the elements of `inner`, as one view of `inner`'s base, if strides can express that.
    ///
    /// An index into `inner` is a number whose digits are positions along `inner`'s axes. The two maps compose
    /// when stepping along our axes never carries from one digit into the next.
    pub fn through(&self, inner: &View) -> Option<View> {
        if self.is_empty() || inner.is_empty() {
            return Some(View::whole(0));
        }
        if inner.axes.is_empty() {
            return Some(View::new(&[self.len()], &[0], inner.offset));
        }
        if self.is_whole(inner.len()) {
            return Some(inner.clone());
        }
        let places = row_major(&inner.sizes());
        let digits = |mut index: Size| -> PerAxis<Size> {
            let take = |&place: &Size| {
                let digit = index.whole_part(place);
                index = index - digit * place;
                digit
            };
            places.iter().map(take).collect()
        };
        let in_base = |digits: &[Size]| digits.iter().zip(&inner.axes).map(|(&digit, axis)| digit * axis.stride).sum();

        let start = digits(self.offset);
        let mut spans: PerAxis<(Size, Size)> = start.iter().map(|&digit| (digit, digit)).collect();
        let mut axes = PerAxis::new();
        let mut pending = self.axes.clone();
        while let Some(Axis { mut size, stride }) = pending.pop() {
            let step = digits(stride);
            // An axis that runs through a whole digit goes on, as an axis of its own, in the next.
            if let Some(k) = step.iter().rposition(|digit| !digit.is(0))
                && let period = inner.axes[k].size.whole_part(step[k].max(-step[k]))
                && period.example() > 1
                && let Some(periods) = size.exact_div(period).filter(|periods| periods.example() > 1)
            {
                pending.push(Axis { size: periods, stride: stride * period });
                size = period;
            }
            for ((low, high), &digit) in spans.iter_mut().zip(&step) {
                *(if digit < 0 { low } else { high }) += digit * (size - 1);
            }
            axes.push(Axis { size, stride: in_base(&step) });
        }
        let margins = || spans.iter().zip(&inner.axes).flat_map(|(&(low, high), axis)| [low, axis.size - 1 - high]);
        // Where they do not compose, nothing is assumed.
        let composes = margins().all(|margin| margin.example() >= 0) && margins().all(|margin| margin >= 0);
        composes.then(|| View::of_axes(axes.into_iter().rev(), inner.offset + in_base(&start)))
    }

    /// The index in the base of the view's element `index`.
    pub fn locate(&self, mut index: usize) -> usize {
        let mut at = self.offset.fixed();
        for axis in self.axes.iter().rev() {
            let size = axis.size.fixed() as usize;
            at += (index % size) as i64 * axis.stride.fixed();
            index /= size;
        }
        at as usize
    }

    fn sizes(&self) -> PerAxis<Size> {
        self.axes.iter().map(|axis| axis.size).collect()
    }

    fn numbers(&self) -> impl Iterator<Item = Size> {
        self.axes.iter().flat_map(|axis| [axis.size, axis.stride]).chain([self.offset])
    }
}

impl PartialEq for View {
    fn eq(&self, other: &View) -> bool {
        self.numbers().map(Size::key).eq(other.numbers().map(Size::key))
    }
}

impl Eq for View {}

impl Hash for View {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.numbers().for_each(|size| size.example().hash(state));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A transposed, sliced and perhaps reversed or broadcast view of `len` elements.
    fn view_of(len: usize, choices: &[usize]) -> View {
        let mut choices = choices.iter().copied().cycle();
        let mut pick = |count: usize| choices.next().unwrap() % count;
        let (mut shape, mut rest) = (Vec::new(), len);
        for _ in 0..3 {
            let divisors: Vec<usize> = (1..=rest).filter(|d| rest.is_multiple_of(*d)).collect();
            shape.push(divisors[pick(divisors.len())]);
            rest /= shape.last().unwrap();
        }
        shape.push(rest);
        let (mut strides, mut offset) = (Vec::from_iter(row_major(&shape).into_iter().map(Size::fixed)), 0);
        for axis in 0..4 {
            match pick(8) {
                0 => {
                    let skipped = pick(shape[axis]);
                    offset += skipped as i64 * strides[axis];
                    shape[axis] -= skipped;
                }
                1 => {
                    offset += (shape[axis] as i64 - 1) * strides[axis];
                    strides[axis] *= -1;
                }
                2 => (shape[axis], strides[axis]) = (shape[axis].div_ceil(2), strides[axis] * 2),
                3 => strides[axis] = 0,
                _ => {}
            }
        }
        for axis in 0..4 {
            let other = pick(4);
            shape.swap(axis, other);
            strides.swap(axis, other);
        }
        View::new(&shape, &strides, offset as usize)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, failure_persistence: None, ..Default::default() })]

        #[test]
        fn composing_and_inverting_keep_every_element(first: [u8; 20], second: [u8; 20]) {
            let inner = view_of(144, &first.map(usize::from));
            let outer = view_of(inner.len().fixed() as usize, &second.map(usize::from));
            let located = |view: &View| (0..view.len().fixed() as usize).map(|i| view.locate(i)).collect::<Vec<_>>();
            let want: Vec<usize> = located(&outer).into_iter().map(|i| inner.locate(i)).collect();
            if let Some(both) = outer.through(&inner) {
                prop_assert_eq!(&located(&both), &want);
                prop_assert_eq!(both.extent().start, *want.iter().min().unwrap());
                prop_assert_eq!(both.extent().end, want.iter().max().unwrap() + 1);
            }
            if let Some(inverse) = inner.inverse(144) {
                prop_assert!(inverse.through(&inner).unwrap().is_whole(144));
            }
            prop_assert_eq!(View::whole(inner.len()).through(&inner), Some(inner));
        }
    }
}
