//! What `run`, `verify` and `bench` share: a module or a model, its inputs, and the device that runs it.

use std::path::PathBuf;

use super::{
    device::DeviceArgs,
    progress::Progress,
    tensors::{self, Tensors},
};
use crate::{
    Decoder, Device, Module, Result, Runner,
    files::{DecoderFiles, InputFile},
    runtime::{Call, Outputs},
};

#[cfg(feature = "compiler")]
use crate::{Compiler, Hint, Model, Options, Session, files::Holding};

#[derive(clap::Args)]
pub(super) struct LoadArgs {
    /// A module (.ksm), or a model (ONNX or a JSON graph)
    file: PathBuf,
    /// Inputs: an archive keyed by the model's names, or one input from a .npy or .pb file. Repeatable
    #[arg(short, long = "input", value_name = tensors::VALUE_NAME)]
    inputs: Vec<String>,
    /// The module's function, or sizes for a free one, as batch=2,seq=16 [default: the one that takes these inputs]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    #[command(flatten)]
    device: DeviceArgs,
    /// Takes each NAME.comp of an edited dump in place of the model's own kernel
    #[cfg(feature = "compiler")]
    #[arg(long, value_name = "DIR")]
    pub replace: Option<PathBuf>,
    #[cfg(feature = "compiler")]
    #[command(flatten)]
    compile: super::compile::CompileArgs,
}

impl LoadArgs {
    pub fn load(&self) -> Result<Loaded> {
        #[cfg(feature = "compiler")]
        if let Some(folder) = &self.replace {
            let (model, (device, compiler, options, inputs)) = (self.model()?, self.parts()?);
            // A dump has the sizes that `gen` was given, or else leaves them free.
            let choices = [options.clone(), options.with_shapes_of(&model, &inputs)];
            let dump = super::replace::EditedDump::open(folder)?;
            let compiled = dump.compile(compiler, &model, &choices)?;
            let mut loaded = self.loaded(compiled.module(), device, inputs)?;
            // What keeps it from being staged is for the command to report.
            if let Ok(call) = loaded.stage() {
                dump.check_edits_run(&compiled, &Vec::from_iter(call.kernels()))?;
            }
            return Ok(loaded);
        }
        let (inputs, device) = (tensors::read(&self.inputs)?, self.device.open()?);
        self.loaded(&self.module(&device, &inputs)?, device, inputs)
    }

    /// As [`LoadArgs::load`], for a command that needs only the outputs, and so can take them from a session.
    pub fn load_to_run(&self) -> Result<Runnable> {
        #[cfg(feature = "compiler")]
        if self.replace.is_some() {
            return self.load().map(Runnable::from);
        }
        let (inputs, device, file) = (tensors::read(&self.inputs)?, self.device.open()?, InputFile::open(&self.file)?);
        #[cfg(feature = "compiler")]
        if !Module::has_magic(file.start()) {
            return self.load_model(Model::from_file(file, Holding::Copy)?, &[], device, inputs);
        }
        self.loaded(&Module::from_file(file)?, device, inputs).map(Runnable::from)
    }

    /// FILE as a language model, and its device.
    pub fn load_decoder(&self, context: Option<usize>) -> Result<(Device, Decoder)> {
        let (files, device) = (DecoderFiles::find(&self.file)?, self.device.open()?);
        let file = InputFile::open(&files.model)?;
        #[cfg(feature = "compiler")]
        if !Module::has_magic(file.start()) {
            let options = self.compile.options()?.decoder_within(context, files.longest_context);
            let compiler = self.compile.ops.compiler(device.target().clone())?;
            let compiled = super::compile::compile(&[compiler], &Model::from_file(file, Holding::Copy)?, &options)?;
            return Decoder::load(&device, compiled.module(), None).map(|decoder| (device, decoder));
        }
        Decoder::load(&device, &Module::from_file(file)?, context).map(|decoder| (device, decoder))
    }

    fn loaded(&self, module: &Module, device: Device, inputs: Tensors) -> Result<Loaded> {
        let _progress = Progress::new("loading");
        let runner = device.load(module)?;
        Ok(Loaded { device, runner, inputs, function: self.function.clone() })
    }

    /// FILE as a module.
    #[cfg_attr(not(feature = "compiler"), allow(unused_variables, reason = "only a model needs them"))]
    fn module(&self, device: &Device, inputs: &Tensors) -> Result<Module> {
        let file = InputFile::open(&self.file)?;
        #[cfg(feature = "compiler")]
        if !Module::has_magic(file.start()) {
            let model = Model::from_file(file, Holding::Copy)?;
            let (compiler, options) = self.compiler_for(&model, &[], device, inputs)?;
            return Ok(super::compile::compile(&[compiler], &model, &options)?.into_module());
        }
        Module::from_file(file)
    }
}

#[cfg(feature = "compiler")]
impl LoadArgs {
    /// FILE, which must be a model.
    pub fn model(&self) -> Result<Model> {
        let file = InputFile::open(&self.file)?;
        let name = self.file.display();
        ensure!(!Module::has_magic(file.start()), Invalid, "{name} is a module, which has no nodes; give its model");
        Model::from_file(file, Holding::Copy)
    }

    /// As [`LoadArgs::load_to_run`], with these tensors in place of the model's outputs.
    pub fn load_part(&self, model: &Model, outputs: &[&str]) -> Result<Runnable> {
        let inputs = tensors::read(&self.inputs)?;
        self.load_model(model.clone(), outputs, self.device.open()?, inputs)
    }

    fn load_model(&self, model: Model, outputs: &[&str], device: Device, inputs: Tensors) -> Result<Runnable> {
        let (compiler, options) = self.compiler_for(&model, outputs, &device, &inputs)?;
        // A session compiles only the stages and the sizes that these inputs meet.
        match super::compile::compile(std::slice::from_ref(&compiler), &model, &options.clone().unsplit()) {
            Err(error) if error.hints().contains(&Hint::RunInSession) && self.function.is_none() => {
                let session = Session::options().compile(options).with_compiler(device, compiler, model)?;
                Ok(Runnable::Session(session, inputs))
            }
            compiled => self.loaded(compiled?.module(), device, inputs).map(Runnable::from),
        }
    }

    /// What a command needs to compile and run the model in a way of its own.
    pub fn parts(&self) -> Result<(Device, Compiler, Options, Tensors)> {
        let (inputs, device) = (tensors::read(&self.inputs)?, self.device.open()?);
        let compiler = self.compile.ops.compiler(device.target().clone())?;
        Ok((device, compiler, self.compile.options()?, inputs))
    }

    fn compiler_for(
        &self,
        model: &Model,
        outputs: &[&str],
        device: &Device,
        inputs: &Tensors,
    ) -> Result<(Compiler, Options)> {
        let options = self.compile.options()?.with_shapes_of(model, inputs);
        let options = outputs.iter().copied().fold(options, Options::output);
        Ok((self.compile.ops.compiler(device.target().clone())?, options))
    }
}

pub(super) enum Runnable {
    Module(Box<Loaded>),
    /// A model that runs in stages, and its inputs.
    #[cfg(feature = "compiler")]
    Session(Session, Tensors),
}

impl From<Loaded> for Runnable {
    fn from(loaded: Loaded) -> Runnable {
        Runnable::Module(Box::new(loaded))
    }
}

impl Runnable {
    pub fn set_seed(&mut self, seed: u64) -> Result<()> {
        match self {
            Runnable::Module(loaded) => loaded.runner.set_seed(seed),
            #[cfg(feature = "compiler")]
            Runnable::Session(session, _) => session.set_seed(seed),
        }
    }

    pub fn run(&mut self) -> Result<Outputs> {
        match self {
            Runnable::Module(loaded) => loaded.run(),
            #[cfg(feature = "compiler")]
            Runnable::Session(session, inputs) => {
                let _progress = Progress::new("running");
                session.run(&*inputs)
            }
        }
    }
}

pub(super) struct Loaded {
    pub device: Device,
    pub runner: Runner,
    pub inputs: Tensors,
    pub function: Option<String>,
}

impl Loaded {
    /// The chosen function, with the inputs copied in.
    pub fn stage(&mut self) -> Result<Call<'_>> {
        let _progress = Progress::new("building pipelines");
        self.runner.stage_in(self.function.as_deref(), &self.inputs)
    }

    pub fn run(&mut self) -> Result<Outputs> {
        let _progress = Progress::new("running");
        self.run_quietly()
    }

    pub fn run_quietly(&mut self) -> Result<Outputs> {
        match &self.function {
            Some(function) => self.runner.call(function, &self.inputs),
            None => self.runner.run(&self.inputs),
        }
    }
}
