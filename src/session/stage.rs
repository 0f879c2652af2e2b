//! Compiles a stage for the values that come, and runs it.

use std::sync::{Arc, Mutex, OnceLock};

use super::lowering::LiveModel;
use crate::{
    Compiler, Device, Model, Options, Result,
    build::Blocked,
    compiler::StageGraph,
    module::{
        AwaitedInputs, Generator, ValueForm,
        steps::{Block, StageCall},
    },
    runtime::{CacheLimits, Called, Lru, StageArguments, Stager, lock},
};

pub(super) struct LiveStage {
    graph: StageGraph,
    /// Those that all its models are compiled with.
    options: OnceLock<Options>,
    models: Mutex<Lru<Arc<StageModel>>>,
    /// The steps that take its place, once it has proved to need a split.
    parts: OnceLock<Block<LiveStage>>,
}

/// A stage as a model, for inputs of one form.
struct StageModel {
    forms: Vec<ValueForm>,
    lowering: LiveModel,
}

/// What all of a model's stages are compiled with, so that they share shaders and packed weights.
pub(super) struct LiveStages {
    pub device: Device,
    pub compiler: Arc<Compiler>,
    /// The model's opsets and functions.
    pub surroundings: Model,
    pub options: Options,
    pub limits: CacheLimits,
    pub generator: Arc<Mutex<Generator>>,
}

impl LiveStage {
    pub fn new(graph: &StageGraph) -> LiveStage {
        LiveStage { graph: graph.clone(), options: OnceLock::new(), models: Mutex::default(), parts: OnceLock::new() }
    }
}

impl Stager for &LiveStages {
    type Stage = LiveStage;

    fn awaited(stage: &LiveStage) -> &AwaitedInputs {
        &stage.graph.awaited
    }

    fn replacement(stage: &LiveStage) -> Option<&Block<LiveStage>> {
        stage.parts.get()
    }

    fn call<'a>(
        &mut self,
        call: &'a StageCall<LiveStage>,
        arguments: StageArguments<'a>,
    ) -> Result<Called<'a, LiveStage>> {
        let (stage, model) = (&call.stage, self.model(&call.stage, &arguments.forms)?);
        let error = match model.lowering.with_runner(&arguments.types()?, |runner| arguments.run(runner, None)) {
            Ok(results) => return Ok(Called::Results(results)),
            Err(error) => error,
        };
        let Some(blocked) = error.source_as::<Blocked>() else { return Err(error) };
        let parts = stage.graph.split(blocked)?.map(&LiveStage::new);
        Ok(Called::Instead(stage.parts.get_or_init(|| parts)))
    }
}

impl LiveStages {
    fn model(&self, stage: &LiveStage, forms: &[ValueForm]) -> Result<Arc<StageModel>> {
        let mut models = lock(&stage.models);
        if let Some(found) = models.find(|model| model.forms == forms) {
            return Ok(found.clone());
        }
        let model = Model { graph: stage.graph.declared(forms)?, ..self.surroundings.clone() };
        let (device, compiler) = (self.device.clone(), self.compiler.clone());
        let options = stage.options.get_or_init(|| self.options.for_stage()).clone();
        let lowering = LiveModel::new(device, compiler, model, options, self.limits, self.generator.clone());
        let made = Arc::new(StageModel { forms: forms.to_vec(), lowering });
        models.insert(made.clone(), |others| others.len() >= self.limits.shapes);
        Ok(made)
    }
}
