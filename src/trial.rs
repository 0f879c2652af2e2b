//! A graph on a device with a kernel forced on it, which is how `op check` and `tune` try a kernel.

use std::collections::BTreeMap;

use crate::{
    Compiler, Device, Module, Options, Result, Runner,
    compiler::Dump,
    ir::{Graph, ValueId},
    lower::Store,
    module::Region,
    ops::Choice,
    plan::Layout,
    runtime::Call,
    select::Problem,
};

const FUNCTION: &str = "main";

/// A kernel with its tuning values, and which of a graph's problems must take it.
pub(crate) struct Forced<'a> {
    pub choice: &'a Choice,
    pub applies_to: &'a (dyn Fn(&Problem) -> bool + Sync),
}

#[derive(Default)]
pub(crate) struct TrialSetup<'a> {
    pub forced: Option<Forced<'a>>,
    /// As in [`Layout`].
    pub guard_blocks: u64,
    pub least_lendable_bytes: Option<u64>,
    pub push_sizes: bool,
    pub dump: Option<&'a mut Dump>,
}

/// No two of its tensors share memory, so each can be read afterwards, and its dispatches can be repeated alone.
pub(crate) struct Trial {
    pub runner: Runner,
}

impl Trial {
    pub fn new(compiler: &Compiler, device: &Device, graph: Graph, setup: TrialSetup) -> Result<Trial> {
        let (module, _) = Trial::compile(compiler, graph, setup)?;
        Ok(Trial { runner: device.load(&module)? })
    }

    /// The module of a trial for any target, and where each of the graph's tensors lies.
    pub fn compile(
        compiler: &Compiler,
        graph: Graph,
        setup: TrialSetup,
    ) -> Result<(Module, BTreeMap<ValueId, Region>)> {
        let TrialSetup { forced, guard_blocks, least_lendable_bytes, push_sizes, dump } = setup;
        let mut options = Options::new();
        options.layout = Layout { no_reuse: true, guard_blocks, least_lendable_bytes };
        options.push_sizes = push_sizes;
        options.dump = dump.is_some();
        let chooser = |problem: &Problem| {
            Ok(forced.as_ref().filter(|forced| (forced.applies_to)(problem)).map(|forced| forced.choice.clone()))
        };

        let (mut store, mut no_dump) = (Store::default(), Dump::default());
        let dump = dump.unwrap_or(&mut no_dump);
        let plan = compiler.function(graph, FUNCTION.into(), &options, Some(&chooser), &mut store, dump)?;
        compiler.add_program(&mut store, vec![plan.function], Vec::new())?;
        Ok((store.module, plan.places))
    }

    pub fn call(&mut self) -> Result<Call<'_>> {
        self.runner.prepare(FUNCTION)
    }
}
