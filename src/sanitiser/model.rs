//! Sanitises a whole model. Each stage is compiled for the very shapes that it meets, which its probes must know.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use super::{Findings, Sanitiser};
use crate::{
    Compiled, Compiler, Model, OnDevice, Options, Result, Tensor, TensorType,
    build::Blocked,
    compiler::StageGraph,
    module::{
        AwaitedInputs, ValueForm,
        steps::{Block, StageCall},
    },
    runtime::{Called, Outputs, StageArguments, Stager},
};

pub(crate) struct ModelSanitiser<'a> {
    pub sanitiser: Sanitiser,
    /// Hears of each dispatch in turn. Its error ends the run.
    pub report: &'a mut dyn FnMut(&Findings) -> Result<()>,
}

impl ModelSanitiser<'_> {
    /// `options` must leave no dimension free.
    pub fn run(
        &mut self,
        compiler: &Compiler,
        model: &Model,
        options: Options,
        inputs: &[(&str, &Tensor)],
    ) -> Result<Outputs> {
        let options = options.keep_sources().remembering_weights().unsplit();
        let error = match compiler.compile(model, &options) {
            Ok(whole) => return self.run_compiled(&whole, inputs),
            Err(error) => error,
        };
        let Some(blocked) = error.source_as::<Blocked>() else { return Err(error) };
        let steps = StageGraph::whole(model, &options.only_function()).split(blocked)?.map(&Stage::new);
        let (device, options) = (self.sanitiser.bench.device().clone(), options.for_stage().pushed_sizes());
        let stages = Stages { owner: self, compiler, surroundings: model.surroundings(), options };
        device.run_steps(stages, &steps, inputs, &OnDevice::new())
    }

    /// Runs one function of fixed sizes, which has kept its sources.
    pub fn run_compiled(&mut self, compiled: &Compiled, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        let module = compiled.module();
        if let Some(free) = module.free_functions().next() {
            // It says which input is missing, or has the wrong rank.
            free.0.check_ports(&inputs.iter().map(|&(name, tensor)| (name, tensor.ty())).collect())?;
        }
        ensure!(module.functions().count() == 1, Invalid, "the inputs must give each dimension one value");
        let shaders = Vec::from_iter(compiled.kernels().map(|(_, shader)| shader));
        let sanitised = self.sanitiser.run(module, &shaders, inputs)?;
        self.sanitiser.generator.advance();
        sanitised.dispatches.iter().try_for_each(&mut *self.report)?;
        sanitised.outputs
    }
}

struct Stage {
    graph: StageGraph,
    /// What it was last compiled for, which a loop is likely to give it again.
    latest: RefCell<Option<(Signature, Rc<Compiled>)>>,
    /// The steps that take its place, once it has proved to need a split.
    parts: OnceCell<Block<Stage>>,
}

type Signature = (Vec<ValueForm>, Vec<TensorType>);

impl Stage {
    fn new(graph: &StageGraph) -> Stage {
        Stage { graph: graph.clone(), latest: RefCell::default(), parts: OnceCell::new() }
    }
}

struct Stages<'a, 'r> {
    owner: &'a mut ModelSanitiser<'r>,
    compiler: &'a Compiler,
    /// The model's opsets and functions.
    surroundings: Model,
    options: Options,
}

impl Stages<'_, '_> {
    fn compile(&self, stage: &Stage, arguments: &StageArguments) -> Result<Rc<Compiled>> {
        let types = arguments.types()?;
        let signature = (arguments.forms.clone(), types.values().map(|&ty| ty.clone()).collect());
        if let Some((_, compiled)) = stage.latest.borrow().as_ref().filter(|(known, _)| *known == signature) {
            return Ok(compiled.clone());
        }
        let model = Model { graph: stage.graph.declared(&arguments.forms)?, ..self.surroundings.clone() };
        let options = types.iter().fold(self.options.clone(), |options, (&name, ty)| options.shape(name, ty.shape()));
        let compiled = Rc::new(self.compiler.compile(&model, &options)?);
        stage.latest.replace(Some((signature, compiled.clone())));
        Ok(compiled)
    }
}

impl Stager for Stages<'_, '_> {
    type Stage = Stage;

    fn awaited(stage: &Stage) -> &AwaitedInputs {
        &stage.graph.awaited
    }

    fn replacement(stage: &Stage) -> Option<&Block<Stage>> {
        stage.parts.get()
    }

    fn call<'a>(&mut self, call: &'a StageCall<Stage>, arguments: StageArguments<'a>) -> Result<Called<'a, Stage>> {
        match self.compile(&call.stage, &arguments) {
            Ok(compiled) => {
                arguments.run_on_host(|inputs| self.owner.run_compiled(&compiled, inputs)).map(Called::Results)
            }
            Err(error) => {
                let Some(blocked) = error.source_as::<Blocked>() else { return Err(error) };
                let parts = call.stage.graph.split(blocked)?.map(&Stage::new);
                Ok(Called::Instead(call.stage.parts.get_or_init(|| parts)))
            }
        }
    }
}
