//! Opening a session.

#[cfg(feature = "compiler")]
use std::path::PathBuf;
use std::{path::Path, sync::Mutex};

use bytes::Bytes;

#[cfg(feature = "compiler")]
use super::opening::{self, Opened, Overrides};
use super::{Session, SessionSource, ports};
#[cfg(feature = "compiler")]
use crate::{Compiler, Model, Options, Target, files::Holding};
use crate::{
    Decoder, Device, Module, Result,
    files::{DecoderFiles, InputFile},
    plan,
    runtime::CacheLimits,
};

/// How to open a [`Session`].
///
/// ```no_run
/// # #[cfg(feature = "compiler")] {
/// use kernsmith::{Device, Options, Precision, Session};
///
/// let session = Session::options()
///     .device(Device::select("nvidia")?)
///     .compile(Options::new().precision(Precision::F16))
///     .open("model.onnx")?;
/// # }
/// # Ok::<(), kernsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SessionOptions {
    device: Option<Device>,
    limits: CacheLimits,
    #[cfg(feature = "compiler")]
    compile: Option<Options>,
    #[cfg(feature = "compiler")]
    ops: Vec<PathBuf>,
    #[cfg(feature = "compiler")]
    kernels: Vec<crate::ops::InlineOp>,
    #[cfg(feature = "compiler")]
    target: Option<Target>,
    #[cfg(feature = "compiler")]
    overrides: Overrides,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            device: None,
            limits: CacheLimits { shapes: 64, ..CacheLimits::default() },
            #[cfg(feature = "compiler")]
            compile: None,
            #[cfg(feature = "compiler")]
            ops: Vec::new(),
            #[cfg(feature = "compiler")]
            kernels: Vec::new(),
            #[cfg(feature = "compiler")]
            target: None,
            #[cfg(feature = "compiler")]
            overrides: Overrides::default(),
        }
    }
}

impl Decoder {
    /// Opens a language model on the best device: an ONNX file, a folder that has one, or a module from `gen --decoder`.
    /// Only the last needs no `compiler` feature. [`SessionOptions::open_decoder`] has more choices.
    pub fn open(path: impl AsRef<Path>) -> Result<Decoder> {
        SessionOptions::default().open_decoder(path, None)
    }
}

impl SessionOptions {
    /// Runs on this device. Sessions on clones of one [`Device`] share weights, pipelines and device tensors.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Keeps the recorded commands of at most this many shapes, in place of 64. The latest is always kept.
    pub fn cached_shapes(self, count: usize) -> Self {
        Self { limits: CacheLimits { shapes: count.max(1), ..self.limits }, ..self }
    }

    /// Limits the memory that depends on shapes: scratch on the device, and the host's buffers for inputs and outputs.
    /// Older shapes make room for a new one, and a shape that needs more by itself is refused.
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self { limits: CacheLimits { bytes, ..self.limits }, ..self }
    }

    /// Compiles a model with these options. A dimension may be given one value, which fixes it. A constant may replace an
    /// initializer, and a tensor that is made an input keeps its free dimensions.
    #[cfg(feature = "compiler")]
    pub fn compile(self, options: Options) -> Self {
        Self { compile: Some(options), ..self }
    }

    /// Compiles a model with the ops in this folder too, as [`Compiler::with_ops`] does.
    #[cfg(feature = "compiler")]
    pub fn ops(mut self, folder: impl Into<PathBuf>) -> Self {
        self.ops.push(folder.into());
        self
    }

    /// Compiles a model with `kernel` as the op of its name.
    #[cfg(feature = "compiler")]
    pub fn kernel(mut self, kernel: &crate::Kernel) -> Self {
        self.kernels.push(kernel.op.clone());
        self
    }

    /// Compiles a model for this target, which the device must be able to stand in for, in place of the device's own.
    #[cfg(feature = "compiler")]
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Fixes the free dimension of this name. Unlike [`Options::dim`], it passes over a model that has none.
    #[cfg(feature = "compiler")]
    pub fn override_dim(mut self, name: impl Into<String>, size: usize) -> Self {
        self.overrides.by_name.insert(name.into(), size);
        self
    }

    /// Fixes each free dimension that has this denotation of ONNX's, such as `DATA_BATCH`.
    #[cfg(feature = "compiler")]
    pub fn override_denotation(mut self, denotation: impl Into<String>, size: usize) -> Self {
        self.overrides.by_denotation.insert(denotation.into(), size);
        self
    }

    /// As [`Session::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Session> {
        let file = InputFile::open(path.as_ref())?;
        #[cfg(feature = "compiler")]
        if !Module::has_magic(file.start()) {
            return self.open_model(Model::from_file(file, Holding::Copy)?);
        }
        self.with_module(&Module::from_file(file)?)
    }

    /// As [`Session::from_bytes`].
    pub fn open_bytes(&self, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Session> {
        let bytes = Bytes::from_owner(bytes);
        #[cfg(feature = "compiler")]
        if !Module::has_magic(&bytes) {
            return self.open_model(Model::from_shared(bytes)?);
        }
        self.with_module(&Module::from_bytes(bytes)?)
    }

    /// As [`Decoder::open`], with a cache of `context` tokens. By default that is a module's own, or else 4,096 or the
    /// model's limit, whichever is less.
    pub fn open_decoder(&self, path: impl AsRef<Path>, context: Option<usize>) -> Result<Decoder> {
        let files = DecoderFiles::find(path.as_ref())?;
        let (file, device) = (InputFile::open(&files.model)?, self.opened_device()?);
        #[cfg(feature = "compiler")]
        if !Module::has_magic(file.start()) {
            let options = self.compile.clone().unwrap_or_default().decoder_within(context, files.longest_context);
            let compiled = self.compiler(&device)?.compile(&Model::from_file(file, Holding::Copy)?, &options);
            return Decoder::load(
                &device,
                compiled.map_err(|error| error.within(files.model.display()))?.module(),
                None,
            );
        }
        self.check_for_module()?;
        Decoder::load(&device, &Module::from_file(file)?, context)
    }

    fn check_for_module(&self) -> Result<()> {
        #[cfg(feature = "compiler")]
        ensure!(
            self.compile.is_none()
                && self.ops.is_empty()
                && self.kernels.is_empty()
                && self.target.is_none()
                && self.overrides.is_empty(),
            Invalid,
            "a module is already compiled, so it takes no precision, ops or other options for compiling"
        );
        Ok(())
    }

    fn with_module(&self, module: &Module) -> Result<Session> {
        self.check_for_module()?;
        let device = self.opened_device()?;
        plan::verify_variants(module)?;
        let mut runner = device.empty_runner()?;
        runner.limits = self.limits;
        runner.extend(module)?;
        let (inputs, outputs) = ports::of_module(module);
        Ok(Session {
            device,
            inputs,
            outputs,
            source: SessionSource::Module(Box::new(Mutex::new(runner))),
            #[cfg(feature = "compiler")]
            model: None,
        })
    }

    /// As [`Session::open`], for a model that has been read.
    #[cfg(feature = "compiler")]
    pub fn open_model(&self, model: Model) -> Result<Session> {
        let device = self.opened_device()?;
        let compiler = self.compiler(&device)?;
        self.with_compiler(device, compiler, model)
    }

    #[cfg(feature = "compiler")]
    fn compiler(&self, device: &Device) -> Result<Compiler> {
        let target = self.target.as_ref().unwrap_or(device.target());
        let compiler = self.ops.iter().try_fold(Compiler::new(target.clone())?, Compiler::with_ops)?;
        self.kernels.iter().try_fold(compiler, Compiler::with_inline_op)
    }

    /// With this device and this compiler's ops, in place of any that were chosen.
    #[cfg(feature = "compiler")]
    pub(crate) fn with_compiler(&self, device: Device, compiler: Compiler, whole: Model) -> Result<Session> {
        let options = self.compile.clone().unwrap_or_default();
        let Opened { model, options, inputs, outputs } =
            opening::open(&compiler, whole.clone(), options, &self.overrides)?;
        let fixed: Option<Vec<_>> = inputs.iter().map(crate::PortInfo::fixed_type).collect();
        let options = if fixed.is_some() { options } else { options.pushed_sizes() };
        let model = super::staged::StagedModel::new(device.clone(), compiler, model, options, self.limits);
        if let Some(types) = &fixed {
            model.warm(&inputs.iter().map(|port| port.name.as_str()).zip(types).collect())?;
        }
        Ok(Session {
            device,
            inputs,
            outputs,
            source: SessionSource::Model(Box::new(model)),
            model: Some(Box::new(whole)),
        })
    }

    fn opened_device(&self) -> Result<Device> {
        self.device.clone().map_or_else(Device::open, Ok)
    }
}
