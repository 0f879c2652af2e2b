//! `kernsmith target`: what a preset, a target file or a device offers.

use std::fmt::Display;

use super::print;
use crate::{Result, Target, target::Description};

/// Shows a target, or lists the presets
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith target
  kernsmith target nvidia
  kernsmith target device --json > gpu.json")]
pub(super) struct TargetCommand {
    /// A preset, a target file, or `device` for this machine's
    #[arg(value_name = "NAME|FILE|device")]
    target: Option<String>,
    /// Prints a target file, which `gen --target` takes
    #[arg(long)]
    json: bool,
    #[cfg(feature = "runtime")]
    #[command(flatten)]
    device: super::device::DeviceArgs,
}

impl TargetCommand {
    pub(super) fn run(self) -> Result<()> {
        let description = match self.target.as_deref() {
            None => return list(self.json),
            Some(name) if name.eq_ignore_ascii_case("device") => self.probe()?.into(),
            Some(name) => Description::preset_or_file(name)?,
        };
        if self.json { print::raw(description.to_json()) } else { show(&description) }
    }

    #[cfg(feature = "runtime")]
    fn probe(&self) -> Result<Target> {
        Ok(self.device.open()?.target().clone())
    }

    #[cfg(not(feature = "runtime"))]
    fn probe(&self) -> Result<Target> {
        bail!(NoDevice, "this kernsmith was built without the `runtime` feature, so it cannot ask a device")
    }
}

fn list(json: bool) -> Result<()> {
    let presets = Description::presets();
    if json {
        let files: Result<Vec<serde_json::Value>, _> =
            presets.iter().map(|it| serde_json::from_str(&it.to_json())).collect();
        return print::json(&files.map_err(|cause| error!(Invalid, "cannot write JSON").caused_by(cause))?);
    }
    for preset @ Description { target, .. } in presets {
        let matrices = if target.matrices.is_empty() { "" } else { ", matrix units" };
        let offers = format!("Vulkan {}, {} features{matrices}", target.vulkan, target.features.len());
        say!("{:<11} {offers:<38} {}", target.name, trial(preset).unwrap_or_default())?;
    }
    say!("{:<11} this machine's Vulkan device", "device")
}

fn trial(description: &Description) -> Option<&'static str> {
    description.tried_on_hardware.map(|tried| if tried { "tried on hardware" } else { "not tried on hardware" })
}

fn show(description: &Description) -> Result<()> {
    let Description { target, source, .. } = description;
    let Target { name, vulkan, spirv, subgroup, .. } = target;
    say!("{name}: Vulkan {vulkan}, SPIR-V {spirv}")?;
    let facts = [
        target.device.as_ref().map(|device| format!("device: {device:?}")),
        target.driver.as_ref().map(|driver| format!("driver: {driver:?}")),
        source.as_ref().map(|source| format!("source: {source}")),
        trial(description).map(String::from),
        Some(format!("subgroups: {} by default, from {} to {}", subgroup.size, subgroup.min_size, subgroup.max_size)),
        target.compute_units.map(|units| format!("compute units: {units}")),
    ];
    facts.iter().flatten().try_for_each(|fact| say!("  {fact}"))?;
    section("features", wrapped(target.features.iter().map(|feature| feature.name())))?;
    section("limits", target.limits.each().map(|(name, vulkan, value)| format!("{name:<21} {value:>12}  {vulkan}")))?;
    section("matrices", &target.matrices)?;
    section("workgroup matrices", &target.workgroup_matrices)?;
    section("SPIR-V capabilities", wrapped(target.capabilities().iter().map(String::as_str)))?;
    section("SPIR-V extensions", wrapped(target.extensions()))
}

/// A heading and its lines, unless there are none.
pub(super) fn section(heading: &str, lines: impl IntoIterator<Item = impl Display>) -> Result<()> {
    let body: String = lines.into_iter().map(|line| format!("\n  {line}")).collect();
    if body.is_empty() { Ok(()) } else { say!("\n{heading}{body}") }
}

/// Words, gathered into lines of at most 100 characters.
fn wrapped<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut().filter(|line| line.len() + word.len() < 100) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.into()),
        }
    }
    lines
}
