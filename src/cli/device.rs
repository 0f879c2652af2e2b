//! The `--device` argument, which commands share through `#[command(flatten)]`.

use crate::{Device, Result};

#[derive(clap::Args)]
pub(super) struct DeviceArgs {
    /// The Vulkan device: its number, or a part of its name [default: the best one]
    #[arg(long, value_name = "NUMBER|NAME")]
    pub device: Option<String>,
}

impl DeviceArgs {
    pub fn open(&self) -> Result<Device> {
        self.device.as_ref().map_or_else(Device::open, Device::select)
    }
}
