//! The `--device` argument, which commands share through `#[command(flatten)]`.

#[derive(clap::Args)]
pub(super) struct DeviceArgs {
    /// The Vulkan device: its number, or a part of its name [default: the best one]
    #[arg(long, value_name = "NUMBER|NAME")]
    pub device: Option<String>,
}
