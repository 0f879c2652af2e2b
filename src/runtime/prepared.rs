//! One function, made ready to run: its executable, host buffers for its inputs and outputs, and its recorded commands.

use super::{
    DeviceTensor,
    executable::{Executable, PortBuffers, ProgramResources},
    gpu::{Batch, Encoder, HostBuffers},
};
use crate::{
    DType, Result,
    module::{Command, Function, Port},
};

/// For each of a function's inputs and then each of its outputs: the tensor that holds it, unless the host does.
pub(super) type Residents<'a> = [Option<&'a DeviceTensor>];

pub(super) struct Prepared {
    pub batch: Batch,
    /// The identities of the residents that `batch` was recorded with.
    residents: Vec<Option<u64>>,
    pub resources: Resources,
}

/// All that a function's commands refer to, beside what is shared.
pub(super) struct Resources {
    executable: Executable,
    places: PortBuffers,
    pub inputs: HostBuffers,
    pub outputs: HostBuffers,
}

impl Prepared {
    pub fn new(shared: &mut ProgramResources, function: &Function, residents: &Residents) -> Result<Self> {
        let (for_inputs, for_outputs) = residents.split_at(function.inputs.len());
        let host = |ports: &[Port], residents: &Residents| {
            let size = |(port, resident): (&Port, &Option<_>)| resident.map_or(port.ty.byte_len() as u64, |_| 0);
            HostBuffers::new(&shared.context, ports.iter().zip(residents).map(size))
        };
        let (inputs, outputs) = (host(&function.inputs, for_inputs)?, host(&function.outputs, for_outputs)?);
        let mut resources = Resources {
            executable: Executable::new(shared, function)?,
            places: PortBuffers::default(),
            inputs,
            outputs,
        };
        let batch = resources.record(shared, function, residents)?;
        log::info!("recorded the function {:?} in {} submits", function.name, batch.submit_count());
        Ok(Self { batch, residents: identities(residents), resources })
    }

    /// Whether the same inputs and outputs are on the host.
    pub fn suits(&self, residents: &Residents) -> bool {
        self.residents.iter().map(Option::is_some).eq(residents.iter().map(Option::is_some))
    }

    /// Records the commands again, if these residents, which it suits, are other tensors than the last.
    pub fn aim(&mut self, shared: &ProgramResources, function: &Function, residents: &Residents) -> Result<()> {
        let wanted = identities(residents);
        if wanted != self.residents {
            self.batch = self.resources.record(shared, function, residents)?;
            self.residents = wanted;
        }
        Ok(())
    }
}

fn identities(residents: &Residents) -> Vec<Option<u64>> {
    residents.iter().map(|resident| resident.map(DeviceTensor::identity)).collect()
}

impl Resources {
    fn record(&mut self, shared: &ProgramResources, function: &Function, residents: &Residents) -> Result<Batch> {
        let places = |host: &HostBuffers, residents: &Residents| {
            let buffers = residents.iter().enumerate();
            buffers.map(|(at, resident)| (resident.map_or(host.buffer(at), DeviceTensor::buffer).raw(), 0)).collect()
        };
        let (inputs, outputs) = residents.split_at(function.inputs.len());
        self.places = PortBuffers { inputs: places(&self.inputs, inputs), outputs: places(&self.outputs, outputs) };
        Batch::record(&shared.context, |encoder| {
            if residents.iter().any(Option::is_some) {
                encoder.follow_earlier_work();
            }
            self.executable.encode_all(encoder, shared, function, &self.places, &function.commands)
        })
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

    /// Runs a batch that was recorded over these resources, and reports any fault.
    pub fn run(&mut self, shared: &mut ProgramResources, function: &Function, batch: &mut Batch) -> Result<()> {
        for (index, _) in function.inputs.iter().enumerate().filter(|(_, port)| port.ty.dtype() == DType::Bool) {
            self.inputs.bytes_mut(index).iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        self.inputs.flush()?;
        let ended = self.executable.run(shared, function, batch);
        ended.and(self.outputs.invalidate())
    }
}
