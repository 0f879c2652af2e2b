//! Sessions, and tensors on their devices.

use std::path::PathBuf;

use kernsmith::{Dim, OnDevice, Options, PortInfo, Precision, Tensor, TensorType, Tuning};
use pyo3::{ffi, prelude::*, pybacked::PyBackedBytes, types::PyDict};

use crate::{errors::check_signals, released};

/// An element type, a shape and the elements.
#[derive(FromPyObject)]
struct Given(String, Vec<usize>, PyBackedBytes);

impl Given {
    fn into_tensor(self) -> kernsmith::Result<Tensor> {
        Tensor::from_owner(TensorType::new(self.0.parse()?, self.1)?, self.2)
    }
}

/// As [`Given`], in memory that NumPy may write.
type Returned<'py> = (&'static str, Vec<usize>, Bound<'py, PyAny>);

fn returned<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Returned<'py>> {
    let bytes = tensor.bytes();
    // SAFETY: the call copies a live slice, and gives a new reference or else sets MemoryError. `PyByteArray::new`
    // would panic on that.
    let elements = unsafe {
        let copy = ffi::PyByteArray_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as ffi::Py_ssize_t);
        Bound::from_owned_ptr_or_err(py, copy)?
    };
    Ok((tensor.dtype().name(), tensor.shape().to_vec(), elements))
}

#[pyclass(frozen, module = "kernsmith._native")]
pub struct Device(kernsmith::Device);

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, index_or_name: &str, loader: Option<PathBuf>) -> PyResult<Self> {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        crate::fork::let_children_exit(py)?;
        let options = loader.into_iter().fold(kernsmith::Device::options(), |options, path| options.loader(path));
        released(py, || options.select(index_or_name).interrupt(check_signals).open()).map(Self)
    }

    fn upload(&self, py: Python<'_>, array: Given) -> PyResult<DeviceTensor> {
        released(py, || kernsmith::DeviceTensor::new(&self.0, &array.into_tensor()?)).map(DeviceTensor)
    }
}

/// PyO3 counts its borrows, so a thread that uses one while another writes it gets an exception.
#[pyclass(module = "kernsmith._native")]
pub struct DeviceTensor(kernsmith::DeviceTensor);

#[pymethods]
impl DeviceTensor {
    fn download<'py>(&self, py: Python<'py>) -> PyResult<Returned<'py>> {
        returned(py, &released(py, || self.0.to_host())?)
    }
}

#[derive(FromPyObject)]
enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    half: bool,
    keep_f32: Vec<String>,
    ops: Vec<PathBuf>,
    tuning: Option<PathBuf>,
    cached_shapes: usize,
    memory_budget: Option<u64>,
}

impl Settings {
    fn options(self) -> kernsmith::Result<kernsmith::SessionOptions> {
        let options = kernsmith::Session::options().cached_shapes(self.cached_shapes);
        let options = options.memory_budget(self.memory_budget.unwrap_or(u64::MAX));
        let options = self.ops.into_iter().fold(options, |options, folder| options.ops(folder));
        if !self.half && self.keep_f32.is_empty() && self.tuning.is_none() {
            return Ok(options);
        }
        let compile = Options::new().precision(if self.half { Precision::F16 } else { Precision::Original });
        let compile = self.keep_f32.into_iter().fold(compile, Options::keep_f32);
        Ok(options.compile(self.tuning.map(Tuning::open).transpose()?.into_iter().fold(compile, Options::tuning)))
    }
}

#[derive(IntoPyObject)]
enum Axis {
    Size(usize),
    Name(String),
}

/// A name, an element type and a shape.
type Port = (String, Option<&'static str>, Option<Vec<Option<Axis>>>);

fn describe(port: &PortInfo) -> Port {
    let axis = |dim: &Dim| match dim {
        Dim::Fixed(size) => Some(Axis::Size(*size)),
        Dim::Named(name) => Some(Axis::Name(name.clone())),
        _ => None,
    };
    let shape = port.shape.as_ref().map(|shape| shape.iter().map(axis).collect());
    (port.name.clone(), port.dtype.map(|dtype| dtype.name()), shape)
}

#[pyclass(frozen, module = "kernsmith._native")]
pub struct Session(kernsmith::Session);

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, source: Source, device: &Device, settings: Settings) -> PyResult<Self> {
        let open = || {
            let options = settings.options()?.device(device.0.clone());
            match source {
                Source::Bytes(bytes) => options.open_bytes(bytes),
                Source::Path(path) => options.open(path),
            }
        };
        released(py, open).map(Self)
    }

    fn inputs(&self) -> Vec<Port> {
        self.0.inputs().iter().map(describe).collect()
    }

    fn outputs(&self) -> Vec<Port> {
        self.0.outputs().iter().map(describe).collect()
    }

    fn set_seed(&self, py: Python<'_>, seed: u64) -> PyResult<()> {
        released(py, || self.0.set_seed(seed))
    }

    /// Each of `written` is an output's name, the name of any input that it replaces, and its tensor.
    fn run<'py>(
        &self,
        py: Python<'py>,
        on_host: Vec<(String, Given)>,
        read: Vec<(String, PyRef<'py, DeviceTensor>)>,
        mut written: Vec<(String, Option<String>, PyRefMut<'py, DeviceTensor>)>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut on_device = read.iter().fold(OnDevice::new(), |all, (name, tensor)| all.input(name, &tensor.0));
        for (output, input, tensor) in &mut written {
            on_device = match input {
                Some(input) => on_device.state(input, output, &mut tensor.0),
                None => on_device.output(output, &mut tensor.0),
            };
        }
        let tensors = on_host.into_iter().map(|(name, given)| Ok((name, given.into_tensor()?)));
        let outputs = released(py, || self.0.run_with(tensors.collect::<kernsmith::Result<Vec<_>>>()?, on_device))?;
        let named = PyDict::new(py);
        outputs.iter().try_for_each(|(name, tensor)| named.set_item(name, returned(py, tensor)?))?;
        Ok(named)
    }
}
