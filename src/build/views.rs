//! Values that only rearrange others.

use super::Builder;
use crate::{
    Result, TensorType,
    ir::{Access, Def, ValueId, View, attrs, row_major},
};

/// The shape that `shapes` broadcast to, by NumPy's rules.
pub(super) fn broadcast_shapes(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let mut joint = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (joint, &size) in joint.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, size)| **size != 1) {
            ensure!(*joint == 1 || *joint == size, Invalid, "the shapes {shapes:?} do not broadcast");
            *joint = size;
        }
    }
    Ok(joint)
}

/// The order that undoes `order`.
pub(super) fn undo(order: &[usize]) -> Vec<usize> {
    let mut undone = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| undone[axis] = position);
    undone
}

impl Builder<'_> {
    /// The elements that `view` picks from `x`, in `shape`. Where two views do not compose, `x` is copied.
    pub fn view(&mut self, x: ValueId, view: &View, shape: &[usize]) -> Result<ValueId> {
        let ty = TensorType::new(self.dtype(x), shape)?;
        if ty.is_empty() {
            return self.empty(ty);
        }
        let inner = self.access(x);
        let access = match view.through(&inner.view) {
            Some(view) => Access { base: inner.base, view },
            None => Access { base: self.copy(x)?, view: view.clone() },
        };
        if access.view.is_whole(self.len(access.base)) && self.shape(access.base) == shape {
            return Ok(access.base);
        }
        let (graph, name) = (&mut self.graph, self.label.name.clone());
        let made = self.interned.views.entry((access.clone(), shape.to_vec()));
        Ok(*made.or_insert_with(|| graph.add_value(name, ty, Def::View(access))))
    }

    /// `x` with the given stride, in its own row-major order, for each axis of `shape`.
    pub fn strided(&mut self, x: ValueId, shape: &[usize], strides: &[i64], offset: usize) -> Result<ValueId> {
        TensorType::new(self.dtype(x), shape)?;
        self.view(x, &View::new(shape, strides, offset), shape)
    }

    /// `x` in memory of its own, in row-major order.
    pub fn copy(&mut self, x: ValueId) -> Result<ValueId> {
        self.op("Copy", &[x], attrs! {})
    }

    pub fn reshape(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        let len = TensorType::new(self.dtype(x), shape)?.len();
        ensure!(len == self.len(x), Invalid, "{} cannot take the shape {shape:?}", self[x].ty);
        self.view(x, &View::whole(len), shape)
    }

    /// Axis `k` of the result is axis `order[k]` of `x`.
    pub fn transpose(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let (shape, strides) = (self.shape(x), row_major(self.shape(x)));
        let is_order = order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis));
        ensure!(is_order, Invalid, "{order:?} is not an order of the axes of {}", self[x].ty);
        let (shape, strides): (Vec<_>, Vec<_>) = order.iter().map(|&axis| (shape[axis], strides[axis])).unzip();
        self.strided(x, &shape, &strides, 0)
    }

    pub fn move_axis(&mut self, x: ValueId, from: usize, to: usize) -> Result<ValueId> {
        let mut order: Vec<usize> = (0..self.shape(x).len()).filter(|&axis| axis != from).collect();
        order.insert(to.min(order.len()), from);
        self.transpose(x, &order)
    }

    pub fn broadcast(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        let own = self.shape(x);
        let fits = broadcast_shapes(&[own, shape]).is_ok_and(|joint| joint == shape);
        ensure!(fits, Invalid, "{} does not broadcast to {shape:?}", self[x].ty);
        let mut strides = vec![0; shape.len() - own.len()];
        strides.extend(own.iter().zip(row_major(own)).map(|(&size, stride)| if size == 1 { 0 } else { stride }));
        self.strided(x, shape, &strides, 0)
    }

    /// `count` elements along `axis`, from `start`, `step` apart.
    pub fn slice(&mut self, x: ValueId, axis: usize, start: usize, count: usize, step: i64) -> Result<ValueId> {
        let (mut shape, mut strides) = (self.shape(x).to_vec(), row_major(self.shape(x)));
        let size = shape.get(axis).map_or(0, |&size| size as i128);
        let last = start as i128 + (count as i128 - 1) * i128::from(step);
        let fits = axis < shape.len() && (count == 0 || (start as i128) < size && (0..size).contains(&last));
        ensure!(fits, Invalid, "{count} elements from {start} lie outside axis {axis} of {}", self[x].ty);
        let offset = if count == 0 { 0 } else { start * strides[axis] as usize };
        (shape[axis], strides[axis]) = (count, if count > 1 { strides[axis] * step } else { 0 });
        self.strided(x, &shape, &strides, offset)
    }

    /// `x` with zeros before and after each axis.
    pub fn pad_with_zeros(&mut self, mut x: ValueId, before: &[usize], after: &[usize]) -> Result<ValueId> {
        if before.iter().chain(after).all(|&count| count == 0) {
            return Ok(x);
        }
        if !self.is_constant(x) {
            return self.op("ks.Pad", &[x], attrs! { before: before, after: after });
        }
        for (axis, (&before, &after)) in before.iter().zip(after).enumerate().filter(|(_, (b, a))| **b + **a > 0) {
            let mut zeros = |count: usize| {
                let mut shape = self.shape(x).to_vec();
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
        let shape = self.shape(x);
        let mut order: Vec<usize> = (0..shape.len()).collect();
        let view = self.access(x).view;
        if let Some(strides) = view.strides(shape).filter(|_| !view.repeats() && !self.is_constant(x)) {
            let places: Vec<usize> = order.iter().copied().filter(|&axis| shape[axis] > 1).collect();
            let mut sorted = places.clone();
            sorted.sort_by_key(|&axis| -strides[axis].abs());
            places.into_iter().zip(sorted).for_each(|(place, axis)| order[place] = axis);
        }
        order
    }

    /// `x` cut to one element along each axis on which all of `xs` repeat.
    pub fn without_repeats(&mut self, xs: &[ValueId]) -> Result<Vec<ValueId>> {
        let mut cut = xs.to_vec();
        let strides: Option<Vec<_>> = xs.iter().map(|&x| self.access(x).view.strides(self.shape(x))).collect();
        let (Some(strides), Some(&first)) = (strides, xs.first()) else { return Ok(cut) };
        for axis in 0..self.shape(first).len() {
            if self.shape(first)[axis] > 1 && strides.iter().all(|strides| strides[axis] == 0) {
                cut = cut.into_iter().map(|x| self.slice(x, axis, 0, 1, 1)).collect::<Result<_>>()?;
            }
        }
        Ok(cut)
    }
}
