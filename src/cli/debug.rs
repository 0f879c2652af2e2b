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
    use crate::{Compiler, runtime::Workbench, sanitiser, spelling::quoted};

    let (model, (device, compiler, options, inputs)) = (load.model()?, load.parts()?);
    let options = options.with_shapes_of(&model, &inputs).keep_sources();
    let target = sanitiser::leaving_room(compiler.target().clone(), &device);
    let compiler = Compiler::of(compiler.ops, target);
    let compiled = match &load.replace {
        Some(folder) => super::replace::EditedDump::open(folder)?.compile(compiler, &model, &[options])?,
        None => super::compile::compile(&[compiler], &model, &options)?,
    };
    let is_one_function = compiled.module().functions().count() == 1 && compiled.module().free_functions().count() == 0;
    ensure!(is_one_function, Invalid, "--debug takes one value for each dimension, and no shape that depends on data");
    before()?;

    let shaders = Vec::from_iter(compiled.kernels().map(|(_, shader)| shader));
    let inputs = Vec::from_iter(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor)));
    let mut checker = sanitiser::Sanitiser::new(Workbench::new(&device));
    checker.seed = seed.unwrap_or_default();
    let sanitised = checker.run(compiled.module(), &shaders, &inputs)?;
    for found in &sanitised.dispatches {
        let nodes = quoted(found.nodes.iter().map(String::as_str));
        if !found.prints.is_empty() {
            note!("{nodes} printed:\n  {}", found.prints.join("\n  "));
        }
        // Whatever follows may only be its consequence.
        if let Some(mistake) = &found.mistake {
            bail!(Template, "in the kernel of {nodes}: {mistake}");
        }
    }
    let (all, sampled) = (shaders.len(), sanitised.dispatches.iter().filter(|found| !found.is_complete).count());
    note!("note: the sanitiser found no mistake in {all} dispatches");
    if sampled > 0 {
        note!("note: in {sampled} of those, only the first and last workgroups were watched for races");
    }
    sanitised.outputs
}
