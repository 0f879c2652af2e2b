//! `kernsmith bench --decoder`: tokens a second.

use std::{path::Path, time::Duration};

use serde::Serialize;

use super::{
    LEAST_RUNS, MOST_PROFILED_RUNS, Profile, device_name,
    timing::{self, Times},
};
use crate::{
    Decoder, Device, Result, Sampling,
    cli::{print, progress::Progress},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Timing a decoder")]
pub(super) struct DecoderArgs {
    /// Times FILE, which may be a model's folder, as a language model; --profile then times one step
    #[arg(long, conflicts_with_all = ["inputs", "function", "output"])]
    pub decoder: bool,
    /// How many tokens the cache holds [default: 4096, or the model's limit]
    #[arg(long, value_name = "TOKENS", requires = "decoder")]
    pub context: Option<usize>,
    /// The length of the prompt that is timed
    #[arg(long, value_name = "TOKENS", default_value_t = 512, requires = "decoder")]
    prompt: usize,
    /// How many tokens are generated
    #[arg(long, value_name = "TOKENS", default_value_t = 128, requires = "decoder")]
    generate: usize,
    /// How many tokens are in the cache before either
    #[arg(long, value_name = "TOKENS", default_value_t = 1, requires = "decoder")]
    after: usize,
}

#[derive(Serialize)]
struct DecoderReport {
    device: String,
    context: usize,
    after: usize,
    prompt: Option<Rate>,
    generate: Option<Rate>,
    #[serde(flatten)]
    profile: Option<Profile>,
}

#[derive(Serialize)]
struct Rate {
    tokens: usize,
    runs: usize,
    tokens_per_s: f64,
    /// Whether the warm-up ended with steady timings.
    settled: bool,
}

impl DecoderArgs {
    pub fn run(
        &self,
        device: &Device,
        mut decoder: Decoder,
        period: Duration,
        trace: Option<&Path>,
        json: bool,
    ) -> Result<()> {
        let (context, after) = (decoder.context(), self.after);
        ensure!(
            (1..context).contains(&after),
            Invalid,
            "--after must be 1 or more, and below the context of {context}"
        );
        let progress = Progress::new("timing");
        let vocabulary = decoder.vocabulary();
        let tokens = |count: usize| Vec::from_iter((0..count).map(|index| (index * 7919 % vocabulary) as u32));
        decoder.feed(&tokens(after))?;

        let (prompt, greedy) = (tokens(self.prompt.min(context - after)), Sampling::greedy());
        let prompt = Rate::measure(prompt.len(), period, || {
            decoder.feed(&prompt)?;
            decoder.rewind(after)
        })?;
        let count = self.generate.min(context - after);
        let generate = Rate::measure(count, period, || {
            decoder.generate(count, &greedy).try_for_each(|token| token.map(drop))?;
            decoder.rewind(after)
        })?;
        let times = trace.map(|_| decoder.last_step()?.profile(MOST_PROFILED_RUNS)).transpose()?;
        let profile = times.map(|times| Profile::beside_ceilings(&times, device)).transpose()?;
        drop(progress);

        let report = DecoderReport { device: device_name(device), context, after, prompt, generate, profile };
        if let Some((path, profile)) = trace.zip(report.profile.as_ref()) {
            profile.write_trace(path, &report.device)?;
        }
        if json { print::json(&report) } else { report.print() }
    }
}

impl Rate {
    fn measure(tokens: usize, period: Duration, mut work: impl FnMut() -> Result<()>) -> Result<Option<Rate>> {
        if tokens == 0 {
            return Ok(None);
        }
        let settled = timing::warm_up(&mut work)?;
        let times = Times::measure(period, LEAST_RUNS, work)?;
        Ok(Some(Rate { tokens, runs: times.runs(), tokens_per_s: 1e3 * tokens as f64 / times.median_ms(), settled }))
    }
}

impl DecoderReport {
    fn print(&self) -> Result<()> {
        let DecoderReport { device, context, after, prompt, generate, profile } = self;
        profile.iter().try_for_each(Profile::print)?;
        say!("a context of {context} tokens on {device}, with {after} in the cache")?;
        for (name, rate) in [("prompt of", prompt), ("generate", generate)] {
            let Some(Rate { tokens, runs, tokens_per_s, settled }) = rate else { continue };
            say!("{name} {tokens}: {tokens_per_s:.1} tokens a second, the median of {runs} runs")?;
            if !settled {
                note!("warning: the timings did not settle; is something else using the machine?");
            }
        }
        Ok(())
    }
}
