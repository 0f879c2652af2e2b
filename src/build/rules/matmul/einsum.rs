//! Einsum, as views, sums and matmuls.

use std::collections::BTreeMap;

use crate::{
    Result,
    build::rules::{Args, Builder, Rules, numel},
    ir::{Size, ValueId, attrs, row_major},
};

pub(super) const RULES: Rules = &[("einsum", einsum)];

/// The name of an axis. Those that an ellipsis stands for count from its end, and sort first, as do capitals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Index {
    Elided(isize),
    Letter(char),
}

/// A tensor with a different index for each axis. It has no axis of size 1, and so broadcasts along what it lacks.
struct Factor {
    value: ValueId,
    indices: Vec<Index>,
}

fn einsum(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (equation, operands) = (args.text("equation")?.replace(' ', ""), args.given());
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let count = terms.split(',').count();
    ensure!(count == operands.len(), Invalid, "{equation:?} has {count} terms, for {} inputs", operands.len());

    let (mut sizes, mut uses, mut factors) = (BTreeMap::new(), BTreeMap::<Index, usize>::new(), Vec::new());
    for (term, &x) in terms.split(',').zip(&operands) {
        let letters = term.chars().filter(char::is_ascii_alphabetic).count();
        let indices = parse(term, b.rank(x).saturating_sub(letters))?;
        ensure!(indices.len() == b.rank(x), Invalid, "the term {term:?} does not fit {}", b[x].ty);
        for (&index, &size) in indices.iter().zip(b.dims(x)) {
            let known = sizes.entry(index).or_insert(size);
            ensure!(
                known.is(size) || size == 1 || *known == 1 || *known == size,
                Invalid,
                "an axis is both {known} and {size} long"
            );
            *known = if known.is(size) || size == 1 { *known } else { size };
            *uses.entry(index).or_default() += 1;
        }
        factors.push(diagonal(b, x, &indices)?);
    }
    let is_elided = |index: &Index| matches!(index, Index::Elided(_));
    let result = match result {
        Some(term) => parse(term, sizes.keys().filter(|index| is_elided(index)).count())?,
        None => uses.into_iter().filter(|(index, uses)| is_elided(index) || *uses == 1).map(|used| used.0).collect(),
    };
    let is_sound =
        result.iter().enumerate().all(|(k, index)| sizes.contains_key(index) && !result[..k].contains(index));
    ensure!(is_sound, Invalid, "the result of {equation:?} repeats an index, or has one that no input has");

    factors.reverse();
    let needed = |factors: &[Factor]| -> Vec<Index> {
        factors.iter().flat_map(|factor| &factor.indices).chain(&result).copied().collect()
    };
    let mut total = factors.pop().ok_or_else(|| error!(Invalid, "there is no input"))?;
    while let Some(next) = factors.pop() {
        total = contract(b, total, next, &needed(&factors), &sizes)?;
    }
    let total = total.summed(b, &result)?;
    let order: Vec<Index> = result.iter().copied().filter(|index| total.indices.contains(index)).collect();
    Ok(vec![total.arranged(b, &order, &result.iter().map(|index| sizes[index]).collect::<Vec<_>>())?])
}

/// The indices of a term whose ellipsis, if it has one, stands for `elided` axes.
fn parse(term: &str, elided: usize) -> Result<Vec<Index>> {
    let (before, elided, after) = term.split_once("...").map_or((term, 0, ""), |(one, other)| (one, elided, other));
    let is_sound = before.chars().chain(after.chars()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(is_sound, Invalid, "the term {term:?} may hold only letters and one ellipsis");
    let middle = (-(elided as isize)..0).map(Index::Elided);
    Ok(before.chars().map(Index::Letter).chain(middle).chain(after.chars().map(Index::Letter)).collect())
}

/// Axes that share an index become one, which steps along them all.
fn diagonal(b: &mut Builder, x: ValueId, indices: &[Index]) -> Result<Factor> {
    let (mut distinct, mut shape, mut strides) = (Vec::new(), Vec::new(), Vec::<Size>::new());
    for ((&index, &size), stride) in indices.iter().zip(b.dims(x)).zip(row_major(b.dims(x))) {
        match distinct.iter().position(|&known| known == index) {
            _ if size == 1 => {}
            Some(axis) => strides[axis] += stride,
            None => {
                distinct.push(index);
                shape.push(size);
                strides.push(stride);
            }
        }
    }
    Ok(Factor { value: b.strided(x, &shape, &strides, 0)?, indices: distinct })
}

/// The product of two factors, summed over each index that is not `needed`.
fn contract(
    b: &mut Builder,
    left: Factor,
    right: Factor,
    needed: &[Index],
    sizes: &BTreeMap<Index, Size>,
) -> Result<Factor> {
    let left = left.summed(b, &[needed, &right.indices].concat())?;
    let right = right.summed(b, &[needed, &left.indices].concat())?;
    let (shared, rows): (Vec<Index>, Vec<Index>) = left.indices.iter().partition(|index| right.indices.contains(index));
    let (batch, depth): (Vec<Index>, Vec<Index>) = shared.iter().partition(|index| needed.contains(index));
    let columns: Vec<Index> = right.indices.iter().copied().filter(|index| !shared.contains(index)).collect();

    let shape = |indices: &[Index]| indices.iter().map(|index| sizes[index]).collect::<Vec<_>>();
    let mut matrices = |factor: &Factor, rows: &[Index], columns: &[Index]| {
        let stacked = [shape(&batch), vec![numel(&shape(rows)), numel(&shape(columns))]].concat();
        factor.arranged(b, &[&batch, rows, columns].concat(), &stacked)
    };
    let operands = [matrices(&left, &rows, &depth)?, matrices(&right, &depth, &columns)?];
    let (value, indices) = (b.op("MatMul", &operands, attrs! {})?, [batch, rows, columns].concat());
    Ok(Factor { value: b.reshape(value, &shape(&indices))?, indices })
}

impl Factor {
    fn summed(mut self, b: &mut Builder, needed: &[Index]) -> Result<Factor> {
        let axes: Vec<usize> = (0..self.indices.len()).filter(|&axis| !needed.contains(&self.indices[axis])).collect();
        self.value = b.op("ReduceSum", &[self.value], attrs! { axes: axes, keepdims: 0, noop_with_empty_axes: 1 })?;
        self.indices.retain(|index| needed.contains(index));
        Ok(self)
    }

    /// Its axes in the given order, and then in the given shape.
    fn arranged(&self, b: &mut Builder, order: &[Index], shape: &[Size]) -> Result<ValueId> {
        let axes = order.iter().filter_map(|index| self.indices.iter().position(|own| own == index));
        let ordered = b.transpose(self.value, &axes.collect::<Vec<_>>())?;
        b.reshape(ordered, shape)
    }
}
