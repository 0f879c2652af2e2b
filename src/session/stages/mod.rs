//! Runs a model whose shapes or control flow depend on its data.
//!
//! A *stage* is a straight-line part of the model, and is compiled like any model with free dimensions. A [`program`]
//! of steps calls the stages, branches and loops. Tensors pass between them on the device, and the host reads only
//! conditions and the few numbers that decide sizes.
//!
//! A model starts as one stage. When building a stage shows that some of its nodes must wait for a run, [`split`] makes
//! steps of it, which take its place from then on. So a model that needs no split meets none of this, and a branch that
//! is never taken is never built.

mod driver;
mod ports;
mod program;
mod scan;
mod split;
mod stage;
mod subgraphs;
mod value;

use std::sync::{Arc, Mutex, OnceLock};

use self::{
    driver::{Driver, Frame},
    program::Block,
    stage::{Stage, StageCompiler},
    value::StageValue,
};
use super::lowering::LiveModel;
use crate::{
    Compiler, Device, Model, Options, Result, Tensor,
    build::Blocked,
    model::{Declared, Subgraph},
    module::Generator,
    runtime::{CacheLimits, InputTypes, OnDevice, Outputs, lock},
};

pub(super) struct StagedModel {
    whole: LiveModel,
    /// What `whole` computes, with the inputs and outputs that the options choose.
    graph: Subgraph,
    /// What takes the place of `whole`, once that has proved to need a split.
    program: OnceLock<Block<Stage>>,
    compiler: StageCompiler,
}

impl StagedModel {
    pub fn new(device: Device, compiler: Compiler, model: Model, options: Options, limits: CacheLimits) -> Self {
        let (compiler, options) = (Arc::new(compiler), options.remembering_weights());
        let graph = as_chosen(&model.graph, &options);
        let surroundings = Model { graph: Subgraph::default(), ..model.clone() };
        let generator = Arc::new(Mutex::new(Generator::unseeded()));
        let whole = LiveModel::new(device.clone(), compiler.clone(), model, options.clone(), limits, generator.clone());
        let options = options.pushed_sizes();
        let compiler = StageCompiler { device, compiler, surroundings, options, limits, generator };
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
                let program = split::split(&self.graph, &program::Sizes::new(), blocked)?;
                self.program.get_or_init(|| program)
            }
        };
        let on_host = inputs.iter().map(|&(name, tensor)| (name, StageValue::Host(tensor.clone())));
        let lent = on_device.inputs.iter().map(|&(name, tensor)| (name, StageValue::Lent(tensor)));
        let frame: Frame = on_host.chain(lent).collect();
        let results = Driver { device: &self.compiler.device, stages: &self.compiler }.block(program, frame)?;
        self.deliver(program.outputs.iter().map(String::as_str).zip(results).collect(), on_device)
    }

    /// Writes the results that the caller has tensors for, and returns the others.
    fn deliver(&self, mut results: indexmap::IndexMap<&str, StageValue>, on_device: &OnDevice) -> Result<Outputs> {
        let device = &self.compiler.device;
        let mut writes = Vec::new();
        for &(name, tensor) in &on_device.outputs {
            let Some(result) = results.shift_remove(name) else {
                bail!(Invalid, "there is no output {name:?}, or it is given twice")
            };
            let (ty, given) = (result.ty()?, tensor.ty());
            ensure!(ty == given, Invalid, "output {name:?} is {ty}, but its tensor on the device is {given}");
            writes.push((tensor, result.into_owned_on(device)?));
        }
        // A result may be one of the caller's own tensors, so all are read before any is written.
        let outputs = results.into_iter().map(|(name, result)| Ok((name.to_owned(), result.to_host()?)));
        let outputs = outputs.collect::<Result<Outputs>>()?;
        writes.iter().try_for_each(|(tensor, result)| tensor.copy_from(&[result]))?;
        Ok(outputs)
    }
}

/// `graph` with the inputs that `options` fix as constants, and with the outputs that they choose.
fn as_chosen(graph: &Subgraph, options: &Options) -> Subgraph {
    let mut graph = graph.clone();
    for (_, bindings) in options.functions() {
        graph.inputs.retain(|input| !bindings.constants.contains_key(&input.name));
        graph.constants.extend(bindings.constants);
        if !bindings.outputs.is_empty() {
            graph.outputs = bindings.outputs.iter().map(|name| Declared::named(name)).collect();
        }
    }
    graph
}
