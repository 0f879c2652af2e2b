//! Language models.

use std::path::PathBuf;

use kernsmith::Sampling;
use pyo3::{prelude::*, types::PyByteArray};

use crate::{released, session::Device, settings::Settings};

/// PyO3 counts its borrows, so a thread that uses one while another does gets an exception.
#[pyclass(module = "kernsmith._native")]
pub struct Decoder(kernsmith::Decoder);

/// The temperature, k, p, the seed and the stop tokens.
type GivenSampling = (f32, usize, f32, u64, Vec<u32>);

#[pymethods]
impl Decoder {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        context: Option<usize>,
        device: &Device,
        settings: Settings,
    ) -> PyResult<Self> {
        released(py, || settings.options()?.device(device.0.clone()).open_decoder(path, context)).map(Self)
    }

    fn context(&self) -> usize {
        self.0.context()
    }

    fn vocabulary(&self) -> usize {
        self.0.vocabulary()
    }

    fn tokens(&self) -> Vec<u32> {
        self.0.tokens().to_vec()
    }

    fn feed<'py>(&mut self, py: Python<'py>, tokens: Vec<u32>) -> PyResult<Bound<'py, PyByteArray>> {
        let logits = released(py, || self.0.feed(&tokens))?;
        // SAFETY: every byte of a float is initialised, and bytes need no alignment.
        let (_, bytes, _) = unsafe { logits.align_to::<u8>() };
        Ok(PyByteArray::new(py, bytes))
    }

    /// The first of `left` more tokens. The step for the second is on the device when this returns.
    fn next_token(&mut self, py: Python<'_>, left: usize, sampling: GivenSampling) -> PyResult<Option<u32>> {
        let (temperature, top_k, top_p, seed, stop) = sampling;
        let sampling = Sampling::new().temperature(temperature).top_k(top_k).top_p(top_p).seed(seed).stop(stop);
        released(py, || self.0.generate(left, &sampling).next().transpose())
    }

    fn rewind(&mut self, py: Python<'_>, position: usize) -> PyResult<()> {
        released(py, || self.0.rewind(position))
    }
}
