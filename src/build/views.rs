//! Values that only rearrange others.

use super::{Builder, sizes};
use crate::{
    Result,
    ir::{Access, Def, Size, ValueId, ValueType, View, attrs, row_major},
    size::{IntoSize, sizes_of},
};

/// The shape that `shapes` broadcast to, by NumPy's rules.
pub(super) fn broadcast_shapes(shapes: &[&[impl IntoSize]]) -> Result<Vec<Size>> {
    let shapes = Vec::from_iter(shapes.iter().map(|shape| sizes_of(shape)));
    let mut joint = vec![Size::ONE; shapes.iter().map(Vec::len).max().unwrap_or(0)];
    for shape in &shapes {
        for (joint, &size) in joint.iter_mut().rev().zip(shape.iter().rev()) {
            let wider = broadcast_sizes(*joint, size);
            *joint = wider.ok_or_else(|| error!(Invalid, "the shapes {shapes:?} do not broadcast"))?;
        }
    }
    Ok(joint)
}

/// It asks whether a symbolic size is 1 only where the two differ.
fn broadcast_sizes(a: Size, b: Size) -> Option<Size> {
    if a.is(1) {
        Some(b)
    } else if b.is(1) || a == b || b == 1 {
        Some(a)
    } else {
        (a == 1).then_some(b)
    }
}

/// The order that undoes `order`.
pub(super) fn undo(order: &[usize]) -> Vec<usize> {
    let mut undone = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| undone[axis] = position);
    undone
}

impl Builder<'_> {
    /// The elements that `view` picks from `x`, in `shape`. Where two views do not compose, `x` is copied.
    pub fn view(&mut self, x: ValueId, view: &View, shape: &[impl IntoSize]) -> Result<ValueId> {
        let ty = ValueType::new(self.dtype(x), shape)?;
        if ty.is_empty() {
            return self.empty(ty);
        }
        let inner = self.access(x);
        let access = match view.through(&inner.view) {
            Some(view) => Access { base: inner.base, view },
            None => Access { base: self.copy(x)?, view: view.clone() },
        };
        let id = self.add_view(access, ty);
        // What is picked from a shape may well be constant.
        match sizes::listed(self, id).filter(|sizes| !sizes.iter().any(|size| size.is_symbolic())) {
            Some(sizes) => self.size_tensor(&self[id].ty.example().clone(), sizes),
            None => Ok(id),
        }
    }

    pub(super) fn add_view(&mut self, access: Access, ty: ValueType) -> ValueId {
        if self[access.base].ty == ty && access.view.is_whole(ty.numel()) {
            return access.base;
        }
        let (graph, name) = (&mut self.graph, self.label.name.clone());
        let made = self.interned.views.entry((access.clone(), ty.clone()));
        *made.or_insert_with(|| graph.add_value(name, ty, Def::View(access)))
    }

    /// `x` with the given stride, in its own row-major order, for each axis of `shape`.
    pub fn strided(
        &mut self,
        x: ValueId,
        shape: &[impl IntoSize],
        strides: &[impl IntoSize],
        offset: impl IntoSize,
    ) -> Result<ValueId> {
        self.view(x, &View::new(shape, strides, offset), shape)
    }

    /// `x` in memory of its own, in row-major order.
    pub fn copy(&mut self, x: ValueId) -> Result<ValueId> {
        self.op("Copy", &[x], attrs! {})
    }

    pub fn reshape(&mut self, x: ValueId, shape: &[impl IntoSize]) -> Result<ValueId> {
        let ty = ValueType::new(self.dtype(x), shape)?;
        ensure!(ty.numel() == self.numel(x), Invalid, "{} cannot take the shape {:?}", self[x].ty, ty.dims());
        self.view(x, &View::whole(ty.numel()), shape)
    }

    /// `x`, which has one element, as a scalar.
    pub fn without_axes(&mut self, x: ValueId) -> Result<ValueId> {
        self.reshape(x, &[Size::ONE; 0])
    }

    /// Axis `k` of the result is axis `order[k]` of `x`.
    pub fn transpose(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let (shape, strides) = (self.dims(x), row_major(self.dims(x)));
        let is_order = order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis));
        ensure!(is_order, Invalid, "{order:?} is not an order of the axes of {}", self[x].ty);
        let (shape, strides): (Vec<_>, Vec<_>) = order.iter().map(|&axis| (shape[axis], strides[axis])).unzip();
        self.strided(x, &shape, &strides, 0)
    }

    pub fn move_axis(&mut self, x: ValueId, from: usize, to: usize) -> Result<ValueId> {
        let mut order: Vec<usize> = (0..self.rank(x)).filter(|&axis| axis != from).collect();
        order.insert(to.min(order.len()), from);
        self.transpose(x, &order)
    }

    pub fn broadcast(&mut self, x: ValueId, shape: &[impl IntoSize]) -> Result<ValueId> {
        let (own, shape) = (self.dims(x), sizes_of(shape));
        let misfit = || error!(Invalid, "{} does not broadcast to {shape:?}", self[x].ty);
        let mut strides = vec![Size::ZERO; shape.len().checked_sub(own.len()).ok_or_else(misfit)?];
        for ((&size, stride), &wanted) in own.iter().zip(row_major(own)).zip(&shape[shape.len() - own.len()..]) {
            let is_kept = !size.is(1) && size == wanted;
            if !is_kept && size != 1 {
                return Err(misfit());
            }
            strides.push(if is_kept { stride } else { Size::ZERO });
        }
        self.strided(x, &shape, &strides, 0)
    }

    /// `count` elements along `axis`, from `start`, `step` apart.
    pub fn slice(
        &mut self,
        x: ValueId,
        axis: usize,
        start: impl IntoSize,
        count: impl IntoSize,
        step: i64,
    ) -> Result<ValueId> {
        let (start, count): (Size, Size) = (start.into(), count.into());
        let (mut shape, mut strides) = (self.dims(x).to_vec(), row_major(self.dims(x)));
        let is_inside = |place: Size| place >= 0 && place < shape[axis];
        let fits = axis < shape.len() && (count == 0 || is_inside(start) && is_inside(start + (count - 1) * step));
        ensure!(fits, Invalid, "{count} elements from {start} lie outside axis {axis} of {}", self[x].ty);
        let offset = start * strides[axis];
        (shape[axis], strides[axis]) = (count, if count.is(1) { Size::ZERO } else { strides[axis] * step });
        self.strided(x, &shape, &strides, offset)
    }

    /// `x` with zeros before and after each axis.
    pub fn pad_with_zeros(
        &mut self,
        mut x: ValueId,
        before: &[impl IntoSize],
        after: &[impl IntoSize],
    ) -> Result<ValueId> {
        let (before, after) = (sizes_of(before), sizes_of(after));
        if before.iter().chain(&after).all(|count| count.is(0)) {
            return Ok(x);
        }
        if !self.is_known(x) {
            return self.op("ks.Pad", &[x], attrs! { before: before, after: after });
        }
        for (axis, (before, after)) in before.into_iter().zip(after).enumerate().filter(|&(_, (b, a))| b + a > 0) {
            let mut zeros = |count: Size| {
                let mut shape = self.dims(x).to_vec();
                shape[axis] = count;
                self.filled(self.dtype(x), &shape, 0.0)
            };
            let parts = [zeros(before)?, x, zeros(after)?];
            x = self.op("Concat", &parts, attrs! { axis: axis })?;
        }
        Ok(x)
    }

    /// The axes of `x` from outermost to innermost in memory. Working in this order keeps a layout across ops.
    pub fn memory_order(&self, x: ValueId) -> Vec<usize> {
        let shape = self.dims(x);
        let mut order: Vec<usize> = (0..shape.len()).collect();
        let view = self.access(x).view;
        if let Some(strides) = view.strides(shape).filter(|_| !view.repeats() && !self.is_constant(x)) {
            let places: Vec<usize> = order.iter().copied().filter(|&axis| !shape[axis].is(1)).collect();
            let mut sorted = places.clone();
            sorted.sort_by_key(|&axis| -strides[axis].example().abs());
            places.into_iter().zip(sorted).for_each(|(place, axis)| order[place] = axis);
        }
        order
    }

    /// `xs`, which have one shape, cut to one element along each axis on which they all repeat.
    pub fn without_repeats(&mut self, xs: &[ValueId]) -> Result<Vec<ValueId>> {
        let mut cut = xs.to_vec();
        let strides: Option<Vec<_>> = xs.iter().map(|&x| self.access(x).view.strides(self.dims(x))).collect();
        let (Some(strides), Some(&first)) = (strides, xs.first()) else { return Ok(cut) };
        for axis in 0..self.rank(first) {
            if !self.dims(first)[axis].is(1) && strides.iter().all(|strides| strides[axis].is(0)) {
                cut = cut.into_iter().map(|x| self.slice(x, axis, 0, 1, 1)).collect::<Result<_>>()?;
            }
        }
        Ok(cut)
    }
}
