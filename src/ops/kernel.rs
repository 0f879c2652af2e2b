//! The kernels of an op, and the choice of one.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use indexmap::IndexMap;

use super::{Definition, TensorDecl};
use crate::{
    Result,
    expr::{Expression, Scope, Value},
    target::Feature,
};

/// One way to compute an op.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub name: String,
    pub needs: Vec<Feature>,
    /// Whether it suits a node.
    pub when: Option<Expression>,
    /// Where this is false, the kernels after it are tried first.
    pub pays: Option<Expression>,

    /// Tuning parameters and the values that each may take.
    pub parameters: IndexMap<Arc<str>, Vec<i64>>,
    /// The combinations of those values that its shortlist keeps.
    pub combinations: Vec<Vec<i64>>,
    /// Values derived from the parameters, in order.
    pub derived: Vec<Definition>,
    /// For each of those, whether only the cost depends on it.
    pub is_for_cost: Vec<bool>,
    /// Whether a combination suits a node.
    pub constraint: Option<Expression>,
    /// The default combination is the one for which this is least, or else the first.
    pub cost: Option<Expression>,

    /// Inputs that it addresses by strides, with the alignment of their rows in elements.
    pub direct: IndexMap<String, usize>,
    /// Inputs whose elements it loads about once each, so that arithmetic can fuse into the loads.
    pub inline: Vec<String>,
    /// When over 1, it writes this many partial results one after another, and the generator adds them.
    pub split: Option<Expression>,
    pub subgroup_size: Option<Expression>,
    pub scratch: Vec<TensorDecl>,
    pub passes: Vec<KernelPass>,
}

/// One dispatch of a kernel, or several of one template.
#[derive(Debug)]
pub(crate) struct KernelPass {
    pub template: String,
    pub extent: Extent,
    /// The inputs, outputs and scratch tensors that it reads.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// How many times it runs, with `STEP` counting from 0.
    pub repeat: Option<Expression>,
    /// More sizes, which may depend on tuning values and on `STEP`.
    pub sizes: Vec<Definition>,
}

/// How many threads a pass runs.
#[derive(Debug)]
pub(crate) enum Extent {
    /// One for each element of the first tensor written.
    Elements,
    Threads(Expression),
    /// A number of workgroups, or a list of up to three.
    Groups(Expression),
}

/// The alignments that a `direct` input may ask for are the powers of two in this range.
pub(super) const ROW_ALIGNMENTS: RangeInclusive<usize> = 1..=16;

/// A kernel, with a value for each of its tuning parameters.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub kernel: Arc<Kernel>,
    pub values: Vec<i64>,
}

impl Kernel {
    /// Adds tuning values, and those derived from them, to a scope that ends with the target.
    pub fn define(&self, values: &[i64], scope: &mut Scope) -> Result<()> {
        self.define_where(values, scope, |_| true)
    }

    /// As [`define`](Self::define), once the values are chosen. To work out a cost on symbolic sizes would only record
    /// needless guards.
    pub fn define_chosen(&self, values: &[i64], scope: &mut Scope) -> Result<()> {
        let is_symbolic = scope.is_symbolic();
        self.define_where(values, scope, |place| !is_symbolic || !self.is_for_cost[place])
    }

    fn define_where(&self, values: &[i64], scope: &mut Scope, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        for (name, &value) in self.parameters.keys().zip(values) {
            scope.push(name.clone(), value);
        }
        for (place, Definition { name, value }) in self.derived.iter().enumerate() {
            scope.push(name.clone(), if is_wanted(place) { value.evaluate(scope)? } else { Value::Undefined });
        }
        Ok(())
    }

    /// Those that say whether and how it runs.
    pub(super) fn expressions(&self) -> Vec<&Expression> {
        let mut all = Vec::from_iter([&self.constraint, &self.split, &self.subgroup_size].into_iter().flatten());
        all.extend(self.scratch.iter().flat_map(|tensor| [&tensor.shape, &tensor.dtype]));
        for KernelPass { extent, repeat, sizes, .. } in &self.passes {
            all.extend(repeat.iter().chain(sizes.iter().map(|size| &size.value)));
            if let Extent::Threads(count) | Extent::Groups(count) = extent {
                all.push(count);
            }
        }
        all
    }
}

impl Choice {
    pub fn tuning(&self) -> impl Iterator<Item = (&str, i64)> {
        self.kernel.parameters.keys().map(AsRef::as_ref).zip(self.values.iter().copied())
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kernel.name)?;
        self.tuning().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

impl KernelPass {
    /// Whether its sizes or its extent read `name`.
    pub fn mentions(&self, name: &str) -> bool {
        let extent = match &self.extent {
            Extent::Elements => None,
            Extent::Threads(count) | Extent::Groups(count) => Some(count),
        };
        self.sizes.iter().map(|size| &size.value).chain(extent).any(|expression| expression.mentions(name))
    }
}
