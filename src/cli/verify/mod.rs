//! `kernsmith verify`

mod compare;

use self::compare::Tolerance;
use super::{load::LoadArgs, tensors};
use crate::Result;

/// Runs a module or a model, and compares its outputs with expected ones
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith verify model.ksm -i inputs.npz --expect expected.npz
  kernsmith verify model.onnx -i x=input_0.pb --expect y=output_0.pb --norm 1e-3")]
pub(super) struct Args {
    #[command(flatten)]
    load: LoadArgs,
    /// The expected outputs, given as inputs are. Repeatable
    #[arg(long, required = true, value_name = tensors::VALUE_NAME)]
    expect: Vec<String>,
    #[command(flatten)]
    tolerance: Tolerance,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let expected = tensors::read(&self.expect)?;
        ensure!(!expected.is_empty(), Invalid, "--expect holds no tensor, so there is nothing to verify");
        let outputs = self.load.load()?.run()?;
        let mut problems = Vec::new();
        for (name, want) in &expected {
            let (figures, problem) = match outputs.get(name) {
                None => (String::new(), Some(format!("is not an output; the outputs are {:?}", outputs.keys()))),
                Some(got) if got.ty() != want.ty() => {
                    (String::new(), Some(format!("is {}, not {}", got.ty(), want.ty())))
                }
                Some(got) => {
                    let found = self.tolerance.compare(got, want);
                    let (ty, relative, largest) = (got.ty(), found.relative, found.largest);
                    (format!(" {ty}, relative error {relative:.1e}, largest error {largest:.1e}:"), found.problem)
                }
            };
            say!("{}:{figures} {}", name.escape_debug(), if problem.is_some() { "FAILED" } else { "ok" })?;
            problems.extend(problem.map(|problem| format!("\n  {name:?} {problem}")));
        }
        for name in outputs.keys().filter(|name| !expected.contains_key(*name)) {
            say!("{}: not compared, since --expect lacks it", name.escape_debug())?;
        }
        let (failed, all) = (problems.len(), expected.len());
        ensure!(failed == 0, Data, "{failed} of {all} outputs are not as expected:{}", problems.concat());
        Ok(())
    }
}
