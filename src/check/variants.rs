//! The kernels and tuning values that a check runs.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use indexmap::IndexMap;

use super::{Checker, cases::Case, trial::apply};
use crate::{
    Result,
    graph::Attr,
    ops::Op,
    select::{Choice, Problem, Selector},
};

pub(super) struct Variant {
    /// `None` where nothing is chosen: the op has no kernels of its own, or nothing to compute.
    pub choice: Option<Choice>,
    /// The cases that it applies to.
    pub cases: Vec<usize>,
}

impl Variant {
    pub fn name(&self, op: &Op) -> String {
        let Some(Choice { kernel, tuning }) = &self.choice else { return op.form().to_owned() };
        tuning.iter().fold(kernel.name.clone(), |name, (parameter, value)| format!("{name} {parameter}={value}"))
    }

    /// What running it covers: its kernel, each of its tuning values, and each of its cases on that kernel.
    fn covers(&self) -> impl Iterator<Item = (usize, Option<&str>, i64)> {
        let kernel = identity(&self.choice).0;
        let values = self.choice.iter().flat_map(|choice| &choice.tuning);
        let values = values.map(move |(name, &value)| (kernel, Some(name.as_str()), value));
        values.chain(self.cases.iter().map(move |&case| (kernel, None, case as i64)))
    }
}

fn identity(choice: &Option<Choice>) -> (usize, Vec<i64>) {
    let of = |choice: &Choice| (Arc::as_ptr(&choice.kernel).addr(), choice.tuning.values().copied().collect());
    choice.as_ref().map(of).unwrap_or_default()
}

impl Checker<'_> {
    /// Every choice that the entry and the settings allow for `case`, with each kernel's default first.
    pub(super) fn choices(&self, op: &Arc<Op>, case: &Case) -> Result<Vec<Option<Choice>>> {
        let ops = &self.compiler.ops;
        let (graph, _) = case.graph(op, ops, false, apply)?;
        if op.outputs.is_empty() {
            return Ok(vec![None]);
        }
        // With no operation, the outputs are empty and no kernel runs.
        let Some(operation) = graph.operations.iter().find(|operation| operation.op == op.name) else {
            return Ok(Vec::new());
        };
        let found = Mutex::new(Vec::new());
        let list = |problem: &Problem| {
            let mut found = found.lock().unwrap_or_else(PoisonError::into_inner);
            for kernel in problem.kernels()? {
                found.extend(problem.choices(kernel)?);
            }
            Ok(found.first().cloned())
        };
        let chosen = Selector::new(ops, self.compiler.target(), Some(&list)).choose(&graph, operation);
        chosen.map(drop).or_else(|error| if super::is_refusal(&error) { Ok(()) } else { Err(error) })?;
        let is_set =
            |(name, value): (&String, &i64)| self.settings.values.get(name).is_none_or(|set| *set == Attr::Int(*value));
        let found = found.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter();
        Ok(found.filter(|choice| choice.tuning.iter().all(is_set)).map(Some).collect())
    }
}

/// The variants to run, given each case's choices, and how many there are in all. Unless `exhaustive`, they are a few
/// in which each tuning value occurs, and each kernel meets each case that it applies to.
pub(super) fn sample(choices: &[Vec<Option<Choice>>], exhaustive: bool) -> (Vec<Variant>, usize) {
    let mut all: IndexMap<_, Variant> = IndexMap::new();
    for (case, choices) in choices.iter().enumerate() {
        for choice in choices {
            let variant = all.entry(identity(choice));
            variant.or_insert_with(|| Variant { choice: choice.clone(), cases: Vec::new() }).cases.push(case);
        }
    }
    let all: Vec<Variant> = all.into_values().collect();
    let (mut is_kept, mut covered) = (vec![exhaustive; all.len()], HashSet::new());
    // The first is the one that `gen` would take for the example.
    let mut next = (!all.is_empty()).then_some(0);
    while let Some(kept) = next {
        is_kept[kept] = true;
        covered.extend(all[kept].covers());
        let gain = |&at: &usize| all[at].covers().filter(|item| !covered.contains(item)).count();
        next = (0..all.len()).rev().max_by_key(gain).filter(|at| gain(at) > 0);
    }
    let count = all.len();
    (all.into_iter().zip(is_kept).filter_map(|(variant, is_kept)| is_kept.then_some(variant)).collect(), count)
}
