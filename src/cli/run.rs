//! `kernsmith run`

use std::path::PathBuf;

use super::{load::LoadArgs, print};
use crate::{Result, npz};

/// How many of an output's values are printed.
const SHOWN: usize = 8;

/// Runs a module or a model once, and prints the start of each output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith run model.ksm -i inputs.npz -o outputs.npz
  kernsmith run model.onnx -i image=cat.npy --device nvidia")]
pub(super) struct Args {
    #[command(flatten)]
    load: LoadArgs,
    /// Saves the outputs, under the model's names
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        print::reserve(self.output.as_deref());
        let outputs = self.load.load()?.run()?;
        if let Some(path) = self.output {
            npz::write(path, &outputs)?;
        }
        for (name, tensor) in &outputs {
            let values = tensor.scalars().take(SHOWN).map(|value| print::element(tensor.dtype(), value));
            let values: Vec<_> = values.chain((tensor.ty().len() > SHOWN).then(|| "..".into())).collect();
            say!("{}: {} = [{}]", name.escape_debug(), tensor.ty(), values.join(", "))?;
        }
        Ok(())
    }
}
