//! A random graph with every axis of its inputs free, traced at its own shapes. There it must agree with the naive
//! reference. On other shapes for which its guards hold, it must agree with a module that is fixed to those.

use std::sync::atomic::Ordering;

use serde_json::json;

use super::{Bench, POISON, draft::GraphDraft};
use crate::{
    Compiler, ErrorKind, Model, Options, Result, Tensor, TensorType, compiler::FreeDims, ir::Size, size::fix_all,
    tests::Dice,
};

/// Each costs a compilation.
const OTHER_SHAPES: usize = 2;
const ATTEMPTS: usize = 200;
const MAX_LEN: usize = 20_000;
/// The first plan spreads over this, so that larger shapes are refitted into it too.
const AMPLE_SCRATCH: u64 = 1 << 18;

pub fn compare(bench: &Bench, compiler: &Compiler, options: &Options, draft: &GraphDraft, seed: u64) -> Result<()> {
    // Axes of one size get one name, as most that are equal must stay so.
    let mut graph = draft.json();
    for (name, tensor) in &draft.inputs {
        let axes = tensor.shape().iter().map(|size| format!("n{size}"));
        graph["inputs"][name] = json!(format!("{}[{}]", tensor.dtype(), Vec::from_iter(axes).join(",")));
    }
    let model = Model::from_json(&graph.to_string())?;
    let shapes = draft.inputs.iter().map(|(name, tensor)| (name.clone(), tensor.shape().to_vec())).collect();
    let (dims, example) = FreeDims::new(&model, &Default::default(), &shapes);
    let (module, region) = match compiler.compile_near(&model, options, &dims, &example) {
        // What must be cut, or needs a size as a number, is compiled for each shape.
        (Err(error), _) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Unsupported) => {
            bench.not_free.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        }
        (module, region) => (module?, region),
    };
    let mut runner = bench.device.load(&module)?;
    runner.poison_scratch(POISON);
    if seed % 2 == 1 {
        runner.reserve_scratch(AMPLE_SCRATCH)?;
    }
    let outputs = runner.run(&draft.inputs)?;
    for want in draft.outputs() {
        if let Some(mismatch) = want.array.mismatch(&outputs[&want.name]) {
            bail!(Data, "{} is wrong: {mismatch}", want.name);
        }
    }

    let dice = &mut Dice(seed);
    let mut vary =
        |&size: &usize| if dice.one_in(2) { size } else { dice.pick(&[1, size / 2, size + 1, size + 5, 3 * size]) };
    let points = (0..ATTEMPTS).map(|_| Vec::from_iter(example.iter().map(&mut vary)));
    let points: indexmap::IndexSet<_> = points.filter(|point| *point != example).collect();
    for point in
        points.iter().filter(|point| region.as_ref().is_some_and(|region| region.contains(point))).take(OTHER_SHAPES)
    {
        let shapes = dims.shapes(&Vec::from_iter(point.iter().map(|&size| Size::from(size))))?;
        let (mut fixed, mut inputs) = (options.clone(), Vec::new());
        for (name, tensor) in &draft.inputs {
            let shape = shapes.get(name).map_or(Vec::new(), |shape| fix_all(shape));
            fixed = fixed.shape(name, shape.clone());
            inputs.push((name, resized(tensor, TensorType::new(tensor.dtype(), shape)?)?));
        }
        if inputs.iter().any(|(_, tensor)| tensor.ty().len() > MAX_LEN) {
            continue;
        }
        let expected = bench.device.load(compiler.compile(&model, &fixed)?.module())?.run(&inputs);
        match (runner.run(&inputs), expected) {
            (Ok(found), Ok(expected)) => {
                for (name, expected) in &expected {
                    ensure!(agree(&found[name], expected), Data, "{name} is wrong at {point:?}, from {example:?}");
                }
            }
            // An index may be out of range for a shorter axis.
            (Err(found), Err(expected)) if found.kind() == expected.kind() => {}
            (found, expected) => bail!(Data, "at {point:?}: {:?}, and if fixed {:?}", found.err(), expected.err()),
        }
        bench.other_shapes.fetch_add(1, Ordering::Relaxed);
    }
    let messages = bench.log.take();
    ensure!(messages.is_empty(), Device, "the validation layer says: {messages:?}");
    Ok(())
}

/// The elements of `tensor`, over and over. Those far from 1 become 0, since nothing bounds the errors that they cause.
fn resized(tensor: &Tensor, ty: TensorType) -> Result<Tensor> {
    let is_plain = |value: f64| value == 0.0 || (0.25..64.0).contains(&value.abs());
    let values =
        tensor.scalars().map(|value| if is_plain(value.float()) { value } else { crate::tensor::Scalar::Int(0) });
    let (values, len) = (Vec::from_iter(values), ty.len());
    Tensor::from_scalars(ty, values.into_iter().cycle().take(len))
}

/// Other kernels add in another order, and may round where these do not. A wrong index changes far more.
fn agree(found: &Tensor, expected: &Tensor) -> bool {
    let (ours, theirs) = (found.to_f64(), expected.to_f64());
    let peak = theirs.iter().filter(|value| value.is_finite()).fold(1.0, |peak: f64, value| peak.max(value.abs()));
    let slack = if expected.dtype().is_float() { 4e-3 * peak } else { 0.0 };
    let is_near = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= slack;
    found.ty() == expected.ty() && ours.iter().zip(&theirs).all(is_near)
}
