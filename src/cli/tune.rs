//! `kernsmith tune`.

use std::{fs, path::PathBuf, time::Duration};

use super::{compile::CompileArgs, device::DeviceArgs, non_negative, print, progress::Progress};
use crate::{
    Error, Model, Result, Tuning,
    files::guard,
    tune::{Event, SearchOutcome, Tuner},
};

/// Times the kernels' variants for a model on a device, and keeps the fastest for `gen`
///
/// Each variant's result is checked before it is timed. A search that is interrupted, or that runs out of time,
/// resumes where it stopped.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith tune model.onnx --precision f16 --budget 300
  kernsmith tune model.onnx --tuning gpu.tuning && kernsmith gen model.onnx --tuning gpu.tuning")]
pub(super) struct TuneCommand {
    /// An ONNX model or a JSON graph
    model: PathBuf,
    /// The time after which no more variants are begun
    #[arg(long, value_name = "SECONDS", default_value_t = 120.0, value_parser = non_negative)]
    budget: f64,
    /// Tries every combination, rather than follow the fastest
    #[arg(long)]
    all: bool,
    /// Prints every timing as a line of JSON, in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    compile: CompileArgs,
}

impl TuneCommand {
    pub fn run(self) -> Result<()> {
        let (model, options, device) =
            (Model::open(&self.model)?, self.compile.untuned_options()?, self.device.open()?);
        let compiler = self.compile.ops.compiler(device.target().clone())?;
        let path = self.compile.tuning.path().ok_or_else(|| error!(Invalid, "name the file to write with --tuning"))?;
        if let Some(folder) = path.parent().filter(|_| self.compile.tuning.is_default()) {
            fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        }
        let tuning = if path.exists() { self.compile.tuning.open()? } else { None };
        guard::unprotect(&path);
        let mut tuner = Tuner {
            compiler: &compiler,
            device: &device,
            tuning: tuning.unwrap_or_else(Tuning::default),
            path: &path,
            is_exhaustive: self.all,
        };

        let progress = Progress::new("tuning");
        let mut report = |event: Event| match event {
            Event::Timed(entry) if self.json => drop(serde_json::to_string(entry).map(|line| print::raw(line + "\n"))),
            Event::Timed(_) => {}
            Event::Progress { finished, problems } => progress.set(finished, problems),
            Event::Warning(text) => note!("warning: {text}"),
        };
        let outcomes = tuner.tune(
            &model,
            &options,
            Duration::try_from_secs_f64(self.budget).unwrap_or(Duration::MAX),
            &mut report,
        );
        drop(progress);
        let outcomes = outcomes?;
        if !self.json {
            print::table(&["problem", "uses", "default µs", "tuned µs", "kernel"], outcomes.iter().filter_map(row))?;
        }
        let finished =
            outcomes.iter().filter(|outcome| outcome.entry.as_ref().is_some_and(|entry| entry.finished)).count();
        let advice = if finished < outcomes.len() { "; run again to go on" } else { "" };
        note!("tuned {finished} of {} problems, in {}{advice}", outcomes.len(), path.display());
        Ok(())
    }
}

fn row(SearchOutcome { title, count, entry }: &SearchOutcome) -> Option<Vec<String>> {
    let entry = entry.as_ref()?;
    let values: String = entry.values.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    let [default, tuned] = [entry.default_microseconds, entry.microseconds].map(|time| format!("{time:.1}"));
    Some(vec![title.clone(), count.to_string(), default, tuned, format!("{}{values}", entry.kernel)])
}
