//! Kernels to call, and checks against Python's functions.

use std::path::PathBuf;

use kernsmith::{Attr, CallOptions, Check, CheckCase, Error, ErrorKind, KernelInput, Tensor, TensorType};
use pyo3::{IntoPyObjectExt, exceptions::PyException, prelude::*};

use crate::{
    errors::raise,
    released,
    session::{Device, DeviceTensor, Given, Returned, returned},
    shader::{Shader, parse_context},
};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Definition {
    source: String,
    name: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    context: String,
    threads: Option<String>,
    groups: Option<String>,
    entry: String,
    print: Option<Py<PyAny>>,
}

/// An element type and a shape.
type Type = (String, Vec<usize>);

/// The outputs' types, and a number of threads or the numbers of workgroups.
#[derive(FromPyObject)]
struct GivenCall(Vec<Type>, Option<usize>, Option<Vec<usize>>);

/// A tensor on the device, the position of the output that it is, or an array.
#[derive(FromPyObject)]
enum GivenInput<'py> {
    Device(PyRef<'py, DeviceTensor>),
    Output(usize),
    Host(Given),
}

/// A [`GivenInput`] that holds its tensor.
enum HeldInput<'py> {
    Device(PyRef<'py, DeviceTensor>),
    Output(usize),
    Host(Tensor),
}

#[pyclass(frozen, module = "kernsmith._native")]
pub struct Kernel(pub kernsmith::Kernel);

/// The Python object that holds a [`Kernel`].
#[derive(FromPyObject)]
pub struct GivenKernel {
    #[pyo3(attribute("_kernel"))]
    pub native: Py<Kernel>,
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(py: Python<'_>, definition: Definition, device: &Device) -> PyResult<Self> {
        let Definition { source, name, inputs, outputs, context, threads, groups, entry, print } = definition;
        released(py, || {
            let mut options = kernsmith::Kernel::define(source).name(name).context(parse_context(&context)?);
            options = inputs.iter().fold(options, |options, input| options.input(input));
            options = outputs.iter().fold(options, |options, output| options.output(output));
            options = threads.into_iter().fold(options, |options, threads| options.threads(threads));
            options = groups.into_iter().fold(options, |options, groups| options.groups(groups));
            if let Some(print) = print {
                options = options.debug(move |line| Python::attach(|py| drop(print.call1(py, (line,)))));
            }
            options.entry(entry).device(device.0.clone()).build().map(Self)
        })
    }

    fn call<'py>(&self, py: Python<'py>, inputs: Vec<GivenInput>, call: GivenCall) -> PyResult<Vec<Returned<'py>>> {
        let outputs = with_inputs(py, inputs, |inputs| self.0.call(inputs, &call.options()?))?;
        outputs.iter().map(|output| returned(py, output)).collect()
    }

    fn call_into(
        &self,
        py: Python<'_>,
        inputs: Vec<GivenInput>,
        mut outputs: Vec<PyRefMut<DeviceTensor>>,
        call: GivenCall,
    ) -> PyResult<()> {
        let mut outputs = Vec::from_iter(outputs.iter_mut().map(|output| &mut output.0));
        with_inputs(py, inputs, |inputs| self.0.call_into(inputs, &mut outputs, &call.options()?))
    }

    fn time(&self, py: Python<'_>, inputs: Vec<GivenInput>, call: GivenCall) -> PyResult<f64> {
        with_inputs(py, inputs, |inputs| Ok(self.0.time(inputs, &call.options()?)?.as_secs_f64()))
    }

    fn output_types(&self, py: Python<'_>, inputs: Vec<Type>, call: GivenCall) -> PyResult<Vec<Type>> {
        let types = released(py, || self.0.output_types(&Vec::from_iter(&parse_types(inputs)?), &call.options()?))?;
        Ok(types.iter().map(|ty| (ty.dtype().name().to_owned(), ty.shape().to_vec())).collect())
    }

    fn shader(&self, py: Python<'_>, inputs: Vec<Type>, call: GivenCall) -> PyResult<Shader> {
        released(py, || self.0.shader(&Vec::from_iter(&parse_types(inputs)?), &call.options()?)).map(Shader)
    }

    fn zeros(&self, py: Python<'_>, dtype: &str, shape: Vec<usize>) -> PyResult<DeviceTensor> {
        let make = || kernsmith::DeviceTensor::zeros(self.0.device(), TensorType::new(dtype.parse()?, shape)?);
        released(py, make).map(DeviceTensor)
    }
}

impl GivenCall {
    fn options(self) -> kernsmith::Result<CallOptions> {
        let GivenCall(outputs, threads, groups) = self;
        let options = parse_types(outputs)?.into_iter().fold(CallOptions::new(), CallOptions::output);
        let options = threads.into_iter().fold(options, CallOptions::threads);
        Ok(groups.iter().fold(options, |options, counts| options.groups(counts)))
    }
}

fn parse_types(types: Vec<Type>) -> kernsmith::Result<Vec<TensorType>> {
    types.into_iter().map(|(dtype, shape)| TensorType::new(dtype.parse()?, shape)).collect()
}

/// Does `work` while other Python threads run.
fn with_inputs<T: Send>(
    py: Python<'_>,
    given: Vec<GivenInput>,
    work: impl FnOnce(Vec<KernelInput>) -> kernsmith::Result<T> + Send,
) -> PyResult<T> {
    let mut held = Vec::new();
    for input in given {
        held.push(match input {
            GivenInput::Device(tensor) => HeldInput::Device(tensor),
            GivenInput::Output(position) => HeldInput::Output(position),
            GivenInput::Host(array) => HeldInput::Host(array.into_tensor().map_err(|error| raise(py, &error))?),
        });
    }
    let inputs = Vec::from_iter(held.iter().map(|input| match input {
        HeldInput::Device(tensor) => KernelInput::Device(&tensor.0),
        HeldInput::Output(position) => KernelInput::Output(*position),
        HeldInput::Host(tensor) => KernelInput::Host(tensor),
    }));
    released(py, || work(inputs))
}

#[derive(FromPyObject)]
pub enum Checked<'py> {
    Kernel(PyRef<'py, Kernel>),
    Op(String, PyRef<'py, Device>),
}

/// `reference` takes a list of the inputs and one of the attributes, and gives a list of outputs.
#[pyfunction]
pub fn check(
    py: Python<'_>,
    checked: Checked,
    ops: Vec<PathBuf>,
    reference: Option<Py<PyAny>>,
    strict: bool,
    exhaustive: bool,
) -> PyResult<String> {
    let check = match checked {
        Checked::Kernel(kernel) => Check::kernel(&kernel.0),
        Checked::Op(name, device) => Check::op(name).device(device.0.clone()),
    };
    let check = ops.into_iter().fold(check, Check::ops);
    let check = if strict { check.strict() } else { check };
    let check = if exhaustive { check.exhaustive() } else { check };
    released(py, || match &reference {
        Some(reference) => check.against(|case| Python::attach(|py| expected(reference.bind(py), case))),
        None => check.run(),
    })
}

fn expected(reference: &Bound<PyAny>, case: &CheckCase) -> kernsmith::Result<Vec<Tensor>> {
    let py = reference.py();
    let call = || -> PyResult<Vec<Given>> {
        let inputs = case.inputs().map(|(_, tensor)| tensor.map(|tensor| returned(py, tensor)).transpose());
        let attrs = case.attrs().map(|(name, attr)| Ok((name, attribute(py, attr)?)));
        reference.call1((inputs.collect::<PyResult<Vec<_>>>()?, attrs.collect::<PyResult<Vec<_>>>()?))?.extract()
    };
    let outputs = call().map_err(|raised| {
        let kind = if raised.is_instance_of::<PyException>(py) { ErrorKind::Invalid } else { ErrorKind::Interrupted };
        Error::new(kind, "it raised an exception").caused_by(raised)
    })?;
    outputs.into_iter().map(Given::into_tensor).collect()
}

/// A tensor is a tuple, as nothing else is.
fn attribute<'py>(py: Python<'py>, attr: &Attr) -> PyResult<Bound<'py, PyAny>> {
    match attr {
        Attr::Int(value) => value.into_bound_py_any(py),
        Attr::Float(value) => value.into_bound_py_any(py),
        Attr::Text(value) => value.into_bound_py_any(py),
        Attr::Ints(values) => values.into_bound_py_any(py),
        Attr::Floats(values) => values.into_bound_py_any(py),
        Attr::Texts(values) => values.into_bound_py_any(py),
        Attr::Tensor(tensor) => returned(py, tensor)?.into_bound_py_any(py),
        _ => ().into_bound_py_any(py),
    }
}
