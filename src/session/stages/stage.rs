//! Compiles and runs one stage.
//!
//! A new value of a constant makes a stage compile again, where a new shape of an input need not. So an integer that
//! decides a size reaches the stage as the length of an empty input, its *carrier*.

use std::{
    rc::Rc,
    sync::{Arc, Mutex, OnceLock},
};

use super::{
    driver::{Called, Frame, Stages, find},
    program::{Block, Call, Sizes},
    split::split,
    value::{MAX_HOST_BYTES, Value},
};
use crate::{
    Compiler, DType, Device, DeviceTensor, Error, ErrorKind, Model, OnDevice, Options, Result, Runner, Tensor,
    TensorType,
    build::Blocked,
    model::{Declared, Dim, ModelNode, Subgraph},
    module::Generator,
    runtime::{Lru, lock},
    session::lowering::LiveModel,
    tensor::Scalar,
};

/// The most elements of a tensor that pass by carriers.
const MAX_CARRIED: usize = 64;

pub(super) struct Stage {
    /// Its inputs have only names.
    graph: Subgraph,
    sizes: Sizes,
    /// Those that all its variants are compiled with.
    options: OnceLock<Options>,
    variants: Mutex<Lru<Arc<Variant>>>,
    /// The steps that take its place, once it has proved to need a split.
    parts: OnceLock<Block<Stage>>,
}

/// A stage as a model, for inputs of one form.
struct Variant {
    forms: Vec<Form>,
    lowering: LiveModel,
}

/// What a variant takes for granted of one input.
#[derive(PartialEq)]
enum Form {
    Data {
        dtype: DType,
        rank: usize,
    },
    /// It decides sizes. Each element is carried, or else it is as in `others`.
    Sizes {
        others: Tensor,
        is_carried: Vec<bool>,
    },
}

/// What all of a model's stages are compiled with, so that they share shaders and packed weights.
pub(super) struct StageCompiler {
    pub device: Device,
    pub compiler: Arc<Compiler>,
    /// The model's opsets and functions.
    pub surroundings: Model,
    pub options: Options,
    pub cached_shapes: usize,
    pub generator: Arc<Mutex<Generator>>,
}

impl Stage {
    /// A call of `graph`, in which the values of those of `sizes` that are its inputs are known.
    pub fn call(graph: Subgraph, sizes: &Sizes) -> Call<Stage> {
        let names = |ports: &[Declared]| Vec::from_iter(ports.iter().map(|port| port.name.clone()));
        let (inputs, outputs) = (names(&graph.inputs), names(&graph.outputs));
        let sizes = inputs.iter().filter_map(|name| Some((name.clone(), sizes.get(name)?.clone()))).collect();
        Call {
            stage: Stage { graph, sizes, options: OnceLock::new(), variants: Mutex::default(), parts: OnceLock::new() },
            inputs,
            outputs,
        }
    }

    /// Names the nodes whose sizes came from data, in an error that a size too large would give.
    fn blame(&self, error: Error) -> Error {
        let mut nodes = Vec::from_iter(self.sizes.values().map(ToString::to_string));
        nodes.sort_unstable();
        nodes.dedup();
        let is_of_size = matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory | ErrorKind::Device);
        let is_named = nodes.iter().any(|node| error.without_hints().contains(node));
        match is_of_size && !nodes.is_empty() && !is_named {
            true => error
                .within(format!("with the sizes that the data gives to {}", crate::spelling::list(nodes.into_iter()))),
            false => error,
        }
    }
}

impl Stages for StageCompiler {
    type Stage = Stage;

    fn call<'a>(&self, call: &'a Call<Stage>, frame: &Frame<'a>) -> Result<Called<'a, Stage>> {
        let stage = &call.stage;
        if let Some(parts) = stage.parts.get() {
            return Ok(Called::Instead(parts));
        }
        let error = match self.run(call, frame) {
            Ok(outputs) => return Ok(Called::Outputs(outputs)),
            Err(error) => error,
        };
        let Some(blocked) = error.source_as::<Blocked>() else { return Err(stage.blame(error)) };
        let parts = split(&stage.graph, &stage.sizes, blocked)?;
        Ok(Called::Instead(stage.parts.get_or_init(|| parts)))
    }
}

impl StageCompiler {
    fn run<'a>(&self, call: &Call<Stage>, frame: &Frame) -> Result<Vec<Value<'a>>> {
        let (mut forms, mut carriers) = (Vec::new(), Vec::new());
        let (mut on_host, mut on_device) = (Vec::new(), OnDevice::new());
        for name in &call.inputs {
            let value = find(frame, name)?;
            if call.stage.sizes.contains_key(name) {
                forms.push(carry(name, &value.to_host()?, &mut carriers)?);
                continue;
            }
            forms.push(Form::Data { dtype: value.ty().dtype(), rank: value.ty().shape().len() });
            match value {
                Value::Host(tensor) => on_host.push((name.as_str(), tensor)),
                Value::Device(tensor) => on_device = on_device.input(name, tensor),
                Value::Lent(tensor) => on_device = on_device.input(name, tensor),
            }
        }
        on_host.extend(carriers.iter().map(|(name, carrier)| (name.as_str(), carrier)));
        let types = on_device.types_with(&on_host)?;
        let run = |runner: &mut Runner| self.submit(runner, runner.output_types(&types)?, &on_host, &on_device);
        self.variant(&call.stage, forms).lowering.with_runner(&types, run)
    }

    /// Runs a stage, leaving each large output on the device.
    fn submit<'a>(
        &self,
        runner: &mut Runner,
        outputs: Vec<(String, TensorType)>,
        on_host: &[(&str, &Tensor)],
        on_device: &OnDevice,
    ) -> Result<Vec<Value<'a>>> {
        let place = |ty: &TensorType| {
            (ty.byte_len() > MAX_HOST_BYTES).then(|| DeviceTensor::unwritten(&self.device, ty.clone()))
        };
        let places = outputs.iter().map(|(_, ty)| place(ty).transpose()).collect::<Result<Vec<_>>>()?;
        let large = outputs.iter().zip(&places).filter_map(|((name, _), place)| Some((name.as_str(), place.as_ref()?)));
        let mut small =
            runner.run_with(on_host, &OnDevice { inputs: on_device.inputs.clone(), outputs: large.collect() })?;
        let value = |((name, _), place): (&(String, TensorType), Option<DeviceTensor>)| match place {
            Some(tensor) => Ok(Value::Device(Rc::new(tensor))),
            None => small.swap_remove(name).map(Value::Host).ok_or_else(|| error!(Internal, "a stage lacks {name:?}")),
        };
        outputs.iter().zip(places).map(value).collect()
    }

    fn variant(&self, stage: &Stage, forms: Vec<Form>) -> Arc<Variant> {
        let mut variants = lock(&stage.variants);
        if let Some(found) = variants.find(|variant| variant.forms == forms) {
            return found.clone();
        }
        let model = Model { graph: declared(&stage.graph, &forms), ..self.surroundings.clone() };
        let (device, compiler) = (self.device.clone(), self.compiler.clone());
        let options = stage.options.get_or_init(|| self.options.unbound()).clone();
        let lowering = LiveModel::new(device, compiler, model, options, self.cached_shapes, self.generator.clone());
        let made = Arc::new(Variant { forms, lowering });
        variants.insert(made.clone(), |others| others.len() >= self.cached_shapes);
        made
    }
}

fn carrier_name(input: &str, element: usize) -> String {
    format!("{input}#{element}")
}

/// The form of an input that decides sizes. Adds a carrier for each of its elements that could be a size.
fn carry(name: &str, tensor: &Tensor, carriers: &mut Vec<(String, Tensor)>) -> Result<Form> {
    if !matches!(tensor.dtype(), DType::I32 | DType::I64) || tensor.ty().len() > MAX_CARRIED {
        return Ok(Form::Sizes { others: tensor.clone(), is_carried: Vec::new() });
    }
    let (mut others, mut is_carried) = (Vec::new(), Vec::new());
    for (position, element) in tensor.scalars().enumerate() {
        let is_size = (0..i32::MAX.into()).contains(&element.int());
        if is_size {
            let empty = TensorType::new(DType::F32, [element.int() as usize, 0])?;
            carriers.push((carrier_name(name, position), Tensor::from_bytes(empty, Vec::new())?));
        }
        others.push(if is_size { Scalar::Int(0) } else { element });
        is_carried.push(is_size);
    }
    Ok(Form::Sizes { others: Tensor::from_scalars(tensor.ty().clone(), others)?, is_carried })
}

/// `graph` with inputs of these forms.
fn declared(graph: &Subgraph, forms: &[Form]) -> Subgraph {
    let port = |name: &str, dtype, shape| Declared { dtype: Some(dtype), shape: Some(shape), ..Declared::named(name) };
    let mut whole =
        Subgraph { constants: graph.constants.clone(), outputs: graph.outputs.clone(), ..Subgraph::default() };
    for (Declared { name, .. }, form) in graph.inputs.iter().zip(forms) {
        match form {
            Form::Data { dtype, rank } => whole.inputs.push(port(name, *dtype, vec![Dim::Unknown; *rank])),
            Form::Sizes { others, is_carried } => {
                let mut operands = vec![format!("{name}#others")];
                whole.constants.push((operands[0].clone(), others.clone()));
                for (position, &is_carried) in is_carried.iter().enumerate() {
                    let carrier = if is_carried { carrier_name(name, position) } else { String::new() };
                    whole
                        .inputs
                        .extend(is_carried.then(|| port(&carrier, DType::F32, vec![Dim::Unknown, Dim::Fixed(0)])));
                    operands.push(carrier);
                }
                whole.nodes.push(ModelNode::new("ks.FromSizes", operands, name));
            }
        }
    }
    whole.nodes.extend(graph.nodes.iter().cloned());
    whole
}
