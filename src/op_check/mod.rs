//! `op check`: runs each variant of an op on many shapes, between guard bytes, and compares the results.

mod build;
mod cases;
mod compare;
mod elsewhere;
mod function;
mod graph;
mod many;
mod report;
mod run;
mod truth;
mod unreached;
mod values;
mod variants;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rayon::prelude::*;

pub use function::{Check, CheckCase};
pub(crate) use report::{Verdict, indented};

use self::{cases::Case, function::ReferenceFunction, run::CaseRun, truth::Expectation, variants::KernelVariant};
use crate::{
    Compiler, Error, ErrorKind, Result, Tensor,
    compiler::Dump,
    ir::Attrs,
    ops::Op,
    runtime::{Workbench, profile::Statistic},
    sanitiser::{Sanitised, Sanitiser},
};

#[derive(Default)]
pub(crate) struct Settings {
    /// Inputs' shapes. With any, no other shape is tried.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// Values of attributes and of tuning parameters.
    pub values: Attrs,
    /// Every combination of tuning values, in place of a few that hold every value.
    pub exhaustive: bool,
    /// The least target and the device's other subgroup sizes too.
    pub other_targets: bool,
    pub statistics: bool,
    pub dump: bool,
}

pub(crate) struct OpChecker<'a> {
    compiler: Compiler,
    bench: &'a Workbench,
    settings: &'a Settings,
    sanitiser: Sanitiser,
    /// What every pipeline must require.
    subgroup_size: Option<u32>,
    /// For the other targets that the device can run.
    others: Vec<OpChecker<'a>>,
}

#[derive(Default)]
pub(crate) struct OpReport {
    /// What the results were compared with, besides one another.
    pub truths: BTreeSet<&'static str>,
    /// Whether two variants ever ran on one case.
    pub compared_variants: bool,
    pub cases: usize,
    /// The cases that are left out because a program's own reference fails on them.
    pub refused_by_function: usize,
    /// How many combinations of tuning values apply to some case.
    pub combinations: usize,
    pub variants: Vec<VariantReport>,
    /// How many of those ran, or were meant to.
    pub sampled: usize,
    /// The kernels and the optional inputs that never ran.
    pub unreached: Vec<Unreached>,
    /// What `ks_print` gave on the first case that fails, or else on the first that prints.
    pub prints: Option<Prints>,
}

pub(crate) struct Unreached {
    pub name: String,
    pub why: String,
    /// It does not even compile.
    pub is_wrong: bool,
}

pub(crate) struct Prints {
    pub case: String,
    pub lines: Vec<String>,
    is_of_failure: bool,
}

#[derive(Default)]
pub(crate) struct VariantReport {
    pub name: String,
    pub cases: usize,
    /// How many of those had a truth.
    pub verified: usize,
    /// The first case on which it is wrong, and how.
    pub failure: Option<(String, String)>,
    /// Why it cannot run on some case.
    pub refusal: Option<String>,
    /// Why the sanitiser did not run on some case.
    pub unsanitised: Option<String>,
    /// It is for one of the other targets.
    pub is_elsewhere: bool,
    pub timing: Option<Timing>,
    pub statistics: Vec<Statistic>,
}

pub(crate) struct Timing {
    pub case: String,
    pub time: Duration,
    /// Of the inputs and the outputs.
    pub bytes: usize,
}

/// Whether an error says that something is out of reach, and not that it is wrong.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Limit)
}

/// One op's cases, and what is known of them so far.
struct Examination<'a> {
    op: &'a Arc<Op>,
    cases: Vec<Case>,
    truths: Vec<Vec<Expectation>>,
    /// For each case, the first variant that passed it, and its outputs.
    peers: Vec<Option<(String, Vec<Tensor>)>>,
    report: OpReport,
    dump: &'a mut Dump,
}

impl<'a> OpChecker<'a> {
    pub fn new(compiler: Compiler, bench: &'a Workbench, settings: &'a Settings) -> OpChecker<'a> {
        let sanitiser = Sanitiser::new(bench.clone());
        let mut checker = OpChecker { compiler, bench, settings, sanitiser, subgroup_size: None, others: Vec::new() };
        if settings.other_targets {
            checker.others = checker.for_other_targets();
        }
        checker
    }

    /// `None` for an op with nothing to run on. An error is a mistake in the entry.
    pub fn check(
        &self,
        op: &Arc<Op>,
        function: Option<&mut ReferenceFunction>,
        dump: &mut Dump,
    ) -> Result<Option<OpReport>> {
        let stated = cases::cases(op, self.settings)?;
        if stated.is_empty() {
            return Ok(None);
        }
        let prepare = |case: Case| {
            // A reference may need an input that its op can do without.
            let truths = self.truths(op, &case).or_else(|error| case.omits_input.then(Vec::new).ok_or(error));
            match truths.and_then(|truths| Ok((truths, self.choices(op, &case)?))) {
                Ok((truths, choices)) => Ok(Some((case, (truths, choices)))),
                // The op, or its reference, may well refuse a shape that was made up.
                Err(error) if case.is_made_up && error.kind() != ErrorKind::Template => Ok(None),
                Err(error) => Err(error.within(format!("on {case}"))),
            }
        };
        let prepared: Vec<Result<_>> = stated.into_par_iter().map(prepare).collect();
        let mut prepared = Vec::from_iter(prepared.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten());
        let count = prepared.len();
        if let Some(function) = function {
            for (case, (mut truths, choices)) in std::mem::take(&mut prepared) {
                // With no choice, nothing runs.
                match (!choices.is_empty()).then(|| function::expectation(op, &case, function)).transpose() {
                    Ok(truth) => truths.extend(truth),
                    Err(error) if !case.is_made_up || error.kind() == ErrorKind::Interrupted => {
                        return Err(error.within(format!("{}, on {case}", function::SOURCE)));
                    }
                    Err(_) if case.omits_input => {}
                    Err(_) => continue,
                }
                prepared.push((case, (truths, choices)));
            }
        }
        let refused_by_function = count - prepared.len();
        let (cases, (truths, choices)): (Vec<_>, (Vec<_>, Vec<_>)) = prepared.into_iter().unzip();
        let (variants, combinations) = variants::select(&cases, &choices, self.settings.exhaustive);

        let mut report = OpReport { cases: cases.len(), combinations, sampled: variants.len(), ..OpReport::default() };
        report.refused_by_function = refused_by_function;
        report.truths = truths.iter().flatten().map(|truth| truth.source).collect();
        let mut exam = Examination { op, peers: vec![None; cases.len()], cases, truths, report, dump };
        let mut ran = Vec::new();
        let runs: Vec<_> = variants.par_iter().map(|variant| self.run_cases(op, &exam.cases, variant)).collect();
        for (variant, runs) in variants.iter().zip(runs) {
            let found = VariantReport { name: variant.name(op), ..VariantReport::default() };
            let found = self.examine(&mut exam, variant, runs, found)?;
            ran.extend(variant.choice.as_ref().filter(|_| found.cases > 0).map(|choice| &choice.kernel));
            exam.report.variants.push(found);
        }
        exam.report.unreached = self.unreached(op, &exam.cases, &ran);
        if !exam.report.has_failed() {
            self.others.iter().try_for_each(|other| other.examine_elsewhere(&mut exam))?;
        }
        Ok(Some(exam.report))
    }

    /// Judges a variant's runs on its cases, and completes `found`.
    fn examine(
        &self,
        exam: &mut Examination,
        variant: &KernelVariant,
        runs: Vec<Result<CaseRun>>,
        mut found: VariantReport,
    ) -> Result<VariantReport> {
        let Examination { op, cases, truths, peers, report, dump } = exam;
        for (&at, run) in variant.cases.iter().zip(runs) {
            let (case, peer) = (&cases[at], &mut peers[at]);
            let problem = match run {
                Err(error) if is_refusal(&error) || case.is_made_up && error.kind() == ErrorKind::Data => {
                    found.refusal.get_or_insert(error.without_hints());
                    continue;
                }
                Err(error) => Some(error.without_hints()),
                Ok(mut run) => {
                    let problem = (run.problem.take())
                        .or_else(|| truths[at].iter().find_map(|truth| truth.difference(op, case, &run.outputs)))
                        .or_else(|| {
                            peer.iter().find_map(|(name, want)| compare::outputs(op, &run.outputs, want, name))
                        });
                    report.compared_variants |= peer.is_some() && !found.is_elsewhere;
                    match &run.sanitised {
                        Ok(sanitised) => report.keep_prints(sanitised, case, problem.is_some()),
                        Err(error) => found.unsanitised = Some(error.without_hints()),
                    }
                    if found.cases == 0 && !found.is_elsewhere {
                        if problem.is_none() {
                            self.measure(&run, case, &mut found)?;
                        }
                        self.dump(op, case, variant, dump)?;
                    }
                    if problem.is_none() {
                        peer.get_or_insert((format!("`{}`", found.name), run.outputs));
                    }
                    problem
                }
            };
            found.cases += 1;
            found.verified += usize::from(!truths[at].is_empty());
            found.failure = found.failure.or(problem.map(|problem| (case.to_string(), problem)));
        }
        Ok(found)
    }
}

impl OpReport {
    pub fn has_failed(&self) -> bool {
        self.variants.iter().any(|variant| variant.failure.is_some()) || self.unreached.iter().any(|it| it.is_wrong)
    }

    /// Whether each kernel, variant and optional input ran, and each variant was sanitised and met a reference.
    pub fn is_all_verified(&self) -> bool {
        let mut own = self.variants.iter().filter(|variant| !variant.is_elsewhere);
        self.unreached.is_empty() && own.all(|variant| variant.verified > 0 && variant.unsanitised.is_none())
    }

    fn keep_prints(&mut self, sanitised: &Sanitised, case: &Case, is_of_failure: bool) {
        let lines = Vec::from_iter(sanitised.dispatches.iter().flat_map(|found| found.prints.iter().cloned()));
        if !lines.is_empty() && self.prints.as_ref().is_none_or(|kept| is_of_failure && !kept.is_of_failure) {
            self.prints = Some(Prints { case: case.to_string(), lines, is_of_failure });
        }
    }
}
