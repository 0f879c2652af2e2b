//! The short way to run a model or a module, whatever the shapes and from any thread.

#[cfg(feature = "compiler")]
mod lowering;
#[cfg(feature = "compiler")]
mod opening;
mod options;
mod ports;
#[cfg(feature = "compiler")]
mod stage;
#[cfg(feature = "compiler")]
mod staged;
#[cfg(feature = "compiler")]
mod variants;

use std::{fmt, path::Path, sync::Mutex};

pub use options::SessionOptions;

use crate::{
    Device, PortInfo, Result, Runner, process,
    runtime::{NamedTensor, OnDevice, Outputs, lock},
};

/// A model or a module that is ready to run on named tensors.
///
/// A model is lowered again for each new shape of its inputs. Its shapes share pipelines and one copy of the weights,
/// and only the most recent are kept. A model whose shapes or control flow depend on its data runs in stages.
/// A session can be shared between threads, and stays usable after bad input.
///
/// ```
/// # #[cfg(feature = "compiler")] {
/// use kernsmith::{Session, Tensor};
///
/// let session = Session::open("examples/classifier.json")?;
/// let image = Tensor::new([2, 3, 16, 16], &[0.5f32; 1536])?;
/// let outputs = session.run([("image", image)])?;
/// assert_eq!(outputs["probabilities"].shape(), [2, 10]);
/// # }
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub struct Session {
    device: Device,
    inputs: Vec<PortInfo>,
    outputs: Vec<PortInfo>,
    source: SessionSource,
    #[cfg(feature = "compiler")]
    model: Option<Box<crate::Model>>,
}

enum SessionSource {
    Module(Box<Mutex<Runner>>),
    #[cfg(feature = "compiler")]
    Model(Box<staged::StagedModel>),
}

impl Session {
    /// Opens an ONNX model, a JSON graph or a `.ksm` module, on the best device. A model needs the `compiler` feature.
    ///
    /// Once this returns, the session depends on no file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// As [`open`](Self::open), for the bytes of a file that names no other.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Self::options().open_bytes(bytes)
    }

    /// Starts a choice of device, precision and ops.
    pub fn options() -> SessionOptions {
        SessionOptions::default()
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The inputs that a run takes.
    pub fn inputs(&self) -> &[PortInfo] {
        &self.inputs
    }

    /// The model as its file has it, with its metadata, unless a module was opened.
    #[cfg(feature = "compiler")]
    pub fn model(&self) -> Option<&crate::Model> {
        self.model.as_deref()
    }

    /// The outputs that a run gives. What a model does not state of them is inferred, as far as its nodes tell.
    pub fn outputs(&self) -> &[PortInfo] {
        &self.outputs
    }

    /// Starts the random numbers of later runs from `seed`. Until then, they differ from one session to the next.
    pub fn set_seed(&self, seed: u64) -> Result<()> {
        process::DRIVER.claim()?;
        match &self.source {
            SessionSource::Module(runner) => lock(runner).set_seed(seed)?,
            #[cfg(feature = "compiler")]
            SessionSource::Model(model) => model.set_seed(seed),
        }
        Ok(())
    }

    /// Runs on these inputs, and returns every output.
    pub fn run(&self, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<Outputs> {
        self.run_with(inputs, OnDevice::new())
    }

    /// Runs with some inputs and outputs in device memory, and returns the other outputs.
    ///
    /// Inputs that are refused leave the device's tensors as they were. After an error of kind
    /// [`Data`](crate::ErrorKind::Data), those that stand for outputs hold unspecified values.
    ///
    /// ```
    /// # #[cfg(feature = "compiler")] {
    /// use kernsmith::{DeviceTensor, OnDevice, Session, Tensor};
    ///
    /// let session = Session::from_bytes(r#"{
    ///     "inputs": {"x": "f32[2]", "sum": "f32[2]"},
    ///     "nodes": [{"op": "Add", "inputs": ["sum", "x"], "outputs": ["next"]}],
    ///     "outputs": ["next"]
    /// }"#)?;
    /// let mut sum = DeviceTensor::zeros(session.device(), "f32[2]".parse()?)?;
    /// for x in [[1.0f32, 2.0], [10.0, 20.0]] {
    ///     session.run_with([("x", Tensor::new([2], &x)?)], OnDevice::new().state("sum", "next", &mut sum))?;
    /// }
    /// assert_eq!(sum.to_host()?.to_vec::<f32>()?, [11.0, 22.0]);
    /// # }
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn run_with(
        &self,
        inputs: impl IntoIterator<Item = impl NamedTensor>,
        on_device: OnDevice<'_>,
    ) -> Result<Outputs> {
        // Before any lock, which another thread may have held at the fork.
        process::DRIVER.claim()?;
        let inputs: Vec<_> = inputs.into_iter().collect();
        let inputs: Vec<_> = inputs.iter().map(NamedTensor::parts).collect();
        match &self.source {
            SessionSource::Module(runner) => lock(runner).run_with(None, &inputs, &on_device),
            #[cfg(feature = "compiler")]
            SessionSource::Model(model) => {
                crate::runtime::check_inputs(&self.inputs, &on_device.types_with(&inputs)?, None)?;
                model.run(&inputs, &on_device)
            }
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, inputs, outputs, .. } = self;
        f.debug_struct("Session").field("device", device).field("inputs", inputs).field("outputs", outputs).finish()
    }
}
