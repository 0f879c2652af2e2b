//! One operation cut out of a model, with the work that would fuse into it, ready to run with any choice of kernel.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Compiler, Device, Result, Tensor, TensorType,
    ir::{Access, Def, Graph, Operation, ValueId},
    ops::Choice,
    runtime::Outputs,
    select::Problem,
    tensor::{Scalar, Tolerance},
    trial::{Forced, Trial, TrialSetup},
};

/// Inputs repeat after this many elements, a prime, so that large ones are quick to make.
const PERIOD: usize = 65_537;
/// Results are compared in blocks of this many elements, each against its own largest value.
const BLOCK: usize = 4096;

pub(super) struct Excerpt {
    signature: String,
    graph: Graph,
}

impl Excerpt {
    /// `followers` are the operations after the problem's own that its kernel would take in or run into.
    pub fn new(problem: &Problem, followers: &[Arc<Operation>]) -> Excerpt {
        let (model, mut graph, mut ids) = (problem.graph, Graph::default(), HashMap::new());
        graph.narrowed.clone_from(&model.narrowed);
        for operation in [problem.operation].into_iter().chain(followers.iter().map(Arc::as_ref)) {
            let mut operation = operation.clone();
            for input in operation.inputs.iter_mut().flatten() {
                let Access { base, view } = model.access(*input);
                let base = *ids.entry(base).or_insert_with(|| {
                    let def = model.constant_base(base).map_or(Def::Input, |tensor| Def::Constant(tensor.clone()));
                    let id = graph.add_value(graph.value_count().to_string().into(), model[base].ty.clone(), def);
                    graph.inputs.extend((!model.is_constant(base)).then_some(id));
                    id
                });
                *input = graph.add_value("".into(), model[*input].ty.clone(), Def::View(Access { base, view }));
            }
            let (old, results) = (
                operation.outputs.clone(),
                operation.outputs.iter().map(|&id| ("".into(), model[id].ty.clone())).collect(),
            );
            let new = graph.add_operation(operation, results).outputs.clone();
            graph.outputs = new.iter().map(|&id| (id.index().to_string(), id)).collect();
            ids.extend(old.into_iter().zip(new));
        }
        Excerpt { signature: problem.signature.to_owned(), graph }
    }

    /// Whether it has work to do on each run, rather than once at load.
    pub fn has_inputs(&self) -> bool {
        !self.graph.inputs.is_empty()
    }

    /// Compiles it with `choice`, and runs it once.
    pub fn start(&self, choice: &Choice, compiler: &Compiler, device: &Device) -> Result<Trial> {
        let forced = Some(Forced { choice, applies_to: &|problem| problem.signature == self.signature });
        let mut trial = Trial::new(compiler, device, self.graph.clone(), TrialSetup { forced, ..Default::default() })?;
        let mut call = trial.call()?;
        for (seed, (name, ty)) in (0..).zip(call.signature().inputs()) {
            let period = TensorType::new(ty.dtype(), [PERIOD.min(ty.len().max(1))])?;
            let pattern = match ty.dtype().is_float() {
                true => Tensor::random(period, seed)?,
                false => {
                    Tensor::from_scalars(period.clone(), (0..period.len()).map(|at| Scalar::Int((at % 3 / 2) as i128)))?
                }
            };
            for stretch in call.input_mut(name)?.chunks_mut(pattern.bytes().len()) {
                stretch.copy_from_slice(&pattern.bytes()[..stretch.len()]);
            }
        }
        call.submit()?;
        Ok(trial)
    }
}

/// Fails unless the trial's results are `want`, but for rounding.
pub(super) fn check_results(trial: &mut Trial, want: &Outputs) -> Result<()> {
    let call = trial.call()?;
    for (name, want) in want {
        let dtype = want.dtype();
        let tensor =
            |bytes: &[u8]| Tensor::from_bytes(TensorType::new(dtype, [bytes.len() / dtype.size()])?, bytes.into());
        let blocks = call.output(name)?.chunks(BLOCK * dtype.size()).zip(want.bytes().chunks(BLOCK * dtype.size()));
        for (got, want) in blocks.filter(|(got, want)| got != want) {
            let (got, want) = (tensor(got)?, tensor(want)?);
            // After an activation most results may be tiny, and still carry the rounding of the sums before it.
            let largest = want.finite_sizes().fold(0.0, f64::max);
            let tolerance = Tolerance { relative: 0.0, ..Tolerance::for_kernel(dtype, largest, None) };
            ensure!(got.mismatch(&want, tolerance).is_none(), Data, "its result is wrong");
        }
    }
    Ok(())
}

/// The chain of elementwise operations that alone read `result`, and then a kernel that could compute them in its load.
pub(super) fn followers(graph: &Graph, readers: &[Vec<Arc<Operation>>], mut result: ValueId) -> Vec<Arc<Operation>> {
    const LONGEST: usize = 16;
    let mut chain = Vec::new();
    while let Some(all) = readers.get(result.index()).filter(|_| chain.len() < LONGEST) {
        let reads_whole =
            |reader: &&Arc<Operation>| reader.given_inputs().any(|id| graph.base(id) == result && graph.is_whole(id));
        let can_follow = |reader: &&Arc<Operation>| match reader.op.is_elementwise() {
            true => all.len() == 1,
            false => reader.op.kernels().iter().any(|kernel| !kernel.inline.is_empty()),
        };
        let Some(reader) = all.iter().filter(reads_whole).find(can_follow) else { break };
        chain.push(reader.clone());
        if !reader.op.is_elementwise() {
            break;
        }
        result = reader.outputs[0];
    }
    chain
}
