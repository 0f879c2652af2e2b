//! `--debug`: runs a model under the sanitiser.

use super::load::LoadArgs;
use crate::{Result, runtime::Outputs};

#[derive(clap::Args)]
pub(super) struct DebugArgs {
    /// Checks a model's kernels for stray accesses and races as they run, and shows what they give `ks_print`
    #[arg(long, conflicts_with = "function", hide = cfg!(not(feature = "compiler")))]
    debug: bool,
}

impl DebugArgs {
    /// Runs FILE once. `before` is called when its files have been read.
    pub fn run(&self, load: &LoadArgs, seed: Option<u64>, before: impl FnOnce() -> Result<()>) -> Result<Outputs> {
        if self.debug {
            #[cfg(feature = "compiler")]
            return sanitise(load, seed, before);
            #[cfg(not(feature = "compiler"))]
            bail!(Unsupported, "--debug compiles the model, and this build has no compiler");
        }
        let mut loaded = load.load_to_run()?;
        before()?;
        if let Some(seed) = seed {
            loaded.set_seed(seed)?;
        }
        loaded.run()
    }
}

#[cfg(feature = "compiler")]
fn sanitise(load: &LoadArgs, seed: Option<u64>, before: impl FnOnce() -> Result<()>) -> Result<Outputs> {
    use crate::{
        Compiler,
        module::Generator,
        runtime::Workbench,
        sanitiser::{Findings, ModelSanitiser, Sanitiser, leaving_room},
        spelling::quoted,
    };

    let (model, (device, compiler, options, tensors)) = (load.model()?, load.parts()?);
    let inputs = Vec::from_iter(tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)));
    let options = options.narrowed_to(&model, &inputs)?.with_shapes_of(&model, &tensors);
    let compiler = Compiler::of(compiler.ops.clone(), leaving_room(compiler.target().clone(), &device));
    let edits = load.replace.as_deref().map(super::replace::EditedDump::open).transpose()?;
    before()?;

    let (mut all, mut sampled) = (0, 0);
    let report = &mut |found: &Findings| {
        (all, sampled) = (all + 1, sampled + usize::from(!found.is_complete));
        let nodes = quoted(found.nodes.iter().map(String::as_str));
        if !found.prints.is_empty() {
            note!("{nodes} printed:\n  {}", found.prints.join("\n  "));
        }
        // Whatever follows may only be its consequence.
        found.mistake.as_ref().map_or(Ok(()), |mistake| Err(error!(Template, "in the kernel of {nodes}: {mistake}")))
    };
    let mut sanitiser = Sanitiser::new(Workbench::new(&device));
    sanitiser.generator = Generator::new(seed.unwrap_or_default());
    let mut checker = ModelSanitiser { sanitiser, report };
    let outputs = match edits {
        Some(edits) => checker.run_compiled(&edits.compile(compiler, &model, &[options.unsplit()])?, &inputs)?,
        None => checker.run(&compiler, &model, options, &inputs)?,
    };
    note!("note: the sanitiser found no mistake in {all} dispatches");
    if sampled > 0 {
        note!("note: in {sampled} of those, only the first and last workgroups were watched for races");
    }
    Ok(outputs)
}
