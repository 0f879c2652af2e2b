//! `kernsmith gen`.

use std::path::{Path, PathBuf};

use super::{compile::CompileArgs, print};
use crate::{
    Compiler, ErrorKind, Model, Options, Result, Target, TensorType,
    build::Bindings,
    compiler::Dump,
    module::{Command, Function},
    plan::Store,
};

/// Compiles a model into a module; with no model, generates every op's example
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith gen model.onnx -o model.ksm --dim batch=1,8 --precision f16
  kernsmith gen model.onnx --target vulkan1.1 --target nvidia
  kernsmith gen --dump-asm")]
pub(super) struct Args {
    /// An ONNX model or a JSON graph
    model: Option<PathBuf>,
    /// The module to write [default: the model's name with .ksm, in the current folder]
    #[arg(short = 'o', long = "out", value_name = "FILE.ksm", requires = "model")]
    out: Option<PathBuf>,
    /// A preset, a target file, or `device`. Repeatable [default: the local device, or else vulkan1.1]
    #[arg(long = "target", value_name = "NAME|FILE|device")]
    targets: Vec<String>,
    #[cfg(feature = "runtime")]
    #[command(flatten)]
    device: super::device::DeviceArgs,
    /// Takes this tensor as an input instead of computing it; a type is as in f32[1,8]. Repeatable
    #[arg(long = "input", value_name = "TENSOR[=TYPE]", value_parser = maybe_typed, requires = "model")]
    inputs: Vec<(String, Option<TensorType>)>,
    /// Computes this tensor in place of the model's outputs. Repeatable
    #[arg(long = "output", value_name = "TENSOR")]
    outputs: Vec<String>,
    /// Writes each kernel's context, GLSL, SPIR-V and assembly, and plan.txt
    #[arg(long)]
    dump_asm: bool,
    /// Where the dump goes; it implies --dump-asm [default: dump]
    #[arg(long, value_name = "DIR")]
    dump_dir: Option<PathBuf>,
    /// Drops debug names from the SPIR-V
    #[arg(long)]
    strip: bool,
    #[command(flatten)]
    compile: CompileArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut options = self.outputs.iter().fold(self.compile.options()?, Options::output);
        options = self.inputs.iter().fold(options, |options, (name, ty)| options.input(name, ty.clone()));
        options.dump = self.dump_asm || self.dump_dir.is_some();
        print::reserve(self.out.as_deref());
        let model = self.model.as_deref().map(|path| Ok((path, Model::open(path)?))).transpose()?;
        let compiler =
            |target| self.compile.ops.compiler(target).map(|c| if self.strip { c.without_names() } else { c });
        let compilers = self.targets()?.into_iter().map(compiler).collect::<Result<Vec<_>>>()?;
        let write_dump = |dump: &Dump| match self.dump_dir.as_deref().unwrap_or(Path::new("dump")) {
            _ if !options.dump => Ok(()),
            folder => dump
                .write(folder)
                .and_then(|()| say!("dumped {} kernels and plan.txt in {}", dump.kernels.len(), folder.display())),
        };
        let Some((path, model)) = model else { return write_dump(&examples(&compilers, &options)?) };

        let compiled = Compiler::compile_for_each(&compilers, &model, &options)?;
        compiled.warnings().iter().for_each(|warning| note!("warning: {warning}"));
        write_dump(&compiled.dump)?;
        let out =
            self.out.clone().unwrap_or_else(|| Path::new(path.file_name().unwrap_or_default()).with_extension("ksm"));
        ensure!(
            out.canonicalize().ok() != path.canonicalize().ok(),
            Invalid,
            "{} is the model; name another file with -o",
            out.display()
        );
        compiled.module().save(&out)?;
        compiled.module().programs.iter().try_for_each(|program| {
            let dispatches = program.functions.iter().flat_map(Function::dispatches).count();
            let commands = program.functions.iter().flat_map(|function| &function.commands);
            let barriers = commands.filter(|command| matches!(command, Command::Barrier { .. })).count();
            say!("wrote {} for {}: {dispatches} dispatches, {barriers} barriers", out.display(), program.needs.name)
        })
    }

    fn targets(&self) -> Result<Vec<Target>> {
        if !self.targets.is_empty() {
            let target =
                |name: &String| if name == "device" { self.local() } else { Ok(super::target::describe(name)?.target) };
            return self.targets.iter().map(target).collect();
        }
        match self.local() {
            Err(error) if error.kind() == ErrorKind::NoDevice && !self.names_a_device() => {
                note!("note: there is no Vulkan device here, so the target is vulkan1.1; --target names another");
                Ok(vec![Target::minimum()])
            }
            local => Ok(vec![local?]),
        }
    }

    fn local(&self) -> Result<Target> {
        #[cfg(feature = "runtime")]
        return Ok(self.device.open()?.target().clone());
        #[cfg(not(feature = "runtime"))]
        bail!(NoDevice, "this build has no runtime, so it cannot ask a device; use a preset or a target file");
    }

    fn names_a_device(&self) -> bool {
        #[cfg(feature = "runtime")]
        return self.device.device.is_some();
        #[cfg(not(feature = "runtime"))]
        false
    }
}

/// A tensor's own name may hold an `=`, so only what ends in a shape is taken for a type.
fn maybe_typed(text: &str) -> Result<(String, Option<TensorType>)> {
    match text.rsplit_once('=').filter(|_| text.ends_with(']')) {
        Some((name, ty)) => Ok((name.to_owned(), Some(ty.parse()?))),
        None => Ok((text.to_owned(), None)),
    }
}

/// Generates each op's example for each target. Those that a target cannot run are named, and are no failure.
fn examples(compilers: &[Compiler], options: &Options) -> Result<Dump> {
    let mut dump = Dump::default();
    for compiler in compilers {
        let (mut count, target) = (0, &compiler.target().name);
        for op in compiler.ops.iter() {
            let Some(model) = op.example_model()? else { continue };
            let (graph, mut store) = (compiler.graph(&model, &Bindings::default(), options)?, Store::default());
            match compiler.function(graph, op.name.to_string(), options, None, &mut store, &mut dump) {
                Err(error) if error.kind() == ErrorKind::Unsupported => note!("note: left out for {target}: {error}"),
                plan => {
                    compiler.add_program(&mut store, vec![plan?.function])?;
                    store.module.check()?;
                    count += 1;
                }
            }
        }
        say!("generated the examples of {count} ops for {target}")?;
    }
    Ok(dump)
}
