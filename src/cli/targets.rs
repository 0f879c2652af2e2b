//! The arguments that say what to compile for.

use crate::{ErrorKind, Result, Target};

#[derive(clap::Args)]
pub(super) struct TargetArgs {
    /// A preset, a target file, or `device`. Repeatable [default: the local device, or else vulkan1.1]
    #[arg(long = "target", value_name = "NAME|FILE|device")]
    targets: Vec<String>,
    #[cfg(feature = "runtime")]
    #[command(flatten)]
    device: super::device::DeviceArgs,
}

impl TargetArgs {
    pub fn all(&self) -> Result<Vec<Target>> {
        if !self.targets.is_empty() {
            let target = |name: &String| {
                if name == "device" {
                    self.local()
                } else {
                    Ok(crate::target::Description::preset_or_file(name)?.target)
                }
            };
            return self.targets.iter().map(target).collect();
        }
        match self.local() {
            Err(error) if error.kind() == ErrorKind::NoDevice && !self.names_a_device() => {
                note!("note: there is no Vulkan device here, so the target is vulkan1.1; --target names another");
                Ok(vec![Target::minimum()])
            }
            local => Ok(vec![local?]),
        }
    }

    fn local(&self) -> Result<Target> {
        #[cfg(feature = "runtime")]
        return Ok(self.device.open()?.target().clone());
        #[cfg(not(feature = "runtime"))]
        bail!(NoDevice, "this build has no runtime, so it cannot ask a device; use a preset or a target file");
    }

    fn names_a_device(&self) -> bool {
        #[cfg(feature = "runtime")]
        return self.device.is_given();
        #[cfg(not(feature = "runtime"))]
        false
    }
}
