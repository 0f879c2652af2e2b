//! A model, compiled as shapes come: into [variants](super::variants) where it can be, and else for each shape.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use super::variants::Variants;
use crate::{
    Compiler, Device, Error, Hint, Model, Options, Result, Runner, Tensor, TensorType,
    build::Blocked,
    module::Generator,
    runtime::{CacheLimits, InputTypes, Lru, OnDevice, Outputs, lock},
};

/// The most scratch, state, input and output memory that the shapes before the latest may hold.
const CACHED_BYTES: u64 = 1 << 30;
/// The most elements of an input whose values may decide shapes. Anything larger is data, and would never repeat.
const MAX_DECIDING_LEN: usize = 64;

pub(super) struct LiveModel {
    device: Device,
    compiler: Arc<Compiler>,
    model: Model,
    options: Options,
    limits: CacheLimits,
    variants: Variants,
    /// The inputs whose values have turned out to decide shapes, as the second input of Reshape does.
    deciding: Mutex<BTreeSet<String>>,
    cache: Mutex<Lru<Arc<Lowered>>>,
    /// Every runner of a session takes its state from here, so that none repeats the numbers of another.
    generator: Arc<Mutex<Generator>>,
}

/// All that one lowering depends on.
#[derive(PartialEq)]
struct ShapeKey {
    types: BTreeMap<String, TensorType>,
    values: BTreeMap<String, Tensor>,
}

struct Lowered {
    key: ShapeKey,
    bytes: u64,
    runner: Mutex<Runner>,
}

impl LiveModel {
    pub fn new(
        device: Device,
        compiler: Arc<Compiler>,
        model: Model,
        options: Options,
        limits: CacheLimits,
        generator: Arc<Mutex<Generator>>,
    ) -> Self {
        let (variants, deciding, cache) = Default::default();
        Self {
            device,
            compiler,
            model,
            options: options.remembering_weights(),
            limits,
            variants,
            deciding,
            cache,
            generator,
        }
    }

    /// Lowers for these types ahead of a run, unless that takes values that only a run has.
    pub fn warm(&self, types: &InputTypes) -> Result<()> {
        match self.lowered(self.key(types, &[])) {
            Err(error) if inputs_to_fix(&error).is_empty() && error.source_as::<Blocked>().is_none() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn run(&self, inputs: &[(&str, &Tensor)], on_device: &OnDevice) -> Result<Outputs> {
        let types = on_device.types_with(inputs)?;
        if let Some(runner) = self.variant_for(&types)? {
            return self.lend(runner, |runner| runner.run_with(None, inputs, on_device));
        }
        // Each failure names inputs that were not fixed, and that are fixed in the next attempt.
        let lowered = loop {
            let error = match self.lowered(self.key(&types, inputs)) {
                Ok(lowered) => break lowered,
                Err(error) => error,
            };
            let (names, blocked) = (inputs_to_fix(&error), error.source_as::<Blocked>());
            let may_decide = |name: &String| {
                let small =
                    inputs.iter().find(|(given, tensor)| given == name && tensor.ty().len() <= MAX_DECIDING_LEN);
                small.is_some_and(|(_, tensor)| blocked.is_none_or(|blocked| blocked.suits_fixing(name, tensor)))
            };
            if names.is_empty() || !names.iter().all(may_decide) {
                return Err(error);
            }
            lock(&self.deciding).extend(names.iter().cloned());
        };
        let taken: Vec<_> =
            inputs.iter().copied().filter(|(name, _)| !lowered.key.values.contains_key(*name)).collect();
        self.lend(&lowered.runner, |runner| runner.run_with(None, &taken, on_device))
    }

    /// Lends the runner for inputs of these types, none of which is fixed by its value.
    pub fn with_runner<T>(&self, types: &InputTypes, run: impl FnOnce(&mut Runner) -> Result<T>) -> Result<T> {
        match self.variant_for(types)? {
            Some(runner) => self.lend(runner, run),
            None => self.lend(&self.lowered(self.key(types, &[]))?.runner, run),
        }
    }

    fn lend<T>(&self, runner: &Mutex<Runner>, run: impl FnOnce(&mut Runner) -> Result<T>) -> Result<T> {
        let mut runner = lock(runner);
        runner.set_generator(lock(&self.generator).advance())?;
        run(&mut runner)
    }

    fn variant_for(&self, types: &InputTypes) -> Result<Option<&Mutex<Runner>>> {
        let key = self.key(types, &[]);
        if lock(&self.cache).find(|each| each.key == key).is_some() {
            return Ok(None);
        }
        self.variants.runner_for(types, (&self.compiler, &self.model, &self.options), || self.new_runner())
    }

    fn new_runner(&self) -> Result<Runner> {
        let mut runner = self.device.empty_runner()?;
        runner.limits = self.limits;
        Ok(runner)
    }

    fn key(&self, types: &InputTypes, inputs: &[(&str, &Tensor)]) -> ShapeKey {
        let deciding = lock(&self.deciding);
        let values = inputs.iter().filter(|(name, _)| deciding.contains(*name));
        ShapeKey {
            types: types.iter().map(|(&name, &ty)| (name.to_owned(), ty.clone())).collect(),
            values: values.map(|&(name, tensor)| (name.to_owned(), tensor.clone())).collect(),
        }
    }

    fn lowered(&self, key: ShapeKey) -> Result<Arc<Lowered>> {
        if let Some(found) = lock(&self.cache).find(|each| each.key == key) {
            return Ok(found.clone());
        }
        // No lock is held meanwhile. A thread of rayon's that waits for the compiler takes up other work, which might
        // be a run of this session. So two threads may lower one shape, and the second's is dropped.
        let made = Arc::new(self.lower(key)?);
        let mut cache = lock(&self.cache);
        if let Some(found) = cache.find(|each| each.key == made.key) {
            return Ok(found.clone());
        }
        cache.insert(made.clone(), |others| {
            let room = CACHED_BYTES.min(self.limits.bytes.saturating_sub(made.bytes));
            others.len() >= self.limits.shapes || others.iter().map(|each| each.bytes).sum::<u64>() > room
        });
        Ok(made)
    }

    fn lower(&self, key: ShapeKey) -> Result<Lowered> {
        let options = key.types.iter().fold(self.options.clone(), |options, (name, ty)| match key.values.get(name) {
            Some(value) => options.constant(name, value.clone()),
            None => options.shape(name, ty.shape()),
        });
        let module = self.compiler.compile(&self.model, &options)?.into_module();
        let bytes = module.functions().map(|signature| signature.0).map(|function| {
            let ports = function.inputs.iter().chain(&function.outputs).map(|port| port.ty.byte_len() as u64);
            function.scratch.iter().chain(&function.state).copied().chain(ports).sum::<u64>()
        });
        let mut runner = self.new_runner()?;
        runner.extend(&module)?;
        Ok(Lowered { key, bytes: bytes.sum(), runner: runner.into() })
    }
}

/// The inputs whose values the compiler asks for.
fn inputs_to_fix(error: &Error) -> &[String] {
    for hint in error.hints() {
        if let Hint::FixInputs(names) = hint {
            return names;
        }
    }
    &[]
}
