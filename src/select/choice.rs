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

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub kernel: Arc<Kernel>,
    pub tuning: IndexMap<String, i64>,
}

impl Choice {
    /// Adds the tuning values, and those derived from them, to `scope`.
    pub fn define(&self, scope: &mut Scope) -> Result<()> {
        self.tuning.iter().for_each(|(name, value)| scope.set(name, value));
        scope.define(&self.kernel.file, &self.kernel.r#let)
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
    pub fn choices(&self, kernel: &Arc<Kernel>) -> Result<Vec<Choice>> {
        let count = kernel.tune.values().fold(1usize, |count, values| count.saturating_mul(values.len()));
        if count > MAX_COMBINATIONS {
            return Err(self.op.error(format!("the tuning values have over {MAX_COMBINATIONS} combinations")));
        }
        let with_cost = |scope: &mut Scope, values: Vec<i64>| {
            let choice = Choice { kernel: kernel.clone(), tuning: kernel.tune.keys().cloned().zip(values).collect() };
            if !self.allows_in(&choice, scope)? {
                return Ok(None);
            }
            let cost = kernel.cost.as_ref().map_or(Ok(0.0), |cost| cost.evaluate::<f64>(&kernel.file, scope))?;
            Ok(Some((cost, choice)))
        };
        let all = combinations(kernel).into_par_iter().with_min_len(COMBINATIONS_PER_JOB);
        let costed: Vec<_> = all.map_init(|| self.scope.clone(), with_cost).collect();
        let mut costed = costed.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
        costed.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(costed.into_iter().map(|(_, choice)| choice).collect())
    }

    /// Whether the kernel's `where` holds for `choice`.
    pub fn allows(&self, choice: &Choice) -> Result<bool> {
        self.allows_in(choice, &mut self.scope.clone())
    }

    fn allows_in(&self, choice: &Choice, scope: &mut Scope) -> Result<bool> {
        let agrees =
            |row: &IndexMap<String, i64>| row.iter().all(|(name, value)| choice.tuning.get(name) == Some(value));
        if !choice.kernel.shortlist.is_empty() && !choice.kernel.shortlist.iter().any(agrees) {
            return Ok(false);
        }
        choice.define(scope)?;
        choice.kernel.r#where.as_ref().map_or(Ok(true), |allowed| allowed.holds(&choice.kernel.file, scope))
    }

    pub fn default_choice(&self) -> Result<Choice> {
        for kernel in self.kernels()? {
            if let Some(choice) = self.choices(kernel)?.into_iter().next() {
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
