//! `op check`: runs each variant of an op on many shapes, between guard bytes, and compares the results.

mod cases;
mod compare;
mod graph;
mod run;
mod truth;
mod variants;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rayon::prelude::*;

use self::{cases::Case, run::CaseRun, variants::Variant};
use crate::{
    Compiler, Device, Error, ErrorKind, Result, Tensor, compiler::Dump, ir::Attrs, ops::Op, runtime::profile::Statistic,
};

#[derive(Default)]
pub(crate) struct Settings {
    /// Inputs' shapes. With any, no other shape is tried.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// Values of attributes and of tuning parameters.
    pub values: Attrs,
    /// Every combination of tuning values, in place of a few that hold every value.
    pub exhaustive: bool,
    pub statistics: bool,
    pub dump: bool,
}

pub(crate) struct OpChecker<'a> {
    pub compiler: &'a Compiler,
    pub device: &'a Device,
    pub settings: &'a Settings,
}

#[derive(Default)]
pub(crate) struct OpReport {
    /// What the results were compared with, besides one another.
    pub truths: BTreeSet<&'static str>,
    /// Whether two variants ever ran on one case.
    pub compared_variants: bool,
    pub cases: usize,
    /// How many combinations of tuning values apply to some case.
    pub combinations: usize,
    pub variants: Vec<VariantReport>,
    /// The kernels that never ran, and why.
    pub idle: Vec<(String, String)>,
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

impl OpChecker<'_> {
    /// `None` for an op with nothing to run on. An error is a mistake in the entry.
    pub fn check(&self, op: &Arc<Op>, dump: &mut Dump) -> Result<Option<OpReport>> {
        let stated = cases::cases(op, self.settings)?;
        if stated.is_empty() {
            return Ok(None);
        }
        let prepare =
            |case: Case| match self.truths(op, &case).and_then(|truths| Ok((truths, self.choices(op, &case)?))) {
                Ok((truths, choices)) => Ok(Some((case, (truths, choices)))),
                // The op, or its reference, may well refuse a shape that was made up.
                Err(error) if case.is_made_up && error.kind() != ErrorKind::Template => Ok(None),
                Err(error) => Err(error.within(format!("on {case}"))),
            };
        let prepared: Vec<Result<_>> = stated.into_par_iter().map(prepare).collect();
        let (cases, (truths, choices)): (Vec<_>, (Vec<_>, Vec<_>)) =
            prepared.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().unzip();
        let (variants, combinations) = variants::select(&cases, &choices, self.settings.exhaustive);

        let mut report =
            OpReport { cases: cases.len(), combinations, idle: self.idle(op, &variants), ..OpReport::default() };
        report.truths = truths.iter().flatten().map(|truth| truth.source).collect();
        let mut first_results: Vec<Option<(String, Vec<Tensor>)>> = vec![None; cases.len()];
        for variant in &variants {
            let mut found = VariantReport { name: variant.name(op), ..VariantReport::default() };
            let run = |&case: &usize| self.run_case(op, &cases[case], variant.choice.as_ref());
            let runs: Vec<Result<CaseRun>> = variant.cases.par_iter().map(run).collect();
            for (&at, run) in variant.cases.iter().zip(runs) {
                let (case, peer) = (&cases[at], &mut first_results[at]);
                let problem = match run {
                    Err(error) if is_refusal(&error) || case.is_made_up && error.kind() == ErrorKind::Data => {
                        found.refusal.get_or_insert(error.without_hints());
                        continue;
                    }
                    Err(error) => Some(error.without_hints()),
                    Ok(mut run) => {
                        let truths = truths[at].iter().map(|truth| (truth.source, &truth.outputs));
                        let mut others = truths.chain(peer.iter().map(|(name, outputs)| (name.as_str(), outputs)));
                        let problem = (run.problem.take())
                            .or_else(|| others.find_map(|(name, want)| compare::outputs(op, &run.outputs, want, name)));
                        report.compared_variants |= peer.is_some();
                        if found.cases == 0 {
                            self.measure(&mut run, case, &mut found)?;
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
            report.variants.push(found);
        }
        Ok(Some(report))
    }

    fn idle(&self, op: &Op, variants: &[Variant]) -> Vec<(String, String)> {
        let ran = || variants.iter().filter_map(|variant| variant.choice.as_ref());
        let idle = op.kernels().iter().filter(|kernel| !ran().any(|ran| Arc::ptr_eq(&ran.kernel, kernel)));
        idle.map(|kernel| {
            let why = match kernel.needs.iter().find(|&&need| !self.compiler.target().has(need)) {
                Some(need) => format!("it needs {need}, which the target lacks"),
                None => "its `when` and `where` hold for no case".to_owned(),
            };
            (kernel.name.clone(), why)
        })
        .collect()
    }
}
