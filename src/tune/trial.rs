//! One operation cut out of a model, with the work that would fuse into it, ready to run with any choice of kernel.

use std::{collections::HashMap, sync::Arc};

use half::{f16, slice::HalfFloatSliceExt};

use crate::{
    Compiler, DType, Device, Options, Result, Runner, Tensor, TensorType,
    compiler::Dump,
    ir::{Access, Def, Graph, Operation, ValueId},
    ops::Choice,
    plan::{Layout, Store},
    runtime::Call,
    select::Problem,
    tensor::Scalar,
};

const FUNCTION: &str = "trial";
/// Inputs repeat after this many elements, a prime, so that large ones are quick to make.
const PERIOD: usize = 65_537;
/// Results are compared in blocks of this many elements, each against its own largest value.
const BLOCK: usize = 4096;

pub(super) struct Trial {
    signature: String,
    graph: Graph,
}

impl Trial {
    /// `followers` are the operations after the problem's own that its kernel would take in or run into.
    pub fn new(problem: &Problem, followers: &[Arc<Operation>]) -> Trial {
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
        Trial { signature: problem.signature.to_owned(), graph }
    }

    /// Whether it has work to do on each run, rather than once at load.
    pub fn has_inputs(&self) -> bool {
        !self.graph.inputs.is_empty()
    }

    /// Compiles it with `choice`, and runs it once.
    pub fn start(&self, choice: &Choice, compiler: &Compiler, device: &Device) -> Result<Running> {
        let chooser = |problem: &Problem| Ok((problem.signature == self.signature).then(|| choice.clone()));
        // Inputs must outlive a run, since timing repeats the dispatches alone.
        let mut options = Options::new();
        options.layout = Layout { no_reuse: true, ..Layout::default() };
        let (graph, mut store) = (self.graph.clone(), Store::default());
        let plan =
            compiler.function(graph, FUNCTION.into(), &options, Some(&chooser), &mut store, &mut Dump::default())?;
        compiler.add_program(&mut store, vec![plan.function])?;
        let mut running = Running(device.load(&store.module)?);
        let mut call = running.call()?;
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
        Ok(running)
    }
}

pub(super) struct Running(Runner);

impl Running {
    pub fn call(&mut self) -> Result<Call<'_>> {
        self.0.prepare(FUNCTION)
    }

    /// Fails unless the results are `want`, but for rounding.
    pub fn check(&mut self, want: &crate::runtime::Outputs) -> Result<()> {
        let call = self.call()?;
        for (name, want) in want {
            let (dtype, got) = (want.dtype(), call.output(name)?);
            let mut blocks = got.chunks(BLOCK * dtype.size()).zip(want.bytes().chunks(BLOCK * dtype.size()));
            ensure!(blocks.all(|(got, want)| got == want || agree(dtype, got, want)), Data, "its result is wrong");
        }
        Ok(())
    }
}

fn agree(dtype: DType, got: &[u8], want: &[u8]) -> bool {
    let tolerance = match dtype {
        DType::F16 => 4e-3,
        DType::BF16 => 3e-2,
        DType::F32 | DType::F64 => 1e-4,
        _ => return false,
    };
    let floats = |bytes: &[u8]| match bytemuck::try_cast_slice::<u8, f16>(bytes) {
        Ok(halves) if dtype == DType::F16 => halves.to_f32_vec(),
        _ => bytes.chunks(dtype.size()).map(|one| Scalar::read(dtype, one).float() as f32).collect(),
    };
    let (got, want) = (floats(got), floats(want));
    let limit =
        tolerance * want.iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most));
    got.iter().zip(&want).all(|(got, want)| got == want || (got - want).abs() <= limit || got.is_nan() && want.is_nan())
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
