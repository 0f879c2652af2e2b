//! Strided index maps. Every reshape, transpose, slice and broadcast is one of these, and costs nothing.

mod bindings;

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

/// One item for each axis. Views are made and copied all the time, and most have few.
type PerAxis<T> = SmallVec<[T; 4]>;

/// Maps each row-major index of a view to a row-major index of the tensor beneath it.
///
/// The form is canonical: no axis has size 1, and neighbours that step evenly are merged. So a view has no shape
/// of its own, a reshape leaves it as it is, and equal maps compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    axes: PerAxis<Axis>,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub size: usize,
    pub stride: i64,
}

/// The strides of a tensor that lies in row-major order.
pub(crate) fn row_major(shape: &[usize]) -> Vec<i64> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as i64;
    }
    strides
}

impl View {
    pub fn new(shape: &[usize], strides: &[i64], offset: usize) -> View {
        View::of_axes(shape.iter().zip(strides).map(|(&size, &stride)| Axis { size, stride }), offset)
    }

    /// All of a tensor of `len` elements, in order.
    pub fn whole(len: usize) -> View {
        View::new(&[len], &[1], 0)
    }

    fn of_axes(given: impl IntoIterator<Item = Axis>, offset: usize) -> View {
        let mut axes = PerAxis::<Axis>::new();
        for axis in given.into_iter().filter(|axis| axis.size != 1) {
            match axes.last_mut() {
                _ if axis.size == 0 => return View { axes: smallvec![Axis { size: 0, stride: 1 }], offset: 0 },
                Some(outer) if outer.stride == axis.stride * axis.size as i64 => {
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

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Whether the elements follow one another, wherever they start.
    pub fn is_contiguous(&self) -> bool {
        matches!(self.axes[..], [] | [Axis { stride: 1, .. }])
    }

    pub fn is_whole(&self, base_len: usize) -> bool {
        self.is_contiguous() && self.offset == 0 && self.len() == base_len
    }

    /// Whether some element is seen more than once.
    pub fn repeats(&self) -> bool {
        self.axes.iter().any(|axis| axis.stride == 0)
    }

    /// The smallest range of the base that holds every element.
    pub fn extent(&self) -> Range<usize> {
        if self.len() == 0 {
            return 0..0;
        }
        let reach = |sign: i64| -> i64 {
            self.axes.iter().map(|axis| (sign * axis.stride).max(0) * (axis.size as i64 - 1)).sum()
        };
        self.offset - reach(-1) as usize..self.offset + reach(1) as usize + 1
    }

    /// Whether each aligned run of `width` indices is an aligned run in the base too.
    pub fn keeps_runs_of(&self, width: usize) -> bool {
        let Some((inner, outer)) = self.axes.split_last() else { return self.offset.is_multiple_of(width) };
        inner.stride == 1
            && self.offset.is_multiple_of(width)
            && (outer.is_empty() || inner.size.is_multiple_of(width))
            && outer.iter().all(|axis| axis.stride % width as i64 == 0)
    }

    /// Whether each aligned run of `width` indices is a single element of the base.
    pub fn repeats_runs_of(&self, width: usize) -> bool {
        let inner = self.axes.last();
        inner.is_some_and(|inner| inner.stride == 0 && (self.axes.len() == 1 || inner.size.is_multiple_of(width)))
    }

    /// One stride for each axis of `shape`, if strides can express the view. Axes of size 1 get 0.
    pub fn strides(&self, shape: &[usize]) -> Option<Vec<i64>> {
        let mut strides = vec![0; shape.len()];
        let mut axes = self.axes.iter().rev();
        let mut rest = Axis { size: 1, stride: 0 };
        for (stride, &size) in strides.iter_mut().zip(shape).rev().filter(|(_, size)| **size != 1) {
            if rest.size == 1 {
                rest = *axes.next()?;
            }
            if size == 0 || !rest.size.is_multiple_of(size) {
                return None;
            }
            *stride = rest.stride;
            rest = Axis { size: rest.size / size, stride: rest.stride * size as i64 };
        }
        Some(strides)
    }

    /// The view that undoes this one, if this one only reorders all of its base.
    pub fn inverse(&self, base_len: usize) -> Option<View> {
        let places = row_major(&self.sizes());
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.axes[axis].stride));
        let in_memory = View::of_axes(order.iter().map(|&axis| self.axes[axis]), self.offset);
        let undone = order.iter().map(|&axis| Axis { size: self.axes[axis].size, stride: places[axis] });
        in_memory.is_whole(base_len).then(|| View::of_axes(undone, 0))
    }

    /// This view of the elements of `inner`, as one view of `inner`'s base, if strides can express that.
    ///
    /// An index into `inner` is a number whose digits are positions along `inner`'s axes. The two maps compose
    /// when stepping along our axes never carries from one digit into the next.
    pub fn through(&self, inner: &View) -> Option<View> {
        if self.len() == 0 || inner.len() == 0 {
            return Some(View::whole(0));
        }
        if inner.axes.is_empty() {
            return Some(View::new(&[self.len()], &[0], inner.offset));
        }
        if self.is_whole(inner.len()) {
            return Some(inner.clone());
        }
        let places = row_major(&inner.sizes());
        let digits = |index: i64| -> PerAxis<i64> {
            let digit = |(k, place): (usize, &i64)| match k {
                0 => index / place,
                _ => index / place % inner.axes[k].size as i64,
            };
            places.iter().enumerate().map(digit).collect()
        };
        let in_base = |digits: &[i64]| -> i64 { digits.iter().zip(&inner.axes).map(|(d, axis)| d * axis.stride).sum() };

        let start = digits(self.offset as i64);
        let mut spans: PerAxis<(i64, i64)> = start.iter().map(|&digit| (digit, digit)).collect();
        let mut axes = PerAxis::new();
        let mut pending = self.axes.clone();
        while let Some(Axis { mut size, stride }) = pending.pop() {
            let step = digits(stride);
            // An axis that runs through a whole digit goes on, as an axis of its own, in the next.
            if let Some(k) = step.iter().rposition(|&digit| digit != 0) {
                let turn = inner.axes[k].size / step[k].unsigned_abs() as usize;
                if turn > 1 && size > turn && size.is_multiple_of(turn) {
                    pending.push(Axis { size: size / turn, stride: stride * turn as i64 });
                    size = turn;
                }
            }
            for ((low, high), digit) in spans.iter_mut().zip(&step) {
                *(if *digit < 0 { low } else { high }) += digit * (size as i64 - 1);
            }
            axes.push(Axis { size, stride: in_base(&step) });
        }
        let carries = spans.iter().zip(&inner.axes).any(|(&(low, high), axis)| low < 0 || high >= axis.size as i64);
        (!carries).then(|| View::of_axes(axes.into_iter().rev(), (inner.offset as i64 + in_base(&start)) as usize))
    }

    /// The index in the base of the view's element `index`.
    pub fn locate(&self, mut index: usize) -> usize {
        let mut at = self.offset as i64;
        for axis in self.axes.iter().rev() {
            at += (index % axis.size) as i64 * axis.stride;
            index /= axis.size;
        }
        at as usize
    }

    fn sizes(&self) -> PerAxis<usize> {
        self.axes.iter().map(|axis| axis.size).collect()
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
        let (mut strides, mut offset) = (row_major(&shape), 0);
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
            let outer = view_of(inner.len(), &second.map(usize::from));
            let located = |view: &View| (0..view.len()).map(|i| view.locate(i)).collect::<Vec<_>>();
            let want: Vec<usize> = located(&outer).into_iter().map(|i| inner.locate(i)).collect();
            if let Some(both) = outer.through(&inner) {
                prop_assert_eq!(&located(&both), &want);
                prop_assert_eq!(both.extent(), *want.iter().min().unwrap()..want.iter().max().unwrap() + 1);
            }
            if let Some(inverse) = inner.inverse(144) {
                prop_assert!(inverse.through(&inner).unwrap().is_whole(144));
            }
            prop_assert_eq!(View::whole(inner.len()).through(&inner), Some(inner));
        }
    }
}
