//! The arguments that choose a device, which commands share through `#[command(flatten)]`.

use std::path::PathBuf;

use crate::{Device, Result, files::guard, runtime::DeviceOptions};

#[derive(clap::Args)]
pub(super) struct DeviceArgs {
    /// The Vulkan device: its number, or a part of its name [default: the best one]
    #[arg(long, value_name = "NUMBER|NAME")]
    device: Option<String>,
    /// The Vulkan loader's library, such as one that ships with your program [default: the system's]
    #[arg(long, value_name = "FILE")]
    loader: Option<PathBuf>,
}

impl DeviceArgs {
    #[cfg(feature = "compiler")]
    pub fn is_given(&self) -> bool {
        self.device.is_some() || self.loader.is_some()
    }

    pub fn options(&self) -> DeviceOptions {
        self.loader.iter().for_each(|library| guard::protect(library));
        let options = self.loader.iter().fold(Device::options().progress(super::show_pipelines), DeviceOptions::loader);
        self.device.iter().fold(options, DeviceOptions::select)
    }

    pub fn open(&self) -> Result<Device> {
        self.options().open()
    }
}
