//! Compiles and runs one stage.

use std::{
    rc::Rc,
    sync::{Arc, Mutex, OnceLock},
};

use super::{
    driver::{Called, Frame, Stager, find},
    ports::{Results, ValueForm, declared, take_output},
    program::{Block, Sizes, StageCall},
    split::split,
    value::{MAX_HOST_BYTES, StageValue},
};
use crate::{
    Compiler, Device, DeviceTensor, Error, ErrorKind, Model, OnDevice, Options, Result, Runner, Tensor, TensorType,
    build::Blocked,
    model::{Declared, Subgraph},
    module::Generator,
    runtime::{CacheLimits, Lru, lock},
    session::lowering::LiveModel,
};

pub(super) struct Stage {
    /// Its inputs have only names.
    graph: Subgraph,
    sizes: Sizes,
    /// Those that all its variants are compiled with.
    options: OnceLock<Options>,
    variants: Mutex<Lru<Arc<StageVariant>>>,
    /// The steps that take its place, once it has proved to need a split.
    parts: OnceLock<Block<Stage>>,
}

/// A stage as a model, for inputs of one form.
struct StageVariant {
    forms: Vec<ValueForm>,
    lowering: LiveModel,
}

/// What all of a model's stages are compiled with, so that they share shaders and packed weights.
pub(super) struct StageCompiler {
    pub device: Device,
    pub compiler: Arc<Compiler>,
    /// The model's opsets and functions.
    pub surroundings: Model,
    pub options: Options,
    pub limits: CacheLimits,
    pub generator: Arc<Mutex<Generator>>,
}

impl Stage {
    /// A call of `graph`, in which the values of those of `sizes` that are its inputs are known.
    pub fn call(graph: Subgraph, sizes: &Sizes) -> StageCall<Stage> {
        let names = |ports: &[Declared]| Vec::from_iter(ports.iter().map(|port| port.name.clone()));
        let (inputs, outputs) = (names(&graph.inputs), names(&graph.outputs));
        let sizes = inputs.iter().filter_map(|name| Some((name.clone(), sizes.get(name)?.clone()))).collect();
        StageCall {
            stage: Stage { graph, sizes, options: OnceLock::new(), variants: Mutex::default(), parts: OnceLock::new() },
            inputs,
            outputs,
        }
    }

    /// Names the nodes whose sizes came from data, in an error that a size too large would give.
    fn blame(&self, error: Error) -> Error {
        let mut nodes = Vec::from_iter(self.sizes.values().map(ToString::to_string));
        nodes.sort_unstable();
        nodes.dedup();
        let is_of_size = matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory | ErrorKind::Device);
        let is_named = nodes.iter().any(|node| error.without_hints().contains(node));
        match is_of_size && !nodes.is_empty() && !is_named {
            true => error
                .within(format!("with the sizes that the data gives to {}", crate::spelling::list(nodes.into_iter()))),
            false => error,
        }
    }
}

impl Stager for StageCompiler {
    type Stage = Stage;

    fn call<'a>(&self, call: &'a StageCall<Stage>, frame: &Frame<'a>) -> Result<Called<'a, Stage>> {
        let stage = &call.stage;
        if let Some(parts) = stage.parts.get() {
            return Ok(Called::Instead(parts));
        }
        let error = match self.run(call, frame) {
            Ok(outputs) => return Ok(Called::Outputs(outputs)),
            Err(error) => error,
        };
        let Some(blocked) = error.source_as::<Blocked>() else { return Err(stage.blame(error)) };
        let parts = split(&stage.graph, &stage.sizes, blocked)?;
        Ok(Called::Instead(stage.parts.get_or_init(|| parts)))
    }
}

impl StageCompiler {
    fn run<'a>(&self, call: &StageCall<Stage>, frame: &Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        let (mut forms, mut arguments) = (Vec::new(), Vec::new());
        for name in &call.inputs {
            forms.push(ValueForm::of(name, find(frame, name)?, call.stage.sizes.contains_key(name), &mut arguments)?);
        }
        let (mut on_host, mut on_device) = (Vec::new(), OnDevice::new());
        for (name, argument) in &arguments {
            match argument {
                StageValue::Host(tensor) => on_host.push((name.as_str(), tensor)),
                StageValue::Device(tensor) => on_device = on_device.input(name, tensor),
                StageValue::Lent(tensor) => on_device = on_device.input(name, tensor),
                StageValue::Sequence { .. } | StageValue::EmptyOptional => bail!(Internal, "{name:?} is no tensor"),
            }
        }
        let types = on_device.types_with(&on_host)?;
        let run = |runner: &mut Runner| self.submit(runner, runner.output_types(&types)?, &on_host, &on_device);
        let mut results = self.variant(&call.stage, forms).lowering.with_runner(&types, run)?;
        call.outputs.iter().map(|name| take_output(name, &mut results, frame)).collect()
    }

    /// Runs a stage, leaving each large output on the device.
    fn submit<'a>(
        &self,
        runner: &mut Runner,
        outputs: Vec<(String, TensorType)>,
        on_host: &[(&str, &Tensor)],
        on_device: &OnDevice,
    ) -> Result<Results<'a>> {
        let mut large = Vec::new();
        for (name, ty) in outputs.into_iter().filter(|(_, ty)| ty.byte_len() > MAX_HOST_BYTES) {
            large.push((name, DeviceTensor::unwritten(&self.device, ty)?));
        }
        let outputs = large.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let small = runner.run_with(None, on_host, &OnDevice { inputs: on_device.inputs.clone(), outputs })?;
        let large = large.into_iter().map(|(name, tensor)| (name, StageValue::Device(Rc::new(tensor))));
        Ok(small.into_iter().map(|(name, tensor)| (name, StageValue::Host(tensor))).chain(large).collect())
    }

    fn variant(&self, stage: &Stage, forms: Vec<ValueForm>) -> Arc<StageVariant> {
        let mut variants = lock(&stage.variants);
        if let Some(found) = variants.find(|variant| variant.forms == forms) {
            return found.clone();
        }
        let model = Model { graph: declared(&stage.graph, &forms), ..self.surroundings.clone() };
        let (device, compiler) = (self.device.clone(), self.compiler.clone());
        let options = stage.options.get_or_init(|| self.options.for_stage()).clone();
        let lowering = LiveModel::new(device, compiler, model, options, self.limits, self.generator.clone());
        let made = Arc::new(StageVariant { forms, lowering });
        variants.insert(made.clone(), |others| others.len() >= self.limits.shapes);
        made
    }
}
