//! A function whose outputs are its next run's inputs, so that the next run can be queued before this one ends.

use super::{
    Call, OnDevice, call,
    executable::Executable,
    gpu::{Batch, HostBuffers},
    loans::Loans,
    prepared::{HostPorts, host_sizes},
};
use crate::{Result, Tensor, module::Function, process::DRIVER};

/// Runs take turns on two lanes, each with its own buffers on the host. A linked input is read from where the other
/// lane wrote its output, so the host only watches.
pub(crate) struct Relay {
    lanes: [Lane; 2],
    /// The lane of the oldest run that has not been waited for, and how many such runs there are.
    oldest: usize,
    pending: usize,
    function: Function,
    /// The positions of each linked input, and of its output.
    links: Vec<(usize, usize)>,
    is_resident: Vec<bool>,
    _executable: Executable,
}

struct Lane {
    batch: Batch,
    buffers: HostBuffers,
}

impl Call<'_> {
    /// `on_device` lends the same tensors as it did for this call, and may have more outputs. Those, and the runner, must
    /// outlive the relay, and the runner must run nothing while one of its runs is pending.
    pub(crate) fn relay(self, on_device: &OnDevice, links: &[(&str, &str)]) -> Result<Relay> {
        let (function, context) = (self.function, self.shared.context.clone());
        let link = |&(input, output): &(&str, &str)| -> Result<(usize, usize)> {
            let input = call::position(&function.inputs, "input", input)?;
            let output = call::position(&function.outputs, "output", output)?;
            let (from, to) = (&function.outputs[output], &function.inputs[input]);
            ensure!(from.ty == to.ty, Invalid, "output {:?} cannot be input {:?}", from.name, to.name);
            Ok((input, output))
        };
        let links = links.iter().map(link).collect::<Result<Vec<_>>>()?;
        let residents = on_device.arrange(function, &context)?;
        let is_resident = Vec::from_iter(residents.iter().map(Option::is_some));
        let executable =
            Executable::new(self.shared, function, self.recording.state(), Loans::new(function, &residents))?;

        let allocate = || HostBuffers::new(&context, host_sizes(function, &residents));
        let mut buffers = [allocate()?, allocate()?];
        let mut places = buffers
            .each_mut()
            .map(|buffers| HostPorts { function, buffers, is_resident: &is_resident }.places(&residents));
        for &(input, output) in &links {
            (places[0].inputs[input], places[1].inputs[input]) = (places[1].outputs[output], places[0].outputs[output]);
        }
        let record = |lane: usize| {
            Batch::record(&context, |encoder| {
                encoder.follow_earlier_work();
                executable.encode_all(encoder, self.shared, function, &places[lane], &function.commands)
            })
        };
        let [first, second] = buffers;
        let lanes = [Lane { batch: record(0)?, buffers: first }, Lane { batch: record(1)?, buffers: second }];
        Ok(Relay {
            lanes,
            oldest: 0,
            pending: 0,
            function: function.clone(),
            links,
            is_resident,
            _executable: executable,
        })
    }
}

impl Relay {
    /// How many runs have been submitted and not waited for.
    pub fn pending(&self) -> usize {
        self.pending
    }

    /// Sets the inputs on the host, which are known to fit, for the next run and those after it.
    pub fn set_inputs(&mut self, inputs: &[(&str, &Tensor)]) -> Result<()> {
        self.settle()?;
        for &(name, tensor) in inputs {
            let input = call::position(&self.function.inputs, "input", name)?;
            match self.links.iter().find(|link| link.0 == input) {
                Some(&(_, output)) => self.ports(1 - self.oldest).output_mut(output).copy_from_slice(tensor.bytes()),
                None => (0..2).for_each(|lane| self.ports(lane).input_mut(input).copy_from_slice(tensor.bytes())),
            }
        }
        self.lanes.iter().try_for_each(|lane| lane.buffers.flush())
    }

    pub fn submit(&mut self) -> Result<()> {
        ensure!(self.pending < 2, Internal, "both lanes are busy");
        self.lanes[(self.oldest + self.pending) % 2].batch.submit()?;
        self.pending += 1;
        Ok(())
    }

    /// Waits for the oldest run, and gives the bytes of one of its outputs.
    pub fn wait_for(&mut self, output: &str) -> Result<Vec<u8>> {
        let (lane, output) = (self.oldest, call::position(&self.function.outputs, "output", output)?);
        self.wait()?;
        let mut ports = self.ports(lane);
        ports.finish()?;
        Ok(ports.output(output).to_vec())
    }

    /// Waits for all runs, and lets their results go.
    pub fn settle(&mut self) -> Result<()> {
        (0..self.pending).try_for_each(|_| self.wait())
    }

    fn wait(&mut self) -> Result<()> {
        ensure!(self.pending > 0, Internal, "no run is pending");
        DRIVER.claim()?;
        let lane = self.oldest;
        (self.oldest, self.pending) = (1 - lane, self.pending - 1);
        self.lanes[lane].batch.wait()
    }

    fn ports(&mut self, lane: usize) -> HostPorts<'_> {
        HostPorts { function: &self.function, buffers: &mut self.lanes[lane].buffers, is_resident: &self.is_resident }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        _ = self.settle();
    }
}
