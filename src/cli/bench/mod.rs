//! `kernsmith bench`

mod ceilings;
mod decoder;
mod profile;
mod timing;

use std::{hint::black_box, path::PathBuf, time::Duration};

use serde::Serialize;

use self::{ceilings::Ceilings, decoder::DecoderArgs, profile::Profile, timing::Times};
use super::{
    load::{LoadArgs, Loaded},
    non_negative, print,
    progress::Progress,
};
use crate::{Device, Result, Tensor, files, npz, tensor::Scalar};

const LEAST_RUNS: usize = 5;
const MOST_PROFILED_RUNS: usize = 50;

/// Times a module or a model, from inputs on the host to outputs on the host
///
/// The time runs from inputs in the runner's mapped memory to outputs that the host can read, as with pinned buffers
/// in PyTorch. A second figure adds the copies from and to ordinary tensors. With no -i, the inputs are random floats,
/// and ones for other types.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith bench model.ksm -i inputs.npz --json
  kernsmith bench model.ksm --profile trace.json
  kernsmith bench smollm2/ --decoder --after 1024")]
pub(super) struct BenchCommand {
    #[command(flatten)]
    load: LoadArgs,
    /// Saves the outputs of the last timed run
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,
    /// How long each of the two figures is measured for, after the warm-up
    #[arg(long, default_value_t = 1.0, value_parser = non_negative)]
    seconds: f64,
    /// Also times each dispatch on the device, and writes a trace that Perfetto opens
    #[arg(long, value_name = "TRACE.json")]
    profile: Option<PathBuf>,
    /// Prints the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    decoder: DecoderArgs,
}

#[derive(Serialize)]
struct BenchReport {
    device: String,
    target: String,
    function: String,
    /// Whether the warm-up ended with steady timings.
    settled: bool,
    runs: usize,
    median_ms: f64,
    min_ms: f64,
    p10_ms: f64,
    p90_ms: f64,
    max_ms: f64,
    median_with_copies_ms: f64,
    #[serde(flatten)]
    profile: Option<Profile>,
}

impl BenchCommand {
    pub fn run(self) -> Result<()> {
        print::begin(self.output.as_deref(), self.json);
        let period = Duration::try_from_secs_f64(self.seconds).unwrap_or(Duration::MAX);
        if self.decoder.decoder {
            let (device, decoder) = self.load.load_decoder(self.decoder.context)?;
            self.profile.iter().try_for_each(|path| files::guard::ensure_writable(path))?;
            return self.decoder.run(&device, decoder, period, self.profile.as_deref(), self.json);
        }
        let mut loaded = self.load.load()?;
        self.output.iter().chain(&self.profile).try_for_each(|path| files::guard::ensure_writable(path))?;
        if loaded.inputs.is_empty() {
            make_inputs(&mut loaded)?;
        }
        let staged = loaded.runner.free_functions().find(|function| function.runs_in_stages());
        let staged = staged.map(|function| loaded.function.clone().unwrap_or_else(|| function.name().to_owned()));
        let progress = Progress::new("timing");
        let (function, (settled, times), outputs, profile) = match staged.filter(|_| self.profile.is_none()) {
            Some(function) => (function, time(period, || loaded.run_quietly().map(drop))?, loaded.run_quietly()?, None),
            None => {
                let mut call = loaded.stage()?;
                let (settled, times) = time(period, || call.submit())?;
                let (outputs, runs) = (call.outputs()?, times.runs().min(MOST_PROFILED_RUNS));
                let profile = self.profile.is_some().then(|| call.profile(runs)).transpose()?;
                (call.signature().name().to_string(), (settled, times), outputs, profile)
            }
        };
        let with_copies = Times::measure(period, LEAST_RUNS, || black_box(loaded.run_quietly()).map(drop))?;

        let report = BenchReport {
            device: device_name(&loaded.device),
            target: loaded.runner.program_name().into(),
            function,
            settled,
            runs: times.runs(),
            median_ms: times.median_ms(),
            min_ms: times.quantile_ms(0.0),
            p10_ms: times.quantile_ms(0.1),
            p90_ms: times.quantile_ms(0.9),
            max_ms: times.quantile_ms(1.0),
            median_with_copies_ms: with_copies.median_ms(),
            profile: profile.map(|times| Profile::beside_ceilings(&times, &loaded.device)).transpose()?,
        };
        drop(progress);
        if let Some(path) = self.output {
            npz::write(path, &outputs)?;
        }
        if let Some((path, profile)) = self.profile.zip(report.profile.as_ref()) {
            profile.write_trace(&path, &report.device)?;
        }
        if self.json { print::json(&report) } else { report.print() }
    }
}

/// Whether the warm-up settled, and the times after it.
fn time(period: Duration, mut run: impl FnMut() -> Result<()>) -> Result<(bool, Times)> {
    Ok((timing::warm_up(&mut run)?, Times::measure(period, LEAST_RUNS, run)?))
}

fn device_name(device: &Device) -> String {
    let target = device.target();
    target.device.as_ref().unwrap_or(&target.name).clone()
}

fn make_inputs(loaded: &mut Loaded) -> Result<()> {
    let mut names: Vec<String> = loaded.runner.functions().map(|function| function.name().into()).collect();
    let has_free_sizes = loaded.runner.free_functions().len() > 0;
    names.extend(loaded.runner.free_functions().map(|function| function.0.name_pattern()));
    let function = match (&loaded.function, &names[..]) {
        (Some(name), _) => name,
        (None, [name]) if !has_free_sizes => name,
        _ => bail!(Invalid, "the module has the functions {names:?}; choose one with --function, or give inputs"),
    };
    for ((name, ty), seed) in loaded.runner.prepare(function)?.signature().inputs().zip(0..) {
        let tensor = if ty.dtype().is_float() {
            Tensor::random(ty.clone(), seed)?
        } else {
            // One is valid as a token, an index, a divisor and a mask, and as a mask it lets no work be skipped.
            Tensor::from_scalars(ty.clone(), std::iter::repeat_n(Scalar::Int(1), ty.len()))?
        };
        loaded.inputs.insert(name.into(), tensor);
    }
    loaded.function = Some(function.clone());
    Ok(())
}

impl BenchReport {
    fn print(&self) -> Result<()> {
        let BenchReport { device, target, function, runs, median_ms, p10_ms, p90_ms, median_with_copies_ms, .. } = self;
        self.profile.iter().try_for_each(Profile::print)?;
        say!("function {function:?} for target {target:?} on {device}")?;
        say!("host to host: median {median_ms:.3} ms; 80% of {runs} runs took {p10_ms:.3} to {p90_ms:.3} ms")?;
        say!("with copies:  median {median_with_copies_ms:.3} ms")?;
        if !self.settled {
            note!("warning: the timings did not settle; is something else using the machine?");
        }
        Ok(())
    }
}
