//! Searches, on a device, the kernels and tuning values that `ops.def` declares.

mod excerpt;
mod search;

use std::{
    path::Path,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use indexmap::IndexMap;

use self::{
    excerpt::{Excerpt, followers},
    search::{TuningCandidate, TuningSearch},
};
use crate::{
    Compiler, Device, Model, Options, Result, Tuning,
    ir::Graph,
    select::{Problem, TuningEntry},
};

pub(crate) enum Event<'a> {
    Timed(&'a TuningEntry),
    Progress { finished: usize, problems: usize },
    Warning(String),
}

/// Where one problem's search stands.
pub(crate) struct SearchOutcome {
    pub title: String,
    pub count: usize,
    /// `None` if it was never timed.
    pub entry: Option<TuningEntry>,
}

pub(crate) struct Tuner<'a> {
    pub compiler: &'a Compiler,
    pub device: &'a Device,
    /// What is known so far. It is saved at `path` after each step, so an interrupted search resumes.
    pub tuning: Tuning,
    pub path: &'a Path,
    /// Whether to try every combination, rather than follow the fastest.
    pub is_exhaustive: bool,
}

impl Tuner<'_> {
    /// Gives each step to the unfinished problem in which the model spends most time, until `budget` is spent.
    pub fn tune(
        &mut self,
        model: &Model,
        options: &Options,
        budget: Duration,
        report: &mut dyn FnMut(Event),
    ) -> Result<Vec<SearchOutcome>> {
        let begun = Instant::now();
        let mut searches = IndexMap::new();
        for (_, bindings) in options.clone().listing_ranges().functions() {
            searches.extend(self.searches(self.compiler.graph(model, &bindings, options)?)?);
        }
        let mut searches: Vec<TuningSearch> = searches.into_values().flatten().collect();
        self.tuning.save(self.path)?;
        loop {
            report(Event::Progress {
                finished: searches.iter().filter(|one| one.finished).count(),
                problems: searches.len(),
            });
            let open = searches.iter_mut().filter(|search| !search.finished && begun.elapsed() < budget);
            let Some(search) = open.max_by(|a, b| a.weight().total_cmp(&b.weight())) else { break };
            if let Err(error) = search.step(self.compiler, self.device, report) {
                search.finished = true;
                report(Event::Warning(format!("{}: not tuned: {}", search.title, error.without_hints())));
                continue;
            }
            self.tuning.insert(search.entry());
            self.tuning.save(self.path)?;
        }
        let outcome = |search: TuningSearch| {
            let entry = search.weight().is_finite().then(|| search.entry());
            SearchOutcome { title: search.title, count: search.count, entry }
        };
        Ok(searches.into_iter().map(outcome).collect())
    }

    /// A search for each of the graph's problems, by signature; `None` where there is nothing to choose.
    fn searches(&self, graph: Graph) -> Result<IndexMap<String, Option<TuningSearch>>> {
        let (readers, found) = (graph.readers(), Mutex::new(IndexMap::new()));
        let note = |problem: &Problem| {
            let excerpt = Excerpt::new(problem, &followers(problem.graph, &readers, problem.operation.outputs[0]));
            let search = self.search(problem, excerpt)?;
            found.lock().unwrap_or_else(PoisonError::into_inner).insert(problem.signature.clone(), search);
            Ok(None)
        };
        let signatures = graph.operations.iter().map(|operation| Problem::signature(&graph, operation));
        let signatures = signatures.collect::<Result<Vec<_>>>()?;
        self.compiler.legalise(graph, &Options::new(), Some(&note))?;
        let mut found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
        for signature in signatures {
            found.get_mut(&signature).into_iter().flatten().for_each(|search| search.count += 1);
        }
        found.values_mut().flatten().for_each(|search| search.count = search.count.max(1));
        Ok(found)
    }

    fn search(&self, problem: &Problem, excerpt: Excerpt) -> Result<Option<TuningSearch>> {
        let (mut candidates, mut kernels) = (Vec::new(), 0);
        for kernel in problem.kernels()? {
            let choices = problem.choices(kernel)?;
            let Some(first) = choices.first().map(|first| problem.entry(first)) else { continue };
            for (place, choice) in choices.into_iter().enumerate() {
                let mut entry = first.clone();
                entry.values = choice.tuning().map(|(name, value)| (name.to_owned(), value)).collect();
                candidates.push(TuningCandidate { choice, entry, rank: (place, kernels), tried: false });
            }
            kernels += 1;
        }
        if candidates.len() < 2 || !excerpt.has_inputs() {
            return Ok(None);
        }
        let operands: Vec<String> =
            problem.operation.given_inputs().map(|id| problem.graph[id].ty.to_string()).collect();
        let title = format!("{} {}", problem.operation.op.name, operands.join(" "));
        let mut search = TuningSearch {
            title,
            count: 0,
            excerpt,
            candidates,
            best: 0,
            finished: false,
            is_exhaustive: self.is_exhaustive,
        };
        if let Some(Ok((known, _))) = self.tuning.find(problem)? {
            let is_known =
                |one: &TuningCandidate| (&one.entry.kernel, &one.entry.values) == (&known.kernel, &known.values);
            (search.best, search.finished) =
                (search.candidates.iter().position(is_known).unwrap_or(0), known.finished && !self.is_exhaustive);
            search.candidates[0].entry.microseconds = known.default_microseconds;
            let best = &mut search.candidates[search.best];
            (best.entry.microseconds, best.tried) = (known.microseconds, true);
        }
        Ok(Some(search))
    }
}
