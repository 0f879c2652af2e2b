//! One template as a function to call, with no `ops.def` and no graph. docs/kernel.md is its manual.
//!
//! A kernel is an op whose entry is written for it, so it has all that an op has: accessors, wrapped grids, tensors past
//! the binding limit, the sanitiser, and a place in models.

mod definition;
mod instance;

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

pub use definition::KernelOptions;

use self::instance::Instance;
use crate::{
    Compiler, Device, DeviceTensor, Error, OnDevice, Result, Shader, Tensor, TensorType,
    ops::InlineOp,
    process,
    runtime::Workbench,
    runtime::{Lru, Outputs, lock},
    sanitiser::{Sanitiser, leaving_room},
};

/// What the calls before the latest may keep ready.
const CACHED_CALLS: usize = 64;
const CACHED_BYTES: usize = 1 << 30;
/// An idle GPU's clocks take about this long to rise.
const WARM_UP: Duration = Duration::from_millis(200);

/// A template that is called on tensors. It is compiled for each new combination of types, shapes and grid, and the
/// most recent are kept. Threads may share it.
///
/// ```
/// use kernsmith::{CallOptions, Kernel, Tensor};
///
/// let source = "
///     layout(local_size_x = 64) in;
///     void main() {
///         if (THREAD_INDEX < y_LEN) store_y(THREAD_INDEX, load_x(THREAD_INDEX) * {{ gain }});
///     }";
/// let scale = Kernel::define(source).input("x").output("y").context(serde_json::json!({ "gain": 0.5 })).build()?;
/// let x = Tensor::new([3], &[2.0f32, 4.0, 6.0])?;
/// let outputs = scale.call([&x], &CallOptions::new().threads(3))?;
/// assert_eq!(outputs[0].to_vec::<f32>()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub struct Kernel {
    options: KernelOptions,
    pub(crate) op: InlineOp,
    device: Device,
    compiler: Compiler,
    sanitiser: Sanitiser,
    instances: Mutex<Lru<Arc<Instance>>>,
}

/// The outputs and the grid of one call, where they are not as the kernel declares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CallOptions {
    outputs: Vec<TensorType>,
    /// As in [`KernelOptions`].
    grid: Option<(&'static str, String)>,
}

/// An input of a call.
#[derive(Clone, Copy, Debug)]
pub enum KernelInput<'a> {
    /// It is copied to the device.
    Host(&'a Tensor),
    /// It is on the kernel's device.
    Device(&'a DeviceTensor),
    /// In [`Kernel::call_into`], what the output at this position holds before the call.
    Output(usize),
}

impl CallOptions {
    /// As the kernel declares.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the type of the next output. A call gives all or none.
    pub fn output(mut self, ty: TensorType) -> Self {
        self.outputs.push(ty);
        self
    }

    /// Runs at least this many threads, in whole workgroups.
    pub fn threads(self, count: usize) -> Self {
        Self { grid: Some(("threads", count.to_string())), ..self }
    }

    /// Runs this many workgroups along each of up to three axes. One number may pass the device's limit.
    pub fn groups(self, counts: &[usize]) -> Self {
        let expression = if let [count] = counts { count.to_string() } else { format!("{counts:?}") };
        Self { grid: Some(("groups", expression)), ..self }
    }
}

impl Kernel {
    /// Starts a kernel from a template's text.
    pub fn define(template: impl Into<String>) -> KernelOptions {
        KernelOptions::new(template.into())
    }

    fn new(options: KernelOptions) -> Result<Kernel> {
        let op = options.op(&CallOptions::new())?;
        let device = options.device.clone().map_or_else(Device::open, Ok)?;
        let target = device.target().clone();
        let target = if options.printer.is_some() { leaving_room(target, &device) } else { target };
        let compiler = Compiler::new(target)?.with_inline_op(&op)?;
        let sanitiser = Sanitiser::new(Workbench::new(&device));
        Ok(Kernel { sanitiser, options, op, device, compiler, instances: Mutex::default() })
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs it, and returns its outputs.
    pub fn call<'a>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<KernelInput<'a>>>,
        call: &CallOptions,
    ) -> Result<Vec<Tensor>> {
        let inputs = Vec::from_iter(inputs.into_iter().map(Into::into));
        Ok(self.run(&inputs, &mut [], call)?.into_values().collect())
    }

    /// Runs it with these tensors as its outputs, whose types take the place of any in `call`.
    pub fn call_into<'a>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<KernelInput<'a>>>,
        outputs: &mut [&mut DeviceTensor],
        call: &CallOptions,
    ) -> Result<()> {
        self.check_count("output", &self.options.outputs, outputs.len())?;
        let types = outputs.iter().map(|output| output.ty().clone()).collect();
        let call = CallOptions { outputs: types, grid: call.grid.clone() };
        self.run(&Vec::from_iter(inputs.into_iter().map(Into::into)), outputs, &call).map(drop)
    }

    /// The types of the outputs of a call on inputs of these types.
    pub fn output_types(&self, inputs: &[&TensorType], call: &CallOptions) -> Result<Vec<TensorType>> {
        Ok(self.instance(inputs, call)?.outputs.clone())
    }

    /// The shader of a call on inputs of these types, with its [`launch`](Shader::launch).
    pub fn shader(&self, inputs: &[&TensorType], call: &CallOptions) -> Result<Shader> {
        let shader = self.instance(inputs, call)?.shaders.first().cloned();
        shader.ok_or_else(|| error!(Invalid, "its outputs or its grid are empty, so it has no shader"))
    }

    /// The device's own time for the kernel alone, once its clocks have risen, and with its caches emptied first.
    pub fn time<'a>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<KernelInput<'a>>>,
        call: &CallOptions,
    ) -> Result<Duration> {
        let inputs = on_host(&Vec::from_iter(inputs.into_iter().map(Into::into)), &[])?;
        let instance = self.instance(&Vec::from_iter(inputs.iter().map(Tensor::ty)), call)?;
        instance.with_runner(|runner| {
            let (mut staged, start) = (runner.stage(self.input_names().zip(&inputs))?, Instant::now());
            staged.submit()?;
            while start.elapsed() < WARM_UP {
                staged.keep_busy()?;
            }
            staged.cold_time()
        })
    }

    /// Returns the outputs, unless `outputs` take them.
    fn run(&self, inputs: &[KernelInput], outputs: &mut [&mut DeviceTensor], call: &CallOptions) -> Result<Outputs> {
        let type_of = |&input| match input {
            KernelInput::Host(tensor) => Ok(tensor.ty()),
            KernelInput::Device(tensor) => Ok(tensor.ty()),
            KernelInput::Output(position) => output_at(outputs, position).map(DeviceTensor::ty),
        };
        let instance = self.instance(&inputs.iter().map(type_of).collect::<Result<Vec<_>>>()?, call)?;
        if let Some(print) = &self.options.printer {
            self.sanitise(&instance, &on_host(inputs, outputs)?, print.as_ref())?;
        }
        let (mut host, mut on_device, mut replaced) = (Vec::new(), OnDevice::new(), vec![None; outputs.len()]);
        for (name, &input) in self.input_names().zip(inputs) {
            match input {
                KernelInput::Host(tensor) => host.push((name, tensor)),
                KernelInput::Device(tensor) => on_device = on_device.input(name, tensor),
                KernelInput::Output(position) => {
                    ensure!(replaced[position].replace(name).is_none(), Invalid, "an output may be only one input");
                }
            }
        }
        for ((output, tensor), replaced) in self.options.outputs.iter().zip(outputs).zip(replaced) {
            on_device = match replaced {
                Some(input) => on_device.state(input, &output.name, tensor),
                None => on_device.output(&output.name, tensor),
            };
        }
        instance.with_runner(|runner| runner.run_with(None, &host, &on_device))
    }

    fn sanitise(&self, instance: &Instance, inputs: &[Tensor], print: &dyn Fn(&str)) -> Result<()> {
        let named = Vec::from_iter(self.input_names().zip(inputs));
        for found in self.sanitiser.run(&instance.module, &Vec::from_iter(&instance.shaders), &named)?.dispatches {
            found.prints.iter().for_each(|line| print(line));
            if let Some(mistake) = found.mistake {
                return Err(self.placed(error!(Template, "{mistake}"), &Vec::from_iter(&instance.inputs)));
            }
        }
        Ok(())
    }

    fn instance(&self, inputs: &[&TensorType], call: &CallOptions) -> Result<Arc<Instance>> {
        // Before any lock, which another thread may have held at the fork.
        process::DRIVER.claim()?;
        if let Some(known) = lock(&self.instances).find(|known| known.serves(inputs, call)) {
            return Ok(known.clone());
        }
        self.check_count("input", &self.options.inputs, inputs.len())?;
        if !call.outputs.is_empty() {
            self.check_count("output", &self.options.outputs, call.outputs.len())?;
        }
        let made = Instance::new(self, inputs.iter().copied().cloned().collect(), call);
        let made = Arc::new(made.map_err(|error| self.placed(error, inputs))?);
        lock(&self.instances).insert(made.clone(), |others| {
            others.len() >= CACHED_CALLS || others.iter().map(|other| other.bytes()).sum::<usize>() > CACHED_BYTES
        });
        Ok(made)
    }

    fn check_count(&self, noun: &str, declared: &[definition::Parameter], given: usize) -> Result<()> {
        if declared.len() == given {
            return Ok(());
        }
        let (count, plural) = (declared.len(), if declared.len() == 1 { "" } else { "s" });
        let names = Vec::from_iter(declared.iter().map(|operand| operand.name.as_str())).join(", ");
        bail!(Invalid, "{} has {count} {noun}{plural} ({names}), and the call gives {given}", self.options.name)
    }

    fn input_names(&self) -> impl Iterator<Item = &str> {
        self.options.inputs.iter().map(|input| input.name.as_str())
    }

    /// `error`, within a call on inputs of these types.
    fn placed(&self, error: Error, inputs: &[&TensorType]) -> Error {
        let inputs = Vec::from_iter(self.input_names().zip(inputs).map(|(name, ty)| format!("{name}={ty}")));
        error.placed_at(format!("{}({})", self.options.name, inputs.join(", ")))
    }
}

impl Compiler {
    /// Adds `kernel` as the op of its name.
    pub fn with_kernel(self, kernel: &Kernel) -> Result<Compiler> {
        self.with_inline_op(&kernel.op)
    }
}

fn output_at<'a>(outputs: &'a [&mut DeviceTensor], position: usize) -> Result<&'a DeviceTensor> {
    let output = outputs.get(position).map(|output| &**output);
    output.ok_or_else(|| error!(Invalid, "the call has no output {position} on the device"))
}

fn on_host(inputs: &[KernelInput], outputs: &[&mut DeviceTensor]) -> Result<Vec<Tensor>> {
    let tensor = |input: &KernelInput| match *input {
        KernelInput::Host(tensor) => Ok(tensor.clone()),
        KernelInput::Device(tensor) => tensor.to_host(),
        KernelInput::Output(position) => output_at(outputs, position)?.to_host(),
    };
    inputs.iter().map(tensor).collect()
}

impl<'a> From<&'a Tensor> for KernelInput<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        KernelInput::Host(tensor)
    }
}

impl<'a> From<&'a DeviceTensor> for KernelInput<'a> {
    fn from(tensor: &'a DeviceTensor) -> Self {
        KernelInput::Device(tensor)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.options.name).finish_non_exhaustive()
    }
}
