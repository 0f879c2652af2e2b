//! A runner's functions: choosing one by name or by inputs, and making a free one into a function of fixed sizes.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use super::{
    executable::{Executable, run_setup},
    inputs,
    loans::Loans,
    resources::{BufferGrowth, ProgramResources, SharedBuffers},
};
use crate::{
    Error, FreeSignature, Hint, Result, Signature,
    module::{
        Command, CompiledStage, Dispatch, Fit, FreeFunction, Function, InputTypes, NamedSizes, Program, steps::Block,
    },
    plan::VariantPlanner,
    spelling::quoted,
};

#[derive(Default)]
pub(super) struct Functions {
    fixed: Vec<Arc<Function>>,
    free: Vec<FreeFunction>,
    /// For the variants that have been used, by their function and their place in it.
    planners: HashMap<(usize, usize), VariantPlanner>,
    /// The distinct setups of variants that have run, and the state that each has filled.
    setups: Vec<(Function, SharedBuffers)>,
}

/// A function, and for a free one its sizes.
pub(super) enum Chosen {
    Fixed(usize),
    Free(usize, Fit),
}

/// A function that takes some inputs.
pub(super) enum Taker {
    Whole(Chosen),
    Staged(Arc<Block<CompiledStage>>),
}

impl Taker {
    /// For the callers that need one list of commands.
    pub fn whole(self) -> Result<Chosen> {
        match self {
            Taker::Whole(chosen) => Ok(chosen),
            Taker::Staged(_) => Err(not_whole()),
        }
    }
}

fn not_whole() -> Error {
    let why = "the function reads a size or a condition midway, and so is not one list of commands";
    error!(Unsupported, "{why}; it can be run, but not recorded, prepared or profiled")
}

/// Equal for choices that have the same commands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum InstanceKey {
    Fixed(usize),
    Free { function: usize, variant: usize, symbols: Vec<i64> },
}

impl InstanceKey {
    /// Whether both are shapes of one free function.
    pub fn is_sibling(&self, other: &InstanceKey) -> bool {
        matches!((self, other), (Self::Free { function: ours, .. }, Self::Free { function: theirs, .. }) if ours == theirs)
    }

    /// Binds `function`, which is what this key stands for.
    pub fn executable(
        &self,
        shared: &mut ProgramResources,
        function: &Function,
        state: SharedBuffers,
        loans: Loans,
    ) -> Result<Executable> {
        match self {
            InstanceKey::Fixed(_) => Executable::new(shared, function, state, loans),
            InstanceKey::Free { .. } => Executable::for_shape(shared, function, state, loans),
        }
    }
}

impl Chosen {
    pub fn key(&self) -> InstanceKey {
        match *self {
            Chosen::Fixed(index) => InstanceKey::Fixed(index),
            Chosen::Free(function, ref fit) => {
                InstanceKey::Free { function, variant: fit.index, symbols: fit.symbols.clone() }
            }
        }
    }
}

enum Named {
    Fixed(usize),
    Free(usize, NamedSizes),
}

impl Functions {
    /// A free function whose name is known gives that one more variants.
    pub fn add(&mut self, program: Program) -> Result<()> {
        for function in program.free_functions {
            let Some(known) = self.free.iter_mut().find(|known| known.name == function.name) else {
                self.free.push(function);
                continue;
            };
            known.merge(function)?;
        }
        self.fixed.extend(program.functions.into_iter().map(Arc::new));
        Ok(())
    }

    pub fn output_types(&self, chosen: &Chosen) -> Result<Vec<(String, crate::TensorType)>> {
        let ports = match *chosen {
            Chosen::Fixed(index) => self.fixed[index].outputs.clone(),
            Chosen::Free(index, ref fit) => {
                let outputs = &self.free[index].variants[fit.index].schedule.outputs;
                outputs.iter().map(|output| output.port.evaluate(&fit.values)).collect::<Result<_>>()?
            }
        };
        Ok(ports.into_iter().map(|port| (port.name, port.ty)).collect())
    }

    pub fn signatures(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.fixed.iter().map(|function| Signature(function))
    }

    pub fn free_signatures(&self) -> impl ExactSizeIterator<Item = FreeSignature<'_>> {
        FreeSignature::of_each(&self.free)
    }

    /// The scratch that holds any of the fixed functions.
    pub fn fixed_scratch(&self) -> Vec<u64> {
        self.fixed
            .iter()
            .fold(Vec::new(), |sizes, function| BufferGrowth::Least.apply(&sizes, &function.least_scratch()))
    }

    /// The function of this name, which must bind all of a free one's dimensions.
    pub fn by_name(&self, name: &str) -> Result<Chosen> {
        let (index, sizes) = match self.find(name)? {
            Named::Fixed(index) => return Ok(Chosen::Fixed(index)),
            Named::Free(index, sizes) => (index, sizes),
        };
        let function = &self.free[index];
        if function.steps.is_some() {
            return Err(not_whole());
        }
        let types = function.input_types(&sizes)?;
        let inputs = function.inputs.iter().map(|port| port.name.as_str()).zip(&types).collect();
        Ok(Chosen::Free(index, function.fit(&inputs)?))
    }

    /// The function that takes `inputs`, and has this name if there is one.
    pub fn by_inputs(&self, name: Option<&str>, inputs: &InputTypes) -> Result<Taker> {
        match name.map(|name| self.find(name)).transpose()? {
            Some(Named::Fixed(index)) => {
                inputs::check(&self.fixed[index], inputs)?;
                Ok(Taker::Whole(Chosen::Fixed(index)))
            }
            Some(Named::Free(index, sizes)) => {
                self.free[index].check_named_sizes(&sizes, inputs)?;
                self.free_taker(index, inputs)
            }
            None => self.only_taker(inputs),
        }
    }

    fn free_taker(&self, index: usize, inputs: &InputTypes) -> Result<Taker> {
        let function = &self.free[index];
        match &function.steps {
            Some(steps) => function.check_shapes(inputs).map(|_| Taker::Staged(steps.clone())),
            None => Ok(Taker::Whole(Chosen::Free(index, function.fit(inputs)?))),
        }
    }

    fn only_taker(&self, inputs: &InputTypes) -> Result<Taker> {
        let fixed = (!self.fixed.is_empty() || self.free.is_empty()).then(|| inputs::choose(&self.fixed, inputs));
        let mut refusal: Option<Error> = match fixed {
            Some(Ok(index)) => return Ok(Taker::Whole(Chosen::Fixed(index))),
            Some(Err(error)) => Some(error),
            None => None,
        };
        let mut takers = Vec::new();
        for (index, function) in self.free.iter().enumerate().filter(|(_, function)| !function.is_stage) {
            match self.free_taker(index, inputs) {
                Ok(taker) => takers.push((&function.name, taker)),
                // The function that is declared to take them knows best what is wrong.
                Err(error) if refusal.is_none() || function.check_ports(inputs).is_ok() => refusal = Some(error),
                Err(_) => {}
            }
        }
        if takers.len() > 1 {
            let names = takers.into_iter().map(|(name, _)| name.clone()).collect();
            return Err(error!(Invalid, "several functions take these inputs").with_hint(Hint::NameFunction(names)));
        }
        let taker = takers.pop().map(|(_, taker)| taker);
        taker.ok_or_else(|| refusal.unwrap_or_else(|| error!(Internal, "no function took or refused the inputs")))
    }

    fn find(&self, name: &str) -> Result<Named> {
        if let Some(index) = self.fixed.iter().position(|function| function.name == name) {
            return Ok(Named::Fixed(index));
        }
        for (index, function) in self.free.iter().enumerate() {
            if let Some(sizes) = function.parse_name(name)? {
                return Ok(Named::Free(index, sizes));
            }
        }
        let fixed = self.fixed.iter().map(|function| function.name.clone());
        let names = quoted(fixed.chain(self.free_signatures().map(|function| function.0.name_pattern())));
        bail!(Invalid, "there is no function {name:?}; the functions are {names}")
    }

    /// The commands for a choice. Those of a free function are fitted into an earlier plan that needs no more than
    /// `scratch`, or else planned over all of that and checked.
    pub fn instantiate(
        &mut self,
        chosen: &Chosen,
        shared: &ProgramResources,
        scratch: &[u64],
    ) -> Result<Arc<Function>> {
        let (index, fit) = match *chosen {
            Chosen::Fixed(index) => return Ok(self.fixed[index].clone()),
            Chosen::Free(index, ref fit) => (index, fit),
        };
        let (function, checker) = (&self.free[index], shared.checker());
        let variant = &function.variants[fit.index];
        let planner = match self.planners.entry((index, fit.index)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(VariantPlanner::new(variant, &checker)?),
        };
        let refitted = planner.refit(variant, &fit.values, &checker, scratch);
        let planned = refitted.map_or_else(|| planner.instance(variant, &fit.values, &checker, scratch), Ok);
        let mut instance =
            planned.map_err(|error| error.within(format_args!("at {}", variant.bindings(&fit.symbols))))?;
        instance.name = function.name_for(&Vec::from_iter(instance.inputs.iter().map(|port| port.ty.shape())));
        Ok(Arc::new(instance))
    }

    /// The state for a choice that has been instantiated, filled by its setup. A fixed function gets its own each time,
    /// since its runs may write there.
    pub fn state(&mut self, key: &InstanceKey, shared: &mut ProgramResources) -> Result<SharedBuffers> {
        let setup = match *key {
            InstanceKey::Fixed(index) => return run_setup(shared, &self.fixed[index]),
            InstanceKey::Free { function, variant, .. } => &self.planners[&(function, variant)].setup,
        };
        if let Some((_, state)) = self.setups.iter().find(|(known, _)| is_same_setup(known, setup)) {
            return Ok(state.clone());
        }
        let state = run_setup(shared, setup)?;
        self.setups.push((setup.clone(), state.clone()));
        Ok(state)
    }
}

/// Whether two setups leave the same bytes, whatever their tensors and nodes are called.
fn is_same_setup(a: &Function, b: &Function) -> bool {
    fn effect(dispatch: &Dispatch) -> impl PartialEq {
        (dispatch.kernel, dispatch.set, &dispatch.push, dispatch.groups)
    }
    let is_same_command = |pair: (&Command, &Command)| match pair {
        (Command::Dispatch(a), Command::Dispatch(b)) => effect(a) == effect(b),
        (Command::Barrier { .. }, Command::Barrier { .. }) => true,
        (a, b) => a == b,
    };
    (&a.state, &a.sets, a.setup.len()) == (&b.state, &b.sets, b.setup.len())
        && a.setup.iter().zip(&b.setup).all(is_same_command)
}
