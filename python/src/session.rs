//! Sessions, and tensors on their devices.

use std::{collections::HashMap, path::PathBuf, sync::OnceLock};

use kernsmith::{Dim, Model, ModelFiles, OnDevice, PortInfo, Tensor, TensorType, runtime::DeviceOptions};
use pyo3::{
    ffi,
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyBytes, PyDict},
};

use crate::{errors::check_signals, released, settings::Settings};

/// An element type, a shape and the elements.
#[derive(FromPyObject)]
pub struct Given(String, Vec<usize>, PyBackedBytes);

impl Given {
    pub fn into_tensor(self) -> kernsmith::Result<Tensor> {
        Tensor::from_owner(TensorType::new(self.0.parse()?, self.1)?, self.2)
    }
}

/// As [`Given`], in memory that NumPy may write.
pub type Returned<'py> = (&'static str, Vec<usize>, Bound<'py, PyAny>);

pub fn returned<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Returned<'py>> {
    let bytes = tensor.bytes();
    // SAFETY: the call copies a live slice, and gives a new reference or else sets MemoryError. `PyByteArray::new`
    // would panic on that.
    let elements = unsafe {
        let copy = ffi::PyByteArray_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as ffi::Py_ssize_t);
        Bound::from_owned_ptr_or_err(py, copy)?
    };
    Ok((tensor.dtype().name(), tensor.shape().to_vec(), elements))
}

#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), allow(unused_variables))]
fn device_options(py: Python<'_>, loader: Option<PathBuf>) -> PyResult<DeviceOptions> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::fork::let_children_exit(py)?;
    Ok(loader.into_iter().fold(kernsmith::Device::options(), DeviceOptions::loader))
}

#[pyclass(frozen, module = "kernsmith._native")]
pub struct Device(pub kernsmith::Device);

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, index_or_name: &str, loader: Option<PathBuf>) -> PyResult<Self> {
        let options = device_options(py, loader)?;
        released(py, || {
            options.select(index_or_name).interrupt(check_signals).progress(kernsmith::cli::show_pipelines).open()
        })
        .map(Self)
    }

    fn upload(&self, py: Python<'_>, array: Given) -> PyResult<DeviceTensor> {
        released(py, || kernsmith::DeviceTensor::new(&self.0, &array.into_tensor()?)).map(DeviceTensor)
    }
}

/// PyO3 counts its borrows, so a thread that uses one while another writes it gets an exception.
#[pyclass(module = "kernsmith._native")]
pub struct DeviceTensor(pub kernsmith::DeviceTensor);

#[pymethods]
impl DeviceTensor {
    #[pyo3(name = "type")]
    fn ty(&self) -> (&'static str, Vec<usize>) {
        (self.0.ty().dtype().name(), self.0.ty().shape().to_vec())
    }

    fn download<'py>(&self, py: Python<'py>) -> PyResult<Returned<'py>> {
        returned(py, &released(py, || self.0.to_host())?)
    }
}

/// The name of each device, and whether it is a GPU.
#[pyfunction]
pub fn devices(py: Python<'_>, loader: Option<PathBuf>) -> PyResult<Vec<(String, bool)>> {
    let options = device_options(py, loader)?;
    let describe = |(index, name)| Ok((name, !options.clone().select(index).open()?.is_software()));
    released(py, || options.names()?.into_iter().enumerate().map(describe).collect())
}

#[derive(FromPyObject)]
enum Source {
    /// A model or a module, and the files that it names.
    Files(PyBackedBytes, HashMap<String, PyBackedBytes>),
    /// The model of a session that is open.
    Session(Py<Session>),
    Path(PathBuf),
}

/// The outputs that a run has left on the device, by name.
type Made = Vec<(String, DeviceTensor)>;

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
                Source::Files(bytes, named) if named.is_empty() => options.open_bytes(bytes),
                Source::Files(bytes, named) => {
                    let add = |files: ModelFiles, (name, contents)| files.with(name, contents);
                    options.open_model(Model::from_files(named.into_iter().fold(ModelFiles::new(bytes), add))?)
                }
                Source::Session(other) => match other.get().0.model() {
                    Some(model) => options.open_model(model.clone()),
                    None => Err(kernsmith::Error::new(kernsmith::ErrorKind::Invalid, "a module has no model")),
                },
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

    /// Those that are not inputs already.
    fn overridable_initializers(&self) -> Vec<Port> {
        let all = self.0.model().map(Model::overridable_initializers).unwrap_or_default();
        all.iter().filter(|port| self.0.inputs().iter().all(|input| input.name != port.name)).map(describe).collect()
    }

    /// The fields of ModelMetadata that the model gives.
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let fields = PyDict::new(py);
        let Some(metadata) = self.0.model().map(Model::metadata) else { return Ok(fields) };
        fields.set_item("producer_name", &metadata.producer_name)?;
        fields.set_item("graph_name", &metadata.graph_name)?;
        fields.set_item("domain", &metadata.domain)?;
        fields.set_item("description", &metadata.description)?;
        fields.set_item("graph_description", &metadata.graph_description)?;
        fields.set_item("custom_metadata_map", &metadata.properties)?;
        if let Some(version) = metadata.version {
            fields.set_item("version", version)?;
        }
        Ok(fields)
    }

    /// A model's file as it was read, and those that it names.
    fn files<'py>(&self, py: Python<'py>) -> PyResult<Option<(Bound<'py, PyBytes>, Bound<'py, PyDict>)>> {
        let Some(files) = self.0.model().map(Model::files) else { return Ok(None) };
        // `PyBytes::new` would panic where there is no room.
        let copy = |contents: &[u8]| {
            PyBytes::new_with(py, contents.len(), |room| {
                room.copy_from_slice(contents);
                Ok(())
            })
        };
        let named = PyDict::new(py);
        files.named().try_for_each(|(name, contents)| named.set_item(name, copy(contents)?))?;
        Ok(Some((copy(files.model())?, named)))
    }

    fn set_seed(&self, py: Python<'_>, seed: u64) -> PyResult<()> {
        released(py, || self.0.set_seed(seed))
    }

    /// Each of `written` is an output's name, the name of any input that it replaces, and its tensor. It gives the
    /// outputs that come to the host, and a new tensor on the device for each of `kept`.
    fn run<'py>(
        &self,
        py: Python<'py>,
        on_host: Vec<(String, Given)>,
        read: Vec<(String, PyRef<'py, DeviceTensor>)>,
        mut written: Vec<(String, Option<String>, PyRefMut<'py, DeviceTensor>)>,
        kept: Vec<String>,
    ) -> PyResult<(Bound<'py, PyDict>, Made)> {
        let mut places = Vec::from_iter(kept.iter().map(|_| OnceLock::new()));
        let mut on_device = read.iter().fold(OnDevice::new(), |all, (name, tensor)| all.input(name, &tensor.0));
        for (output, input, tensor) in &mut written {
            on_device = match input {
                Some(input) => on_device.state(input, output, &mut tensor.0),
                None => on_device.output(output, &mut tensor.0),
            };
        }
        for (name, place) in kept.iter().zip(&mut places) {
            on_device = on_device.new_output(name, place);
        }
        let tensors = on_host.into_iter().map(|(name, given)| Ok((name, given.into_tensor()?)));
        let outputs = released(py, || self.0.run_with(tensors.collect::<kernsmith::Result<Vec<_>>>()?, on_device))?;
        let named = PyDict::new(py);
        outputs.iter().try_for_each(|(name, tensor)| named.set_item(name, returned(py, tensor)?))?;
        let made =
            kept.into_iter().zip(places).filter_map(|(name, place)| Some((name, DeviceTensor(place.into_inner()?))));
        Ok((named, made.collect()))
    }
}
