//! `kernsmith verify --against-f32`: compares a model in half precision with itself in f32, and finds where f16
//! overflows.

use std::collections::HashSet;

use super::{Judge, compare::Tolerance};
use crate::{
    Compiler, DType, Device, Model, Options, Precision, Result, Tensor,
    cli::{load::LoadArgs, tensors::Tensors},
    compiler::Dump,
    graph::Label,
    module::Space,
    plan::{Store, Written},
    runtime::Outputs,
};

/// The relative error that passes, unless a tolerance is given.
const NORM: f64 = 2e-2;

pub(super) fn against_f32(load: &LoadArgs, tolerance: &Tolerance, judge: &mut Judge) -> Result<()> {
    let (model, (device, compiler, options, inputs)) = (load.model()?, load.parts()?);
    let mut options = options.with_shapes_of(&model, &inputs);
    options.layout.no_reuse = true;
    let run = |precision| run(&device, &compiler, &model, &options.clone().precision(precision), &inputs);
    let ((want, meant), (got, infinite)) = (run(Precision::Original)?, run(Precision::F16)?);

    let mut problems = Vec::new();
    for (name, want) in &want {
        let problem = judge.judge(&got, name, want, &tolerance.or_norm(NORM))?;
        problems.extend(problem.map(|problem| format!("\n  {name:?} {problem}")));
    }
    // A mask is infinite in f32 too.
    let meant: HashSet<&str> = meant.iter().flat_map(|written| &written.nodes).map(|node| &*node.name).collect();
    let is_new = |written: &&Written| written.nodes.iter().all(|node| !meant.contains(&*node.name));
    if let Some(first) = infinite.iter().filter(|written| written.ty.dtype() == DType::F16).find(is_new) {
        let nodes: Vec<String> = first.nodes.iter().map(Label::to_string).collect();
        let flags: Vec<String> = first.nodes.iter().map(|node| format!("--keep-f32 {:?}", node.name)).collect();
        let (name, nodes, flags) = (&first.name, nodes.join(", "), flags.join(" "));
        bail!(Data, "{name:?} is the first tensor to overflow f16, in {nodes}; try {flags}");
    }
    ensure!(problems.is_empty(), Data, "no tensor overflows f16, but its rounding is too much:{}", problems.concat());
    Ok(())
}

/// The outputs, and the tensors that hold an infinity, in the order in which they are written.
fn run(
    device: &Device,
    compiler: &Compiler,
    model: &Model,
    options: &Options,
    inputs: &Tensors,
) -> Result<(Outputs, Vec<Written>)> {
    let [(name, bindings)] = &Vec::from_iter(options.functions().take(2))[..] else {
        bail!(Invalid, "--against-f32 takes one value for each dimension");
    };
    let (graph, mut store) = (compiler.graph(model, bindings, options)?, Store::default());
    let plan = compiler.function(graph, name.clone(), options, None, &mut store, &mut Dump::default())?;
    let buffers = plan.function.scratch.len();
    compiler.add_program(&mut store, vec![plan.function])?;

    let mut runner = device.load(&store.module)?;
    runner.poison_scratch(0)?;
    let mut call = runner.stage(inputs)?;
    call.submit()?;
    let scratch = (0..buffers).map(|buffer| Ok(call.read_scratch(buffer)?.into()));
    let scratch: Vec<bytes::Bytes> = scratch.collect::<Result<_>>()?;
    let mut infinite = Vec::new();
    for written in plan.written.into_iter().filter(|written| written.ty.dtype().is_float()) {
        let Space::Scratch(buffer) = written.region.space else { continue };
        let bytes = scratch[buffer as usize].slice(written.region.offset as usize..).slice(..written.ty.byte_len());
        if Tensor::from_shared(written.ty.clone(), bytes)?.scalars().any(|value| value.float().is_infinite()) {
            infinite.push(written);
        }
    }
    Ok((call.outputs()?, infinite))
}
