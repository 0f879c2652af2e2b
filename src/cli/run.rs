//! `kernsmith run`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{debug::DebugArgs, load::LoadArgs, print};
use crate::{Result, files::guard, npz};

/// How many of an output's values are printed.
const SHOWN: usize = 8;

/// Runs a module or a model once, and prints the start of each output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith run model.ksm -i inputs.npz -o outputs.npz
  kernsmith run model.onnx -i image=cat.npy --device nvidia")]
pub(super) struct RunCommand {
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    debug: DebugArgs,
    /// Saves the outputs, under the model's names
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,
    /// Starts the random numbers from this seed [default: another each time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Prints each output's name, type, shape and first values as JSON
    #[arg(long)]
    json: bool,
}

impl RunCommand {
    pub fn run(self) -> Result<()> {
        print::begin(self.output.as_deref(), self.json);
        let check_output = || self.output.as_deref().map_or(Ok(()), guard::ensure_writable);
        let outputs = self.debug.run(&self.load, self.seed, check_output)?;
        if let Some(path) = self.output {
            npz::write(path, &outputs)?;
        }
        let mut described = Vec::new();
        for (name, tensor) in &outputs {
            let shown = tensor.scalars().take(SHOWN);
            let mut values: Vec<String> = shown.map(|value| value.text(tensor.dtype())).collect();
            // JSON has no numbers for NaN and the infinities, so those stay text.
            let first: Vec<Value> = values.iter().map(|text| text.parse().unwrap_or_else(|_| json!(text))).collect();
            described.push(json!({ "name": name, "type": tensor.dtype(), "shape": tensor.shape(), "first": first }));
            values.extend((tensor.ty().len() > SHOWN).then(|| "..".into()));
            say!("{}: {} = [{}]", name.escape_debug(), tensor.ty(), values.join(", "))?;
        }
        print::answer(&json!({ "outputs": described }))
    }
}
