//! `kernsmith gen`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    compile::{CompileArgs, compile, save_dump},
    print,
    progress::Progress,
    targets::TargetArgs,
};
use crate::{
    Compiler, Error, ErrorKind, Model, Options, Result, TensorType,
    build::Bindings,
    compiler::Dump,
    files::{DecoderFiles, Holding, InputFile, guard},
    ir::Graph,
    lower::Store,
    model::NamedCount,
    module::{Command, Function, Program},
    plan,
};

/// Compiles a model into a module; with no model, generates every op's example
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith gen model.onnx -o model.ksm --dim batch=1,8 --precision f16
  kernsmith gen model.onnx --target vulkan1.1 --target nvidia
  kernsmith gen --dump-asm")]
pub(super) struct GenCommand {
    /// An ONNX model or a JSON graph; with --decoder, also a model's folder
    model: Option<PathBuf>,
    /// The module to write [default: the model's name with .ksm, in the current folder]
    #[arg(short = 'o', long = "out", value_name = "FILE.ksm", requires = "model")]
    out: Option<PathBuf>,
    #[command(flatten)]
    targets: TargetArgs,
    /// Takes this tensor as an input instead of computing it; a type is as in f32[1,8]. Repeatable
    #[arg(long = "input", value_name = "TENSOR[=TYPE]", value_parser = maybe_typed, requires = "model")]
    inputs: Vec<(String, Option<TensorType>)>,
    /// Computes this tensor in place of the model's outputs. Repeatable
    #[arg(long = "output", value_name = "TENSOR")]
    outputs: Vec<String>,
    /// Makes a language model into a module for Decoder: its cache in place, the last logits, and sampling
    #[arg(long, requires = "model", conflicts_with_all = ["inputs", "outputs"])]
    decoder: bool,
    /// How many tokens the decoder's cache holds [default: 4096, or the model's limit]
    #[arg(long, value_name = "TOKENS", requires = "decoder")]
    context: Option<usize>,
    /// Writes each kernel's context, GLSL, SPIR-V and assembly, and plan.txt
    #[arg(long)]
    dump_asm: bool,
    /// Writes the graph as it is built and after each pass, as NN-PASS.ir
    #[arg(long, requires = "model")]
    dump_ir: bool,
    /// Where the dump goes; it implies --dump-asm [default: dump]
    #[arg(long, value_name = "DIR")]
    dump_dir: Option<PathBuf>,
    /// Leaves the assembly out of the dump, which takes most of its time
    #[arg(long)]
    no_listings: bool,
    /// Drops debug names from the SPIR-V
    #[arg(long)]
    strip: bool,
    /// Prints what was written as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileArgs,
}

impl GenCommand {
    pub fn run(mut self) -> Result<()> {
        let mut options = self.outputs.iter().fold(self.compile.options()?, Options::output);
        options = self.inputs.iter().fold(options, |options, (name, ty)| options.input(name, ty.clone()));
        if let Some(path) = self.model.as_mut().filter(|_| self.decoder) {
            let files = DecoderFiles::find(path)?;
            (*path, options) = (files.model, options.decoder_within(self.context, files.longest_context));
        }
        options.dump = self.dump_asm || self.dump_dir.is_some();
        options.ir_dump = self.dump_ir.then(Default::default);
        let folder = self.dump_dir.as_deref().unwrap_or(Path::new("dump"));
        print::begin(self.out.as_deref(), self.json);
        let open = |path| Model::from_file(InputFile::open(path)?, Holding::Map);
        let model = self.model.as_deref().map(open).transpose()?;
        let compiler =
            |target| self.compile.ops.compiler(target).map(|c| if self.strip { c.without_names() } else { c });
        let compilers = self.targets.all()?.into_iter().map(compiler).collect::<Result<Vec<_>>>()?;
        let write_dump = |dump: &Dump| {
            if !options.dump {
                return Ok(None);
            }
            save_dump(dump, folder, !self.no_listings)?;
            say!("dumped {} kernels and plan.txt in {}", dump.kernels.len(), folder.display())?;
            Ok::<_, Error>(Some(json!({ "folder": folder.to_string_lossy(), "kernels": dump.kernels.len() })))
        };
        let Some((path, model)) = self.model.as_deref().zip(model) else {
            let (dump, examples) = examples(&compilers, &options)?;
            return print::answer(&json!({ "examples": examples, "dump": write_dump(&dump)? }));
        };

        let out =
            self.out.clone().unwrap_or_else(|| Path::new(path.file_name().unwrap_or_default()).with_extension("ksm"));
        guard::ensure_writable(&out)?;
        let compiled = compile(&compilers, &model, &options);
        // The graphs before a failure may show its cause.
        if let Some(graphs) = &options.ir_dump {
            say!("dumped the graph at {} stages in {}", graphs.write(folder)?, folder.display())?;
        }
        let compiled = compiled?;
        let dump = write_dump(&compiled.dump)?;
        compiled.module().save(&out)?;
        let mut programs = Vec::new();
        for program @ Program { needs, functions, .. } in &compiled.module().programs {
            let examples = plan::examples(program)?;
            let functions = || functions.iter().chain(&examples);
            let dispatches = functions().flat_map(Function::dispatches).count();
            let commands = functions().flat_map(|function| &function.commands);
            let barriers = commands.filter(|command| matches!(command, Command::Barrier { .. })).count();
            let variants = examples.len();
            let spread = if variants > 1 { format!(", in {variants} variants") } else { String::new() };
            say!("wrote {} for {}: {dispatches} dispatches, {barriers} barriers{spread}", out.display(), needs.name)?;
            let mut summary = json!({ "target": needs.name, "dispatches": dispatches, "barriers": barriers });
            if variants > 0 {
                summary["variants"] = variants.into();
            }
            programs.push(summary);
        }
        print::answer(&json!({ "module": out.to_string_lossy(), "programs": programs, "dump": dump }))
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
fn examples(compilers: &[Compiler], options: &Options) -> Result<(Dump, Vec<Value>)> {
    let (mut dump, mut counts, progress) = (Dump::default(), Vec::new(), Progress::new("generating examples"));
    for compiler in compilers {
        let (mut count, target) = (0, &compiler.target().name);
        for (done, op) in compiler.ops.iter().enumerate() {
            progress.set(done, compiler.ops.iter().count());
            let Some(model) = op.example_model()? else { continue };
            let (graph, mut store) = (example_graph(compiler, model, options)?, Store::default());
            match compiler.function(graph, op.name.to_string(), options, None, &mut store, &mut dump) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    note!("note: left out for {target}: {}", error.without_hints())
                }
                plan => {
                    compiler.add_program(&mut store, vec![plan?.function], Vec::new())?;
                    store.module.check()?;
                    count += 1;
                }
            }
        }
        say!("generated the examples of {count} ops for {target}")?;
        counts.push(json!({ "target": target, "ops": count }));
    }
    Ok((dump, counts))
}

/// Results whose lengths are counted stay at their capacity, beside their counts.
fn example_graph(compiler: &Compiler, mut model: Model, options: &Options) -> Result<Graph> {
    for node in &mut model.graph.nodes {
        let count = |output| Some(NamedCount { name: format!("the count of {output}"), axis: None });
        node.counts = node.outputs.iter().map(count).collect();
    }
    compiler.graph(&model, &Bindings::default(), options)
}
