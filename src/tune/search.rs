//! The search for one problem's fastest choice: first the choices that each kernel's `cost` likes best, then the
//! neighbours of the fastest so far, until none is left.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use rayon::prelude::*;

use super::{
    Event,
    excerpt::{Excerpt, check_results},
};
use crate::{Compiler, Device, Result, ops::Choice, select::TuningEntry, trial::Trial};

/// How many of each kernel's choices open the search, for the op's first kernels. Later ones are for lesser devices.
const OPENERS: [usize; 2] = [12, 3];
/// A choice must gain this much to replace another, so that noise does not.
const MARGIN: f64 = 0.985;

pub(super) struct TuningCandidate {
    pub choice: Choice,
    pub entry: TuningEntry,
    /// Its place among its kernel's choices, and that kernel's among the op's.
    pub rank: (usize, usize),
    pub tried: bool,
}

pub(super) struct TuningSearch {
    /// The op and its operands, for people.
    pub title: String,
    /// How many times the model does this.
    pub count: usize,
    pub excerpt: Excerpt,
    /// The default comes first.
    pub candidates: Vec<TuningCandidate>,
    pub best: usize,
    pub finished: bool,
    /// Whether to try every candidate.
    pub is_exhaustive: bool,
}

impl TuningSearch {
    /// The entry for the tuning file.
    pub fn entry(&self) -> TuningEntry {
        let (mut entry, default) = (self.candidates[self.best].entry.clone(), &self.candidates[0].entry);
        (entry.default_microseconds, entry.finished) = (default.microseconds, self.finished);
        entry
    }

    /// The model's time in this problem; a problem that was never timed comes before all others.
    pub fn weight(&self) -> f64 {
        let best = &self.candidates[self.best];
        if best.tried { best.entry.microseconds * self.count as f64 } else { f64::INFINITY }
    }

    fn next(&self, most: usize) -> Vec<usize> {
        let best = &self.candidates[self.best].choice;
        let distance = |choice: &Choice| {
            let steps = best.kernel.parameters.values().enumerate().map(|(parameter, values)| {
                let place =
                    |choice: &Choice| values.iter().position(|value| choice.values.get(parameter) == Some(value));
                place(best).zip(place(choice)).map_or(0, |(a, b)| a.abs_diff(b))
            });
            (choice.kernel.name == best.kernel.name).then(|| steps.sum::<usize>())
        };
        // A `where` can rule out every single step, so the best-liked double steps count too.
        let mut near: Vec<_> =
            self.candidates.iter().enumerate().filter_map(|(at, one)| Some((distance(&one.choice)?, at))).collect();
        near.sort_unstable();
        let near = near.into_iter().take(2 * best.values.len() + 3).map(|(_, at)| at);
        let is_opener = |TuningCandidate { rank: (place, kernel), .. }: &TuningCandidate| {
            *place < *OPENERS.get(*kernel).unwrap_or(&0)
        };
        let mut openers: Vec<usize> =
            (0..self.candidates.len()).filter(|&at| is_opener(&self.candidates[at])).collect();
        openers.sort_by_key(|&at| self.candidates[at].rank);
        let wanted: indexmap::IndexSet<usize> =
            openers.into_iter().chain(near).chain((0..self.candidates.len()).filter(|_| self.is_exhaustive)).collect();
        wanted.into_iter().filter(|&at| at != 0 && at != self.best && !self.candidates[at].tried).take(most).collect()
    }

    /// Builds, checks and times the next few candidates.
    pub fn step(&mut self, compiler: &Compiler, device: &Device, report: &mut dyn FnMut(Event)) -> Result<()> {
        let mut default = self.excerpt.start(&self.candidates[0].choice, compiler, device)?;
        let want = default.call()?.outputs()?;
        let mut batch = self.next((2 * rayon::current_num_threads()).clamp(4, 24));
        batch.splice(0..0, (self.best != 0).then_some(self.best));
        let start = |&at: &usize| {
            let mut trial = self.excerpt.start(&self.candidates[at].choice, compiler, device)?;
            check_results(&mut trial, &want).map(|()| trial)
        };
        let started: Vec<_> = keeping_warm(&mut default, device, || batch.par_iter().map(start).collect());

        self.best = 0;
        for (at, trial) in [(0, Ok(default))].into_iter().chain(batch.into_iter().zip(started)) {
            let time = trial.and_then(|mut trial| trial.call()?.cold_time());
            let (fastest, candidate) = (self.candidates[self.best].entry.microseconds, &mut self.candidates[at]);
            candidate.tried = true;
            match time {
                Ok(time) => {
                    candidate.entry.microseconds = time.as_secs_f64() * 1e6;
                    if candidate.entry.microseconds < fastest * MARGIN {
                        self.best = at;
                    }
                    report(Event::Timed(&candidate.entry));
                }
                Err(error) if at == 0 => return Err(error),
                Err(error) => report(Event::Warning(format!(
                    "{}: left out {}: {}",
                    self.title,
                    candidate.choice,
                    error.without_hints()
                ))),
            }
        }
        self.finished = self.next(1).is_empty();
        Ok(())
    }
}

/// Does `work` while the device runs `trial` over and over, since a GPU's clocks fall as soon as it idles.
fn keeping_warm<T>(trial: &mut Trial, device: &Device, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(device.is_software());
    thread::scope(|scope| {
        scope.spawn(|| -> Result<()> {
            while !done.load(Ordering::Relaxed) {
                trial.call()?.keep_busy()?;
            }
            Ok(())
        });
        let result = work();
        done.store(true, Ordering::Relaxed);
        result
    })
}
