//! A model that is split into stages when a run shows the need.
//!
//! It starts as one stage. When building a stage shows that some of its nodes must wait for a run, steps take its place
//! from then on. So a model that needs no split meets none of this, and a branch that is never taken is never built.

use std::sync::{Arc, Mutex, OnceLock};

use super::{
    lowering::LiveModel,
    stage::{LiveStage, LiveStages},
};
use crate::{
    Compiler, Device, Model, Options, Result, Tensor,
    build::Blocked,
    compiler::StageGraph,
    module::{Generator, steps::Block},
    runtime::{CacheLimits, InputTypes, OnDevice, Outputs, lock},
};

pub(super) struct StagedModel {
    whole: LiveModel,
    /// What `whole` computes, with the inputs and outputs that the options choose.
    graph: StageGraph,
    /// What takes the place of `whole`, once that has proved to need a split.
    program: OnceLock<Block<LiveStage>>,
    compiler: LiveStages,
}

impl StagedModel {
    pub fn new(device: Device, compiler: Compiler, model: Model, options: Options, limits: CacheLimits) -> Self {
        let (compiler, options) = (Arc::new(compiler), options.remembering_weights().unsplit());
        let (graph, surroundings) = (StageGraph::whole(&model, &options.only_function()), model.surroundings());
        let generator = Arc::new(Mutex::new(Generator::unseeded()));
        let whole = LiveModel::new(device.clone(), compiler.clone(), model, options.clone(), limits, generator.clone());
        let options = options.pushed_sizes();
        let compiler = LiveStages { device, compiler, surroundings, options, limits, generator };
        Self { whole, graph, program: OnceLock::new(), compiler }
    }

    pub fn set_seed(&self, seed: u64) {
        *lock(&self.compiler.generator) = Generator::new(seed);
    }

    pub fn warm(&self, types: &InputTypes) -> Result<()> {
        self.whole.warm(types)
    }

    pub fn run(&self, inputs: &[(&str, &Tensor)], on_device: &OnDevice) -> Result<Outputs> {
        let program = match self.program.get() {
            Some(program) => program,
            None => {
                let error = match self.whole.run(inputs, on_device) {
                    Ok(outputs) => return Ok(outputs),
                    Err(error) => error,
                };
                let Some(blocked) = error.source_as::<Blocked>() else { return Err(error) };
                let program = self.graph.split(blocked)?.map(&LiveStage::new);
                self.program.get_or_init(|| program)
            }
        };
        self.compiler.device.run_steps(&self.compiler, program, inputs, on_device)
    }
}
