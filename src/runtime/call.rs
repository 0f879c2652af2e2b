//! Running one function in place, through its mapped inputs and outputs.

use std::{collections::HashMap, fmt};

use super::{
    NamedTensor, OnDevice, Outputs, inputs,
    prepared::{HostPorts, Recording},
    resident::download,
    resources::ProgramResources,
};
use crate::{
    Result, Signature, Tensor, memory,
    module::{Function, Port},
    spelling::quoted,
};

/// A function that is ready to run, borrowed from its [`Runner`](super::Runner).
///
/// [`input_mut`](Self::input_mut), [`submit`](Self::submit) and [`output`](Self::output) neither allocate nor copy on
/// the host. The inputs of a [prepared](super::Runner::prepare) function start as zeros, and keep their bytes from
/// one run to the next.
pub struct Call<'a> {
    pub(super) function: &'a Function,
    pub(super) shared: &'a mut ProgramResources,
    pub(super) ports: HostPorts<'a>,
    pub(super) recording: &'a mut Recording,
}

impl<'a> Call<'a> {
    /// The function's name, inputs and outputs.
    pub fn signature(&self) -> Signature<'a> {
        Signature(self.function)
    }

    /// The bytes of an input, row-major, in memory that the device reads.
    pub fn input_mut(&mut self, name: &str) -> Result<&mut [u8]> {
        Ok(self.ports.input_mut(position(&self.function.inputs, "input", name)?))
    }

    /// Checks every input against the function, and copies them in.
    pub fn set_inputs(&mut self, inputs: impl IntoIterator<Item = impl NamedTensor>) -> Result<()> {
        let inputs: Vec<_> = inputs.into_iter().collect();
        let inputs: Vec<_> = inputs.iter().map(NamedTensor::parts).collect();
        inputs::check(self.function, &OnDevice::new().types_with(&inputs)?)?;
        self.copy_in(&inputs);
        Ok(())
    }

    /// Runs the function, and waits for it to end.
    pub fn submit(&mut self) -> Result<()> {
        self.ports.run(self.shared, &mut self.recording.batch)
    }

    /// The bytes of an output, as the last run left them.
    pub fn output(&self, name: &str) -> Result<&[u8]> {
        Ok(self.ports.output(position(&self.function.outputs, "output", name)?))
    }

    /// Copies out every output of the last run.
    pub fn outputs(&self) -> Result<Outputs> {
        let (mut outputs, is_resident) = (Outputs::new(), &self.ports.is_resident[self.function.inputs.len()..]);
        for (index, port) in self.function.outputs.iter().enumerate().filter(|&(index, _)| !is_resident[index]) {
            let bytes = memory::copy(self.ports.output(index))?;
            outputs.insert(port.name.clone(), Tensor::from_bytes(port.ty.clone(), bytes)?);
        }
        Ok(outputs)
    }

    /// The whole of one of the function's scratch buffers, as the runner's last run left it.
    #[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "it serves `op check`"))]
    pub(crate) fn read_scratch(&self, index: usize) -> Result<Vec<u8>> {
        let &len = self.function.scratch.get(index).ok_or_else(|| error!(Invalid, "there is no scratch {index}"))?;
        download(&self.shared.context, &self.shared.scratch[index], len)
    }

    /// Takes inputs that are known to fit.
    pub(super) fn copy_in(&mut self, inputs: &[(&str, &Tensor)]) {
        let given: HashMap<&str, &Tensor> = inputs.iter().copied().collect();
        for (index, port) in self.function.inputs.iter().enumerate() {
            if let Some(tensor) = given.get(port.name.as_str()) {
                self.ports.input_mut(index).copy_from_slice(tensor.bytes());
            }
        }
    }

    pub(super) fn finish(mut self) -> Result<Outputs> {
        self.submit()?;
        self.outputs()
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.signature()).finish()
    }
}

pub(super) fn position(ports: &[Port], kind: &str, name: &str) -> Result<usize> {
    ports.iter().position(|port| port.name == name).ok_or_else(|| {
        let names = quoted(ports.iter().map(|port| port.name.as_str()));
        error!(Invalid, "there is no {kind} {name:?}; the {kind}s are {names}")
    })
}
