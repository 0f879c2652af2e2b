//! `kernsmith registers`

use std::{collections::BTreeMap, path::PathBuf};

use rayon::prelude::*;

use super::{compile::OpsArgs, device::DeviceArgs, progress::Progress};
use crate::{
    Device, Module, Result,
    op_check::{OpChecker, Settings},
    runtime::{Workbench, profile::Statistic},
};

/// Builds kernels with the device's own compiler, runs none, and fails if one spills
///
/// With no module, it builds every kernel of every op, tuned as `gen` would tune it for the op's examples.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith registers model.ksm
  kernsmith registers --ops my_ops")]
pub(super) struct RegistersCommand {
    /// Modules of fixed sizes
    modules: Vec<PathBuf>,
    #[command(flatten)]
    ops: OpsArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

/// What the driver says of one kernel.
struct Built {
    kernel: String,
    statistics: Vec<Statistic>,
}

impl RegistersCommand {
    pub fn run(self) -> Result<()> {
        let device = self.device.open()?;
        let (mut kernels, mut spills) = (0, 0);
        let mut report = |title: &str, built: Vec<Built>| {
            kernels += built.len();
            spills += built.iter().filter(|built| built.spills().next().is_some()).count();
            print(title, &built)
        };
        for path in &self.modules {
            let module = Module::open(path)?;
            let name = path.display().to_string();
            ensure!(module.free_functions().len() == 0, Unsupported, "{name} has free sizes; give each a value");
            report(&name, build(&device, &module)?)?;
        }
        if self.modules.is_empty() {
            let (compiler, settings) = (self.ops.compiler(device.target().clone())?, Settings::default());
            let (ops, progress) = (compiler.ops.clone(), Progress::new("building"));
            let bench = Workbench::new(&device);
            let checker = OpChecker::new(compiler, &bench, &settings);
            // The others are written in terms of these.
            let ops = Vec::from_iter(ops.iter().filter(|op| op.is_elementwise() || !op.kernels().is_empty()));
            for (done, op) in ops.iter().enumerate() {
                progress.set(done, ops.len());
                let (modules, unreached) = checker.modules(op).map_err(|error| error.within(&op.name))?;
                let built = modules.par_iter().map(|module| build(&device, module)).collect::<Result<Vec<_>>>()?;
                report(&op.name, built.into_iter().flatten().collect())?;
                if !unreached.is_empty() {
                    say!("{}: no example takes {} on this device", op.name, unreached.join(", "))?;
                }
            }
        }
        ensure!(spills == 0, Limit, "{spills} of {kernels} kernels spill");
        say!("none of {kernels} kernels spills on {}", device.target().device.as_deref().unwrap_or_default())
    }
}

/// The kernels of the module's program for this device.
fn build(device: &Device, module: &Module) -> Result<Vec<Built>> {
    let build_one = |index: u32| {
        let statistics = device.statistics(module, index)?;
        let statistics = statistics.ok_or_else(|| error!(Unsupported, "this driver does not report registers"))?;
        Ok(Built { kernel: module.kernels[index as usize].name.clone(), statistics })
    };
    device.choose(module)?.kernels().into_par_iter().map(build_one).collect()
}

impl Built {
    /// Drivers name these for themselves. Scratch memory is where an array goes that registers cannot hold.
    fn spills(&self) -> impl Iterator<Item = &Statistic> {
        let is_spill = |name: &str| ["spill", "scratch"].iter().any(|word| name.to_lowercase().contains(word));
        self.statistics.iter().filter(move |statistic| is_spill(&statistic.name) && statistic.value > 0.0)
    }

    fn registers(&self) -> impl Iterator<Item = &Statistic> {
        self.statistics.iter().filter(|it| ["VGPRs", "SGPRs", "Register Count"].contains(&it.name.as_str()))
    }
}

/// A line with the most registers that any takes, and one for each that spills.
fn print(title: &str, built: &[Built]) -> Result<()> {
    if built.is_empty() {
        return Ok(());
    }
    let mut most = BTreeMap::new();
    for Statistic { name, value } in built.iter().flat_map(Built::registers) {
        let known = most.entry(name).or_insert(*value);
        *known = value.max(*known);
    }
    let most: String = most.iter().map(|(name, value)| format!(", {name} up to {value}")).collect();
    say!("{title}: {} built{most}", built.len())?;
    for one in built {
        let spills = Vec::from_iter(one.spills().map(|Statistic { name, value }| format!("{name} {value}")));
        if !spills.is_empty() {
            say!("  SPILLS {}: {}", one.kernel, spills.join(", "))?;
        }
    }
    Ok(())
}
