//! Timing a piece of work by the host's clock.

use std::time::{Duration, Instant};

use crate::Result;

/// A GPU's clocks fall while it idles, and take this long to rise.
const LEAST_WARM_UP: Duration = Duration::from_secs(1);
const MOST_WARM_UP: Duration = Duration::from_secs(5);
/// Timings have settled when the medians of two successive spells of this length are within `SETTLED`.
const SPELL: Duration = Duration::from_millis(250);
const SETTLED: f64 = 0.03;

/// The time of each run, shortest first. There is at least one.
pub(super) struct Times(Vec<Duration>);

impl Times {
    /// Repeats `work` for `period`, and at least `least_runs` times.
    pub fn measure(period: Duration, least_runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<Times> {
        let (begun, mut times) = (Instant::now(), Vec::new());
        while times.len() < least_runs.max(1) || begun.elapsed() < period {
            let start = Instant::now();
            work()?;
            times.push(start.elapsed());
        }
        times.sort_unstable();
        Ok(Times(times))
    }

    pub fn runs(&self) -> usize {
        self.0.len()
    }

    /// The time that `fraction` of the runs stay under, between two runs' times where need be.
    pub fn quantile_ms(&self, fraction: f64) -> f64 {
        let at = fraction * (self.0.len() - 1) as f64;
        let [below, above] = [at.floor(), at.ceil()].map(|at| self.0[at as usize].as_nanos() as f64);
        (below + (above - below) * at.fract()) / 1e6
    }

    pub fn median_ms(&self) -> f64 {
        self.quantile_ms(0.5)
    }
}

/// Repeats `work` until its time settles, and says whether it did.
pub(super) fn warm_up(mut work: impl FnMut() -> Result<()>) -> Result<bool> {
    let begun = Instant::now();
    let mut before = Times::measure(SPELL, 1, &mut work)?.median_ms();
    loop {
        let now = Times::measure(SPELL, 1, &mut work)?.median_ms();
        let settled = (now - before).abs() <= SETTLED * before;
        if begun.elapsed() >= if settled { LEAST_WARM_UP } else { MOST_WARM_UP } {
            return Ok(settled);
        }
        before = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        let times = Times([1, 2, 4, 9].map(Duration::from_millis).into());
        assert_eq!([0.0, 0.5, 1.0].map(|fraction| times.quantile_ms(fraction)), [1.0, 3.0, 9.0]);
    }
}
