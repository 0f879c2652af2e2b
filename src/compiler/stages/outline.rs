//! What is known ahead of a run about the values that pass between stages.
//!
//! Outlines only tell the compiler which sizes to cover. Each variant still guards all that it assumes, so a wrong outline
//! could refuse a run, but never change its result.

use std::{
    collections::{HashMap, HashSet},
    ops::RangeInclusive,
};

use crate::{
    DType, TensorType,
    compiler::free::{ANY_SIZE, FreeDim},
    model::DeclaredDim,
};

/// Each thing that one value may turn out to be.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Outlines(pub Vec<Outline>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outline {
    Tensor(TensorOutline),
    Sequence { dtype: DType, items: Items },
    EmptyOptional,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TensorOutline {
    pub dtype: DType,
    /// Axes of one name are equal, and a name may be an expression of others.
    pub axes: Vec<DeclaredDim>,
}

/// The tensors of a sequence, which may always be empty.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Items {
    None,
    /// All have these axes.
    Alike(Vec<DeclaredDim>),
    Mixed,
}

impl TensorOutline {
    /// With no elements along each axis that is free.
    pub fn least_type(&self) -> Option<TensorType> {
        let size = |axis: &DeclaredDim| if let DeclaredDim::Fixed(size) = axis { *size } else { 0 };
        TensorType::new(self.dtype, Vec::from_iter(self.axes.iter().map(size))).ok()
    }

    pub fn fixed_type(&self) -> Option<TensorType> {
        self.least_type().filter(|_| self.axes.iter().all(|axis| matches!(axis, DeclaredDim::Fixed(_))))
    }
}

impl Outlines {
    pub fn tensor(dtype: DType, axes: Vec<DeclaredDim>) -> Outlines {
        Outlines(vec![Outline::Tensor(TensorOutline { dtype, axes })])
    }

    pub fn tensors(&self) -> impl Iterator<Item = &TensorOutline> {
        self.0.iter().filter_map(|outline| if let Outline::Tensor(tensor) = outline { Some(tensor) } else { None })
    }
}

impl Items {
    pub fn and(self, other: Items) -> Items {
        match (self, other) {
            (Items::None, items) | (items, Items::None) => items,
            (ours, theirs) if ours == theirs => ours,
            _ => Items::Mixed,
        }
    }
}

/// Names the sizes that come from data, as `size0`, `size1` and so on, and knows the range of each name.
pub(super) struct DataSizes {
    /// No name of the model's has this in it.
    stem: String,
    count: usize,
    ranges: HashMap<String, RangeInclusive<usize>>,
}

impl DataSizes {
    pub fn new(model_dims: &[FreeDim]) -> DataSizes {
        let mut stem = String::from("size");
        while model_dims.iter().any(|dim| dim.name.contains(&stem)) {
            stem.push('_');
        }
        DataSizes {
            stem,
            count: 0,
            ranges: model_dims.iter().map(|dim| (dim.name.clone(), dim.range.clone())).collect(),
        }
    }

    pub fn range(&self, name: &str) -> RangeInclusive<usize> {
        self.ranges.get(name).cloned().unwrap_or(ANY_SIZE)
    }

    pub fn most(&self, axis: &DeclaredDim) -> usize {
        match axis {
            DeclaredDim::Fixed(size) => *size,
            DeclaredDim::Named(name) => *self.range(name).end(),
            DeclaredDim::Unknown => *ANY_SIZE.end(),
        }
    }

    pub fn bound(&mut self, axis: &DeclaredDim, range: RangeInclusive<usize>) {
        if let DeclaredDim::Named(name) = axis {
            self.ranges.insert(name.clone(), *range.start()..=*range.end().min(ANY_SIZE.end()));
        }
    }

    pub fn fresh(&mut self) -> DeclaredDim {
        self.count += 1;
        DeclaredDim::Named(format!("{}{}", self.stem, self.count - 1))
    }

    /// How many have been named.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether `axis` depends on a size that was named after the first `count`.
    pub fn is_after(&self, count: usize, axis: &DeclaredDim) -> bool {
        let DeclaredDim::Named(name) = axis else { return false };
        let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok();
        name.split(&self.stem).skip(1).filter_map(number).any(|number| number >= count)
    }
}

/// Merges what two paths of control give. Axes that are equal on each path stay equal.
#[derive(Default)]
pub(super) struct Merger {
    merged: HashMap<[DeclaredDim; 2], DeclaredDim>,
    /// The names that an earlier merge at this place made. Each can stand for one pair again, so that a loop settles.
    reusable: HashSet<DeclaredDim>,
}

impl Merger {
    /// For two paths that do not lead back to their start.
    pub fn merge_once(ours: &[Outlines], theirs: &[Outlines], sizes: &mut DataSizes) -> Vec<Outlines> {
        let mut merger = Merger::default();
        let merged = merger.merge_each(ours, theirs, sizes);
        for ([ours, theirs], axis) in &merger.merged {
            sizes.bound(axis, 0..=sizes.most(ours).max(sizes.most(theirs)));
        }
        merged
    }

    /// For the next merge at the same place.
    pub fn again(self) -> Merger {
        Merger { merged: HashMap::new(), reusable: self.merged.into_values().collect() }
    }

    pub fn merge_each(&mut self, ours: &[Outlines], theirs: &[Outlines], sizes: &mut DataSizes) -> Vec<Outlines> {
        let owned = self.reusable.clone();
        let mut merge_axes = |ours: &DeclaredDim, theirs: &DeclaredDim| {
            if ours == theirs && !owned.contains(ours) {
                return ours.clone();
            }
            let name = || self.reusable.take(ours).unwrap_or_else(|| sizes.fresh());
            self.merged.entry([ours.clone(), theirs.clone()]).or_insert_with(name).clone()
        };
        let merge = |(ours, theirs): (&Outlines, &Outlines)| {
            let mut merged = ours.clone();
            theirs.0.iter().for_each(|outline| merged.include(outline, &mut merge_axes));
            merged
        };
        ours.iter().zip(theirs).map(merge).collect()
    }
}

impl Outlines {
    fn include(&mut self, new: &Outline, merge_axes: &mut impl FnMut(&DeclaredDim, &DeclaredDim) -> DeclaredDim) {
        for known in &mut self.0 {
            match (known, new) {
                (Outline::Tensor(known), Outline::Tensor(new))
                    if (known.dtype, known.axes.len()) == (new.dtype, new.axes.len()) =>
                {
                    known.axes =
                        known.axes.iter().zip(&new.axes).map(|(ours, theirs)| merge_axes(ours, theirs)).collect();
                }
                (Outline::Sequence { dtype, items }, Outline::Sequence { dtype: other, items: more })
                    if dtype == other =>
                {
                    *items = items.clone().and(more.clone());
                }
                (Outline::EmptyOptional, Outline::EmptyOptional) => {}
                _ => continue,
            }
            return;
        }
        self.0.push(new.clone());
    }
}
