//! One function at fixed sizes, made ready to run from the host: its recorded commands, and buffers for its ports.

use std::sync::Arc;

use ash::vk;

use super::{
    DeviceTensor,
    executable::{Executable, PortBuffers, report_faults},
    functions::InstanceKey,
    gpu::{Batch, Encoder, HostBuffers},
    loans::Loans,
    resources::{ProgramResources, SharedBuffers},
};
use crate::{
    DType, Result,
    module::{Command, Function},
};

/// For each of a function's inputs and then each of its outputs: the tensor that holds it, unless the host does.
pub(super) type Residents<'a> = [Option<&'a DeviceTensor>];

pub(super) struct Prepared {
    /// Made again once the scratch or the staging buffers under it are replaced.
    pub recording: Option<Recording>,
    /// It has been asked for just once, and may never be again.
    pub is_passing: bool,
    pub key: InstanceKey,
    pub function: Arc<Function>,
    pub state: SharedBuffers,
    /// Of each input and output, whether it lies on the device.
    pub is_resident: Vec<bool>,
    /// The scratch that it needs beside what the caller lends.
    pub scratch: Vec<u64>,
    /// Of [`host_sizes`], unless it uses the runner's staging buffers.
    pub own_buffers: Option<HostBuffers>,
}

impl Prepared {
    /// Its scratch, and its inputs and outputs on the host.
    pub fn bytes(&self) -> u64 {
        let ports = self.function.inputs.iter().chain(&self.function.outputs).zip(&self.is_resident);
        let on_host = ports.filter(|(_, is_resident)| !**is_resident).map(|(port, _)| port.ty.byte_len() as u64);
        self.scratch.iter().copied().chain(on_host).fold(self.function.status_len(), u64::saturating_add)
    }

    pub fn own_bytes(&self) -> u64 {
        self.own_buffers.iter().flat_map(HostBuffers::sizes).sum()
    }
}

/// The host's buffers for a function: its status words, and then each input and each output.
pub(super) fn host_sizes(function: &Function, residents: &Residents) -> Vec<u64> {
    let ports = function.inputs.iter().chain(&function.outputs).zip(residents);
    let ports = ports.map(|(port, resident)| resident.map_or(port.ty.byte_len() as u64, |_| 0));
    [function.status_len()].into_iter().chain(ports).collect()
}

/// The buffers of [`host_sizes`] as one function sees them. They may be larger than it needs.
pub(super) struct HostPorts<'a> {
    pub function: &'a Function,
    pub buffers: &'a mut HostBuffers,
    pub is_resident: &'a [bool],
}

impl HostPorts<'_> {
    const STATUS: usize = 0;
    const FIRST_PORT: usize = 1;

    pub fn input_mut(&mut self, index: usize) -> &mut [u8] {
        &mut self.buffers.bytes_mut(Self::FIRST_PORT + index)[..self.function.inputs[index].ty.byte_len()]
    }

    pub fn output(&self, index: usize) -> &[u8] {
        let buffer = Self::FIRST_PORT + self.function.inputs.len() + index;
        &self.buffers.bytes(buffer)[..self.function.outputs[index].ty.byte_len()]
    }

    pub fn output_mut(&mut self, index: usize) -> &mut [u8] {
        let buffer = Self::FIRST_PORT + self.function.inputs.len() + index;
        &mut self.buffers.bytes_mut(buffer)[..self.function.outputs[index].ty.byte_len()]
    }

    pub fn places(&self, residents: &Residents) -> PortBuffers {
        let place = |(index, resident): (usize, &Option<&DeviceTensor>)| {
            (resident.map_or(self.buffers.buffer(Self::FIRST_PORT + index), DeviceTensor::buffer).raw(), 0)
        };
        let mut inputs = Vec::from_iter(residents.iter().enumerate().map(place));
        let outputs = inputs.split_off(self.function.inputs.len());
        PortBuffers { inputs, outputs, status: (self.buffers.buffer(Self::STATUS).raw(), 0) }
    }

    /// Runs a batch that was recorded over these buffers, and reports any fault.
    pub fn run(&mut self, shared: &ProgramResources, batch: &mut Batch) -> Result<()> {
        for (index, port) in self.function.inputs.iter().enumerate() {
            if port.ty.dtype() == DType::Bool && !self.is_resident[index] {
                self.input_mut(index).iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
        }
        self.buffers.flush()?;
        if let Some(word) = shared.poison {
            let mut poison = Batch::record(&shared.context, |encoder| {
                shared.scratch.iter().for_each(|buffer| encoder.fill(buffer, 0, vk::WHOLE_SIZE, word));
                Ok(())
            })?;
            poison.run()?;
        }
        batch.run()?;
        self.finish()
    }

    /// Takes in what a run that has ended wrote, and reports any fault.
    pub fn finish(&mut self) -> Result<()> {
        self.buffers.invalidate()?;
        report_faults(self.function, self.buffers.bytes(Self::STATUS))
    }
}

pub(super) struct Recording {
    pub batch: Batch,
    executable: Executable,
    places: PortBuffers,
    /// The identities of the residents that `batch` was recorded with.
    residents: Vec<Option<u64>>,
}

impl Recording {
    /// Reuses the memory of `spent`, a batch that will not run again.
    pub fn new(
        executable: Executable,
        shared: &ProgramResources,
        ports: &HostPorts,
        residents: &Residents,
        spent: Option<Batch>,
    ) -> Result<Self> {
        let (function, places) = (ports.function, ports.places(residents));
        let fill = |encoder: &mut Encoder| {
            if residents.iter().any(Option::is_some) {
                encoder.follow_earlier_work();
            }
            executable.encode_all(encoder, shared, function, &places, &function.commands)
        };
        let batch = match spent {
            Some(spent) => spent.record_again(fill)?,
            None => Batch::record(&shared.context, fill)?,
        };
        Ok(Self { batch, executable, places, residents: identities(residents) })
    }

    /// Records the commands again, if these residents are other tensors than the last.
    pub fn aimed_at(self, shared: &ProgramResources, ports: &HostPorts, residents: &Residents) -> Result<Self> {
        if identities(residents) == self.residents {
            return Ok(self);
        }
        let executable = self.executable.with_loans(shared, ports.function, Loans::new(ports.function, residents))?;
        Self::new(executable, shared, ports, residents, Some(self.batch))
    }

    #[cfg(all(test, feature = "compiler"))]
    pub fn sets(&self) -> Arc<super::gpu::DescriptorSets> {
        self.executable.sets.clone()
    }

    /// Leaves its descriptor pool to the next executable, and gives its batch for the next recording.
    pub fn dismantle(self, shared: &mut ProgramResources) -> Batch {
        shared.sets.recycle(self.executable.sets);
        self.batch
    }

    pub fn state(&self) -> SharedBuffers {
        self.executable.memory.state.clone()
    }

    pub fn encode(
        &self,
        encoder: &mut Encoder,
        shared: &ProgramResources,
        function: &Function,
        command: &Command,
    ) -> Result<()> {
        self.executable.encode(encoder, shared, function, &self.places, command)
    }
}

fn identities(residents: &Residents) -> Vec<Option<u64>> {
    residents.iter().map(|resident| resident.map(DeviceTensor::identity)).collect()
}
