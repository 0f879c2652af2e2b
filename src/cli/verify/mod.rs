//! `kernsmith verify`

mod compare;
#[cfg(feature = "compiler")]
mod halves;
#[cfg(feature = "compiler")]
mod trace;

use serde::Serialize;

use self::compare::ToleranceArgs;
use super::{debug::DebugArgs, load::LoadArgs, print, tensors};
use crate::{Result, Tensor, runtime::Outputs};

/// Runs a module or a model, and compares its outputs with expected ones
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith verify model.ksm -i inputs.npz --expect expected.npz
  kernsmith verify model.onnx -i x=input_0.pb --expect y=output_0.pb --norm 1e-3
  kernsmith verify model.onnx -i inputs.npz --trace references.npz
  kernsmith verify model.onnx -i inputs.npz --against-f32")]
pub(super) struct VerifyCommand {
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    debug: DebugArgs,
    /// The expected outputs, given as inputs are. Repeatable
    #[arg(long, required_unless_present_any = ["trace", "against_f32"], value_name = tensors::VALUE_NAME)]
    expect: Vec<String>,
    /// References for a model's inner tensors: names the first node that differs [default: those of --expect]
    #[arg(long, value_name = "FILE.npz", conflicts_with = "debug", hide = cfg!(not(feature = "compiler")))]
    trace: Option<Option<String>>,
    /// Compares a model in f16 with itself in f32
    #[arg(long, conflicts_with_all = ["expect", "trace", "function", "debug"], hide = cfg!(not(feature = "compiler")))]
    against_f32: bool,
    #[command(flatten)]
    tolerance: ToleranceArgs,
    /// Prints the verdict and each tensor's errors as JSON
    #[arg(long)]
    json: bool,
}

/// How one tensor compares. An error that is not finite is null in JSON.
#[derive(Serialize)]
struct Judged {
    name: String,
    relative_error: Option<f64>,
    largest_error: Option<f64>,
    problem: Option<String>,
}

/// The tensors compared so far.
#[derive(Default, Serialize)]
struct Judge(Vec<Judged>);

impl VerifyCommand {
    pub fn run(self) -> Result<()> {
        print::begin(None, self.json);
        #[cfg(feature = "compiler")]
        ensure!(
            self.load.replace.is_none() || self.trace.is_none() && !self.against_f32,
            Invalid,
            "--trace and --against-f32 compile other kernels than a dump has, so --replace goes only with --expect"
        );
        let judge = &mut Judge::default();
        let verdict = match &self.trace {
            None if self.against_f32 => self.against_f32(judge),
            None => self.verify(judge),
            Some(None) => self.trace(&self.expect, judge),
            Some(Some(file)) if self.expect.is_empty() => self.trace(std::slice::from_ref(file), judge),
            Some(Some(file)) => self.trace(std::slice::from_ref(file), judge).and_then(|()| self.verify(judge)),
        };
        let error = verdict.as_ref().err().map(super::hints::worded);
        print::answer(&serde_json::json!({ "passed": verdict.is_ok(), "tensors": judge, "error": error }))?;
        verdict
    }

    #[cfg_attr(not(feature = "compiler"), allow(unused_variables, reason = "only a model can be traced"))]
    fn trace(&self, files: &[String], judge: &mut Judge) -> Result<()> {
        ensure!(!files.is_empty(), Invalid, "--trace needs a file of references");
        #[cfg(feature = "compiler")]
        return trace::trace(&self.load, &tensors::read(files)?, &self.tolerance, judge);
        #[cfg(not(feature = "compiler"))]
        bail!(Unsupported, "--trace compiles the model, and this build has no compiler");
    }

    #[cfg_attr(not(feature = "compiler"), allow(unused_variables, reason = "only a model can be halved"))]
    fn against_f32(&self, judge: &mut Judge) -> Result<()> {
        #[cfg(feature = "compiler")]
        return halves::against_f32(&self.load, &self.tolerance, judge);
        #[cfg(not(feature = "compiler"))]
        bail!(Unsupported, "--against-f32 compiles the model, and this build has no compiler");
    }

    fn verify(&self, judge: &mut Judge) -> Result<()> {
        let expected = tensors::read(&self.expect)?;
        ensure!(!expected.is_empty(), Invalid, "--expect holds no tensor, so there is nothing to verify");
        let outputs = self.debug.run(&self.load, None, || Ok(()))?;
        let mut problems = Vec::new();
        for (name, want) in &expected {
            let problem = judge.judge(&outputs, name, want, &self.tolerance)?;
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

impl Judge {
    /// Prints how the output `name` compares, and returns what is wrong with it.
    fn judge(
        &mut self,
        outputs: &Outputs,
        name: &str,
        want: &Tensor,
        tolerance: &ToleranceArgs,
    ) -> Result<Option<String>> {
        let (errors, problem) = match outputs.get(name) {
            None => (None, Some(format!("is not an output; the outputs are {:?}", outputs.keys()))),
            Some(got) if got.ty() != want.ty() => (None, Some(format!("is {}, not {}", got.ty(), want.ty()))),
            Some(got) => {
                let found = tolerance.compare(got, want);
                (Some((found.relative, found.largest)), found.problem)
            }
        };
        let figures = errors.map_or_else(String::new, |(relative, largest)| {
            format!(" {}, relative error {relative:.1e}, largest error {largest:.1e}:", want.ty())
        });
        say!("{}:{figures} {}", name.escape_debug(), if problem.is_some() { "FAILED" } else { "ok" })?;
        let (relative_error, largest_error) = errors.unzip();
        self.0.push(Judged { name: name.into(), relative_error, largest_error, problem: problem.clone() });
        Ok(problem)
    }
}
