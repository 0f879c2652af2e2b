//! Which kernel computes an operation, and with which tuning values.

use std::{fmt, sync::Arc};

use indexmap::IndexMap;
use rayon::prelude::*;

use crate::{
    Result, Target,
    graph::{Graph, Operation},
    ops::{Kernel, Op, Ops},
    template::Scope,
};

/// The most combinations that a kernel's tuning parameters may have.
const MAX_COMBINATIONS: usize = 20_000;
/// Fewer do not repay waking another thread.
const COMBINATIONS_PER_JOB: usize = 16;
/// Pushed sizes are rounded up to a multiple of this before costs are compared.
const SIZE_STEP: u64 = 16;

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub kernel: Arc<Kernel>,
    pub tuning: IndexMap<String, i64>,
}

impl Choice {
    /// Adds the tuning values, and those derived from them, to `scope`.
    pub fn define(&self, scope: &mut Scope) -> Result<()> {
        define(&self.kernel, &self.tuning, scope)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kernel.name)?;
        self.tuning.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// An operation that needs a kernel.
pub(crate) struct Problem<'a> {
    pub graph: &'a Graph,
    pub operation: &'a Operation,
    pub op: &'a Op,
    /// All that the choice may depend on besides the target: the op, its attributes and its inputs' types and strides.
    pub signature: &'a str,
    pub(super) ops: &'a Ops,
    pub(super) target: &'a Target,
    pub(super) scope: Scope,
    pub(super) has_pushed_sizes: bool,
}

/// Overrules the default choice, for some problems.
pub(crate) type Chooser<'a> = dyn Fn(&Problem) -> Result<Option<Choice>> + Sync + 'a;

impl Problem<'_> {
    /// The op's kernels whose `needs` and `when` hold, in order.
    pub fn kernels(&self) -> Result<Vec<&Arc<Kernel>>> {
        let mut kernels = Vec::new();
        for kernel in self.ops.kernels(self.op).filter(|kernel| kernel.needs.iter().all(|&need| self.target.has(need)))
        {
            if kernel.when.as_ref().map_or(Ok(true), |when| when.holds(&kernel.file, &self.scope))? {
                kernels.push(kernel);
            }
        }
        Ok(kernels)
    }

    /// Every combination of `kernel`'s tuning values that its `where` allows, the cheapest first.
    #[cfg(feature = "runtime")]
    pub fn choices(&self, kernel: &Arc<Kernel>) -> Result<Vec<Choice>> {
        Ok(self.ranked(kernel, &self.scope)?.collect())
    }

    fn ranked<'k>(&self, kernel: &'k Arc<Kernel>, scope: &Scope) -> Result<impl Iterator<Item = Choice> + use<'k>> {
        let count = kernel.tune.values().fold(1usize, |count, values| count.saturating_mul(values.len()));
        if count > MAX_COMBINATIONS {
            return Err(self.op.error(format!("the tuning values have over {MAX_COMBINATIONS} combinations")));
        }
        let (all, mut key) = (kernel.combinations.get_or_init(|| combinations(kernel)), Vec::new());
        for expression in kernel.r#let.values().chain(&kernel.r#where).chain(&kernel.cost) {
            expression.write_key(&kernel.file, scope, &mut key)?;
        }
        let tuning = |place: usize| kernel.tune.keys().cloned().zip(all[place].iter().copied()).collect();
        let ranking = kernel.rankings.get(&key, || rank(kernel, all, scope))?;
        Ok(ranking.into_iter().map(move |place| Choice { kernel: kernel.clone(), tuning: tuning(place) }))
    }

    /// The cheapest choice for sizes near these that also fits these. Near shapes then share a ranking, and a shader.
    fn near_choice(&self, kernel: &Arc<Kernel>) -> Option<Choice> {
        let mut near = self.scope.clone();
        for name in self.op.sizes.keys().filter(|name| !self.op.fixed.contains(name)) {
            if let Some(size) = self.scope.whole_number(name).filter(|&size| size > SIZE_STEP) {
                near.set(name, &size.checked_next_multiple_of(SIZE_STEP)?);
            }
        }
        self.ranked(kernel, &near).ok()?.find(|choice| self.allows(choice).unwrap_or(false))
    }

    /// Whether the kernel's `shortlist` and `where` hold for `choice`.
    pub fn allows(&self, Choice { kernel, tuning }: &Choice) -> Result<bool> {
        let agrees = |row: &IndexMap<String, i64>| row.iter().all(|(name, value)| tuning.get(name) == Some(value));
        let is_listed = kernel.shortlist.is_empty() || kernel.shortlist.iter().any(agrees);
        Ok(is_listed && allows(kernel, tuning, &mut self.scope.clone())?)
    }

    pub fn default_choice(&self) -> Result<Choice> {
        for kernel in self.kernels()? {
            if self.has_pushed_sizes
                && kernel.cost.is_some()
                && let Some(choice) = self.near_choice(kernel)
            {
                return Ok(choice);
            }
            if let Some(choice) = self.ranked(kernel, &self.scope)?.next() {
                return Ok(choice);
            }
        }
        let unmet = |kernel: &Arc<Kernel>| match kernel.needs.iter().find(|&&need| !self.target.has(need)) {
            Some(need) => format!("`{}` needs {need}", kernel.name),
            None => format!("the `when` or `where` of `{}` does not hold", kernel.name),
        };
        let reasons: Vec<String> = self.ops.kernels(self.op).map(unmet).collect();
        bail!(
            Unsupported,
            "no kernel of {} fits on the target {}: {}",
            self.op.name,
            self.target.name,
            reasons.join("; ")
        )
    }
}

/// The places in `all` of the combinations that are allowed, the cheapest first.
fn rank(kernel: &Kernel, all: &[Vec<i64>], scope: &Scope) -> Result<Vec<usize>> {
    let cost = |scope: &mut Scope, values: &Vec<i64>| {
        if !allows(kernel, kernel.tune.keys().zip(values), scope)? {
            return Ok(None);
        }
        kernel.cost.as_ref().map_or(Ok(0.0), |cost| cost.evaluate::<f64>(&kernel.file, scope)).map(Some)
    };
    let costs: Vec<_> = all.par_iter().with_min_len(COMBINATIONS_PER_JOB).map_init(|| scope.clone(), cost).collect();
    let costs = costs.into_iter().collect::<Result<Vec<_>>>()?;
    let mut costed: Vec<_> = costs.into_iter().zip(0..).filter_map(|(cost, place)| Some((cost?, place))).collect();
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(costed.into_iter().map(|(_, place)| place).collect())
}

fn define<'a>(
    kernel: &Kernel,
    tuning: impl IntoIterator<Item = (&'a String, &'a i64)>,
    scope: &mut Scope,
) -> Result<()> {
    tuning.into_iter().for_each(|(name, value)| scope.set(name, value));
    scope.define(&kernel.file, &kernel.r#let)
}

/// Whether the kernel's `where` holds once `tuning` is defined in `scope`.
fn allows<'a>(
    kernel: &Kernel,
    tuning: impl IntoIterator<Item = (&'a String, &'a i64)>,
    scope: &mut Scope,
) -> Result<bool> {
    define(kernel, tuning, scope)?;
    kernel.r#where.as_ref().map_or(Ok(true), |allowed| allowed.holds(&kernel.file, scope))
}

/// The combinations of the kernel's tuning values that its `shortlist` keeps, in order.
fn combinations(kernel: &Kernel) -> Vec<Vec<i64>> {
    let mut begun = vec![(Vec::new(), Vec::from_iter(&kernel.shortlist))];
    for (name, values) in &kernel.tune {
        let longer = begun.iter().flat_map(|(chosen, rows)| {
            values.iter().map(move |value| {
                let agreeing = rows.iter().copied().filter(|row| row.get(name).is_none_or(|listed| listed == value));
                ([&chosen[..], &[*value]].concat(), Vec::from_iter(agreeing))
            })
        });
        begun = longer.filter(|(_, rows)| kernel.shortlist.is_empty() || !rows.is_empty()).collect();
    }
    begun.into_iter().map(|(chosen, _)| chosen).collect()
}
