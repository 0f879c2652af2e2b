//! A kernel, compiled and loaded for one call's types and grid.

use std::sync::Mutex;

use super::{CallOptions, Kernel};
use crate::{
    Result, Runner, Shader, TensorType,
    build::{Args, Builder},
    compiler::Dump,
    ir::{Attrs, Def, Graph, Label},
    runtime::lock,
    trial::{Trial, TrialSetup},
};

/// A smaller tensor on the device is copied, which costs less than to bind another in its place.
const LEAST_LENT_BYTES: u64 = 1 << 21;

pub(super) struct Instance {
    pub inputs: Vec<TensorType>,
    call: CallOptions,
    pub outputs: Vec<TensorType>,
    pub module: crate::Module,
    /// None if there is nothing to compute.
    pub shaders: Vec<Shader>,
    runner: Mutex<Runner>,
}

impl Instance {
    pub fn new(kernel: &Kernel, inputs: Vec<TensorType>, call: &CallOptions) -> Result<Instance> {
        crate::process::claim_thread_pool()?;
        let (graph, mut dump) = (graph(kernel, &inputs, call)?, Dump::default());
        let outputs = Vec::from_iter(graph.outputs.iter().map(|&(_, id)| graph[id].ty.example().clone()));
        for ((declared, ty), given) in kernel.options.outputs.iter().zip(&outputs).zip(&call.outputs) {
            ensure!(ty == given, Invalid, "the output `{}` must be {ty}, and not {given}", declared.name);
        }
        let setup =
            TrialSetup { dump: Some(&mut dump), least_lendable_bytes: Some(LEAST_LENT_BYTES), ..TrialSetup::default() };
        let (module, _) = Trial::compile(&kernel.compiler, graph, setup)?;
        crate::plan::verify(&module)?;
        // Unlike one that is loaded for its own needs, this runner shares the device's tensors.
        let mut runner = kernel.device.empty_runner()?;
        runner.extend(&module)?;
        let shaders = dump.kernels.into_iter().map(|(_, shader)| shader).collect();
        Ok(Instance { inputs, call: call.clone(), outputs, module, shaders, runner: runner.into() })
    }

    pub fn serves(&self, inputs: &[&TensorType], call: &CallOptions) -> bool {
        let has_outputs = call.outputs == self.call.outputs || call.outputs == self.outputs;
        has_outputs && call.grid == self.call.grid && self.inputs.iter().eq(inputs.iter().copied())
    }

    pub fn with_runner<T>(&self, work: impl FnOnce(&mut Runner) -> T) -> T {
        work(&mut lock(&self.runner))
    }

    /// About the memory that it holds on the device.
    pub fn bytes(&self) -> usize {
        self.inputs.iter().chain(&self.outputs).map(TensorType::byte_len).sum()
    }
}

/// The graph of the kernel alone.
fn graph(kernel: &Kernel, types: &[TensorType], call: &CallOptions) -> Result<Graph> {
    let (options, ops) = (&kernel.options, &kernel.compiler.ops);
    if let Some(output) = options.outputs.iter().find(|_| options.inputs.is_empty() && call.outputs.is_empty()) {
        let (_, axes) = output.type_and_axes()?;
        ensure!(axes.is_some(), Invalid, "with no input to be like, the call must give the type of `{}`", output.name);
    }
    let op = ops.resolve_inline(&options.op(call)?)?;
    let mut b = Builder::new(Graph::default(), ops);
    b.label = Label { name: op.name.clone(), op: op.name.clone() };
    for (input, ty) in options.inputs.iter().zip(types) {
        let id = b.graph.add_value(input.name.as_str().into(), ty.clone(), Def::Input);
        b.graph.inputs.push(id);
    }
    let args = Args::new(&op, b.inputs.iter().copied().map(Some).collect(), Attrs::new(), options.outputs.len());
    // What a model's op does not support is, in a call, the caller's mistake.
    let results = b.call(args).map_err(|error| match error.kind() {
        crate::ErrorKind::Unsupported => error!(Invalid, "{}", error.without_hints()),
        _ => error,
    })?;
    for (output, id) in options.outputs.iter().zip(results) {
        if b.producer(id).is_some() {
            b.graph.rename(id, output.name.clone());
        }
        b.graph.outputs.push((output.name.clone(), id));
    }
    Ok(b.graph)
}
