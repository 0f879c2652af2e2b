//! The kernels and tuning values that a check runs.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;

use super::{OpChecker, cases::Case, graph::apply};
use crate::{
    Result,
    build::is_wait,
    ir::Attr,
    ops::{Choice, Op},
    select::Selector,
};

/// A kernel with more variants than this has only a sample of them run.
const MAX_UNSAMPLED: usize = 8;

pub(super) struct KernelVariant {
    /// `None` where nothing is chosen: the op has no kernels of its own.
    pub choice: Option<Choice>,
    /// The cases that it applies to.
    pub cases: Vec<usize>,
}

impl KernelVariant {
    pub fn name(&self, op: &Op) -> String {
        self.choice.as_ref().map_or_else(|| op.form().to_owned(), Choice::to_string)
    }

    fn values(&self) -> impl Iterator<Item = (usize, i64)> + '_ {
        self.choice.iter().flat_map(|choice| choice.values.iter().copied().enumerate())
    }
}

impl OpChecker<'_> {
    /// Every choice that the entry and the settings allow for `case`, with each kernel's default first.
    pub(super) fn choices(&self, op: &Arc<Op>, case: &Case) -> Result<Vec<Option<Choice>>> {
        let ops = &self.compiler.ops;
        let graph = match case.graph(op, ops, false, apply) {
            // Running it will say that it cannot be checked as one graph.
            Err(error) if is_wait(&error) && op.outputs().is_empty() => return Ok(vec![None]),
            built => built?.graph,
        };
        if op.outputs().is_empty() {
            return Ok(vec![None]);
        }
        // With no operation, the outputs are empty and no kernel runs.
        let Some(operation) = graph.operations.iter().find(|operation| *operation.op == **op) else {
            return Ok(Vec::new());
        };
        let (selector, mut found) = (Selector::new(ops, self.compiler.target(), false), Vec::new());
        let problem = selector.problem(&graph, operation)?;
        for kernel in problem.kernels()? {
            found.extend(problem.choices(kernel)?);
        }
        let is_set =
            |(name, value): (&str, i64)| self.settings.values.get(name).is_none_or(|set| *set == Attr::Int(value));
        Ok(found.into_iter().filter(|choice| choice.tuning().all(is_set)).map(Some).collect())
    }
}

/// The variants to run, given each case's choices, and how many there are in all.
pub(super) fn select(cases: &[Case], choices: &[Vec<Option<Choice>>], exhaustive: bool) -> (Vec<KernelVariant>, usize) {
    let mut by_kernel: IndexMap<_, IndexMap<Vec<i64>, KernelVariant>> = IndexMap::new();
    for (case, choices) in choices.iter().enumerate() {
        for choice in choices {
            let new = KernelVariant { choice: choice.clone(), cases: Vec::new() };
            let variants = by_kernel.entry(choice.as_ref().map(|choice| Arc::as_ptr(&choice.kernel))).or_default();
            variants.entry(new.values().map(|(_, value)| value).collect()).or_insert(new).cases.push(case);
        }
    }
    let count = by_kernel.values().map(IndexMap::len).sum();
    let all = by_kernel.into_values().map(|variants| Vec::from_iter(variants.into_values()));
    let thin = |all: Vec<KernelVariant>| match all.len() {
        _ if exhaustive => all,
        0..=MAX_UNSAMPLED => share_large_cases(all, cases),
        _ => sample(all, cases),
    };
    (all.flat_map(thin).collect(), count)
}

/// A large example is there for the kernels and the values that only its size leads to. So of one kernel's variants,
/// the first runs it, and any that has no smaller case.
fn share_large_cases(mut all: Vec<KernelVariant>, cases: &[Case]) -> Vec<KernelVariant> {
    let mut cases_run = HashSet::new();
    for variant in &mut all {
        let has_only_large = variant.cases.iter().all(|&case| cases[case].is_large());
        variant.cases.retain(|&case| cases_run.insert(case) || has_only_large || !cases[case].is_large());
    }
    all
}

/// A few of one kernel's variants, in which each tuning value occurs. They share the cases out, and each also takes the
/// one with ragged edges, and those whose results are stored.
fn sample(mut all: Vec<KernelVariant>, cases: &[Case]) -> Vec<KernelVariant> {
    let (mut kept, mut values_run, mut cases_run) = (Vec::new(), HashSet::new(), HashSet::new());
    // The first is the one that `gen` would take.
    let mut next = Some(0);
    while let Some(mut variant) = next.map(|at| all.remove(at)) {
        values_run.extend(variant.values());
        let own = variant.cases.iter().copied().min_by_key(|&case| !cases[case].is_ragged);
        variant.cases.retain(|&case| cases_run.insert(case) || own == Some(case) || cases[case].stored.is_some());
        kept.push(variant);
        let gain = |&at: &usize| {
            let new_values = all[at].values().filter(|value| !values_run.contains(value)).count();
            new_values + all[at].cases.iter().filter(|case| !cases_run.contains(*case)).count()
        };
        next = (0..all.len()).rev().max_by_key(gain).filter(|at| gain(at) > 0);
    }
    kept
}
