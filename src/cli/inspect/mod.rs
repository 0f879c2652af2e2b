//! `kernsmith inspect`

mod module;
mod spirv;

use std::path::PathBuf;

use crate::{Module, Result, files};

/// Describes a module (.ksm) or any SPIR-V file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith inspect model.ksm
  kernsmith inspect model.ksm --extract 0 -o kernel.spv
  kernsmith inspect kernel.spv --json")]
pub(super) struct Args {
    /// A .ksm or .spv file
    file: PathBuf,
    /// Prints the description as JSON
    #[arg(long)]
    json: bool,
    /// Writes the SPIR-V of the module's kernel with this number or name
    #[arg(long, value_name = "KERNEL", requires = "output", conflicts_with = "json")]
    extract: Option<String>,
    /// Where --extract writes
    #[arg(short, long, value_name = "FILE.spv", requires = "extract")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let bytes = files::read(&self.file)?;
        if self.extract.is_none() && spirv::is_meant(&self.file, &bytes) {
            return spirv::print(&bytes, self.json).map_err(|failure| failure.within(self.file.display()));
        }
        let module = Module::from_bytes(bytes).map_err(|failure| failure.within(self.file.display()))?;
        match self.extract.zip(self.output) {
            Some((kernel, path)) => {
                files::write(&path, crate::spirv::to_bytes(&module::kernel(&module, &kernel)?.words))
            }
            None => module::print(&module, self.json),
        }
    }
}
