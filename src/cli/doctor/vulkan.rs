//! The loader, the devices, and whether the chosen one computes.

use super::Finding;
use crate::{
    Device, Result,
    cli::device::DeviceArgs,
    runtime::{DeviceOptions, ValidationLog},
    target::Feature,
};

pub(super) fn examine(chosen: &DeviceArgs) -> Vec<Finding> {
    let options = chosen.options();
    let mut findings = Vec::new();
    match options.loader_version() {
        Ok(version) => findings.push(Finding::ok("Vulkan loader", format!("Vulkan {version}"))),
        Err(failure) => return vec![Finding::missing("Vulkan loader", &failure)],
    }
    let device = match options.open() {
        Ok(device) => device,
        Err(failure) => return findings.into_iter().chain([Finding::missing("device", &failure)]).collect(),
    };
    let every = (0..options.names().map_or(0, |names| names.len())).map(|number| listed(&options, number));
    findings.extend(every);
    findings.push(trial(&device).unwrap_or_else(|failure| Finding::missing("chosen device", &failure)));
    findings.push(match options.validate(&ValidationLog::default()).open() {
        Ok(_) => Finding::ok("validation layer", "it is installed"),
        Err(_) => Finding::optional(
            "validation layer",
            "it is not installed",
            "to debug your own Vulkan code, install vulkan-validationlayers or the Vulkan SDK",
        ),
    });
    findings
}

fn listed(options: &DeviceOptions, number: usize) -> Finding {
    let device = match options.clone().select(number).open() {
        Ok(device) => device,
        Err(failure) => return Finding::optional("device", format!("{number}: {failure}"), "update its driver"),
    };
    let target = device.target();
    let has = |feature, what: &str| format!("{}{what}", if target.has(feature) { "" } else { "no " });
    let (halves, matrices) = (has(Feature::Float16, "f16"), has(Feature::CooperativeMatrix, "matrix units"));
    let driver = target.driver.as_deref().unwrap_or("an unnamed driver");
    Finding::ok(
        "device",
        format!("{number}: {}; {driver}; Vulkan {}, {halves}, {matrices}", name(&device), target.vulkan),
    )
}

fn trial(device: &Device) -> Result<Finding> {
    #[cfg(feature = "compiler")]
    {
        let compiler = crate::Compiler::new(device.target().clone())?;
        let module = compiler.compile(&super::trial_model()?, &crate::Options::new())?.into_module();
        let outputs = device.load(&module)?.run([("x", crate::Tensor::new([3], &[1.0f32, 2.0, 3.0])?)])?;
        let squares = outputs["y"].to_vec::<f32>()?;
        ensure!(squares == [1.0, 4.0, 9.0], Device, "it squares 1, 2 and 3 to {squares:?}; update its driver");
    }
    let found = format!("{}{}", name(device), if cfg!(feature = "compiler") { ", which ran a kernel" } else { "" });
    Ok(match device.is_software() {
        true => Finding::optional("chosen device", found, "it computes on the CPU; for speed, install a GPU's driver"),
        false => Finding::ok("chosen device", found),
    })
}

fn name(device: &Device) -> &str {
    device.target().device.as_deref().unwrap_or_default()
}
