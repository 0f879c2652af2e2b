//! Running a module on a program's own Vulkan device, in its own command buffers.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    ffi::CStr,
    fmt,
    sync::Arc,
};

use ash::vk;

use super::{
    call,
    device::{Physical, first_that_fits, to_enable},
    executable::{Executable, PortBuffers, report_faults},
    functions::{Functions, InstanceKey},
    gpu::{DeviceContext, Encoder},
    resources::ProgramResources,
    status::{StatusPages, StatusPlace},
};
use crate::{
    FreeSignature, Module, Result, Signature, Target,
    module::{Function, Generator, Port, Program},
    plan, process,
    target::Feature,
};

/// What some modules need of a logical device that the caller is about to create. See `examples/embed`.
pub struct Embedding {
    physical: Physical,
    target: Target,
    features: BTreeSet<Feature>,
}

impl Embedding {
    /// Describes `physical_device`. `api_version` is the one that `instance` was created with: 1.1 or later.
    ///
    /// # Safety
    /// The device is one of the instance's, and the instance outlives this and every module that it loads.
    pub unsafe fn new(
        entry: &ash::Entry,
        instance: &ash::Instance,
        api_version: u32,
        physical_device: vk::PhysicalDevice,
    ) -> Result<Self> {
        process::DRIVER.claim()?;
        let physical = Physical::borrowed(entry, instance, api_version, physical_device)?;
        Ok(Self { target: physical.probe()?, physical, features: BTreeSet::new() })
    }

    /// All that the device offers, for a program that compiles its modules as it runs.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Adds the needs of the module's first program that the device can run.
    pub fn require(&mut self, module: &Module) -> Result<()> {
        self.features.extend(self.program(module)?.1);
        Ok(())
    }

    /// The device extensions to enable.
    pub fn extensions(&self) -> Vec<&'static CStr> {
        self.physical.with_switches(&self.features, false, |extensions, _| extensions)
    }

    /// The features to enable, for a program that sets Vulkan's switches itself.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        self.features.iter().copied()
    }

    /// Lends `create` a chain with just those features on, to add to and to push onto a `vk::DeviceCreateInfo`.
    pub fn with_features<T>(&self, create: impl FnOnce(vk::PhysicalDeviceFeatures2<'_>) -> T) -> T {
        self.physical.with_switches(&self.features, false, |_, features| create(features))
    }

    /// Uploads the weights of a module that was [required](Self::require), through `queue`.
    ///
    /// # Safety
    /// - `device` was made from the physical device, with these extensions and features, and outlives the result.
    /// - `queue` is one of its queues, of `queue_family`. No other thread uses it during this call, nor during the
    ///   first [`Embedded::record`] of a name.
    pub unsafe fn load(
        &self,
        module: &Module,
        device: &ash::Device,
        queue_family: u32,
        queue: vk::Queue,
    ) -> Result<Embedded> {
        plan::verify(module)?;
        let (program, features) = self.program(module)?;
        let missing: Vec<_> = features.difference(&self.features).map(|feature| feature.name()).collect();
        ensure!(
            missing.is_empty(),
            Invalid,
            "the module needs {}; `require` it before creating the device",
            missing.join(", ")
        );
        let physical = Arc::new(self.physical.with_queue_family(queue_family)?);
        let context = Arc::new(DeviceContext::borrowed(physical, device.clone(), queue));
        let (mut shared, mut functions) =
            (ProgramResources::new(context, self.target.limits.clone()), Functions::default());
        functions.add(shared.add(module, program)?)?;
        shared.replace_scratch(functions.fixed_scratch())?;
        let (instances, status) = Default::default();
        Ok(Embedded { instances, status, functions, shared, program_name: program.needs.name.clone() })
    }

    fn program<'a>(&self, module: &'a Module) -> Result<(&'a Program, BTreeSet<Feature>)> {
        let program = first_that_fits(module, &self.target)?;
        Ok((program, to_enable(&program.needs.features, &self.target)))
    }
}

impl fmt::Debug for Embedding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedding").field("device", &self.physical.name()).field("features", &self.features).finish()
    }
}

/// A module on the caller's device. It owns its weights, scratch memory and pipelines, and nothing of the caller's.
pub struct Embedded {
    /// None goes unless the caller says so, since only it knows which command buffers are still to run.
    instances: HashMap<InstanceKey, EmbeddedInstance>,
    status: StatusPages,
    functions: Functions,
    shared: ProgramResources,
    program_name: String,
}

struct EmbeddedInstance {
    function: Arc<Function>,
    /// Made when it is first recorded.
    ready: Option<(Executable, StatusPlace)>,
}

impl Embedded {
    /// The stage in which inputs are read and outputs written: the second half of the barrier that the caller owes
    /// before a function, and the first half of the one after it.
    pub const STAGE: vk::PipelineStageFlags = vk::PipelineStageFlags::TRANSFER;
    /// How inputs are read.
    pub const INPUT_ACCESS: vk::AccessFlags = vk::AccessFlags::TRANSFER_READ;
    /// How outputs are written.
    pub const OUTPUT_ACCESS: vk::AccessFlags = vk::AccessFlags::TRANSFER_WRITE;
    /// The usage that an input's buffer must have.
    pub const INPUT_USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::TRANSFER_SRC;
    /// The usage that an output's buffer must have.
    pub const OUTPUT_USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::TRANSFER_DST;

    /// The functions whose sizes are fixed.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.functions.signatures()
    }

    /// The functions whose sizes are free.
    pub fn free_functions(&self) -> impl ExactSizeIterator<Item = FreeSignature<'_>> {
        self.functions.free_signatures()
    }

    /// The inputs and outputs of what [`record`](Self::record) takes this name for, such as `seq=16`.
    pub fn signature(&mut self, function: &str) -> Result<Signature<'_>> {
        let key = self.instantiate(function)?;
        Ok(Signature(&self.instances[&key].function))
    }

    /// Records one run of `function`, over a range of the caller's buffers for each input and output. An output may
    /// overlap an input in the same buffer.
    ///
    /// A free function is named with its sizes, as in `batch=2,seq=16`. Each new shape is planned here, and may take
    /// new scratch memory. What was recorded before keeps the old, and stays valid.
    ///
    /// A function's first use builds its pipelines, and submits and waits for any work on its constants. Recording
    /// changes the bound compute pipeline, descriptor set 0 and the push constants.
    ///
    /// # Safety
    /// - `commands` is recording, outside a render pass. All runs of this module go to one queue of the family that it
    ///   was loaded with, since they share scratch memory, and end before it is dropped.
    /// - Each range lies in a live buffer with [`INPUT_USAGE`](Self::INPUT_USAGE) or
    ///   [`OUTPUT_USAGE`](Self::OUTPUT_USAGE), and no two outputs overlap. Each boolean is the byte 0 or 1.
    /// - The caller's barriers order its own use of those ranges against [`STAGE`](Self::STAGE).
    pub unsafe fn record(
        &mut self,
        commands: vk::CommandBuffer,
        function: &str,
        inputs: &[(&str, vk::DescriptorBufferInfo)],
        outputs: &[(&str, vk::DescriptorBufferInfo)],
    ) -> Result<()> {
        let key = self.instantiate(function)?;
        let Self { instances, status, functions, shared, .. } = self;
        let EmbeddedInstance { function, ready } = instances.get_mut(&key).expect("it was just instantiated");
        let inputs = arrange(&function.inputs, "input", inputs)?;
        let outputs = arrange(&function.outputs, "output", outputs)?;
        let (executable, place) = match ready {
            Some(ready) => ready,
            None => {
                let present = shared.scratch_sizes();
                let scratch = shared.doubling().apply(&present, &function.scratch);
                if scratch != present {
                    shared.replace_scratch(scratch)?;
                }
                let state = functions.state(&key, shared)?;
                let executable = key.executable(shared, function, state, Default::default())?;
                ready.insert((executable, status.take(&shared.context, function.status_len())?))
            }
        };
        let places = PortBuffers { inputs, outputs, status: status.locate(*place) };
        let mut encoder = Encoder::borrowed(&shared.context, commands);
        encoder.follow_earlier_work();
        executable.encode_all(&mut encoder, shared, function, &places, &function.commands)
    }

    /// Starts the random numbers of later runs from `seed`, also for runs that are recorded already.
    ///
    /// # Safety
    /// The caller has waited for every submitted run to end.
    pub unsafe fn set_seed(&mut self, seed: u64) -> Result<()> {
        self.shared.set_generator(Generator::new(seed))
    }

    /// Fails if a kernel reported a fault, such as an index out of range, in the last run of `function`.
    ///
    /// # Safety
    /// The caller has waited for every submitted run of that function to end.
    pub unsafe fn check(&mut self, function: &str) -> Result<()> {
        match self.instances.get(&self.functions.by_name(function)?.key()) {
            Some(EmbeddedInstance { function, ready: Some((_, place)) }) => {
                report_faults(function, self.status.read(*place)?)
            }
            _ => Ok(()),
        }
    }

    /// Frees what each recorded name holds: its descriptors, and any scratch memory that has been outgrown.
    ///
    /// # Safety
    /// Every submitted run has ended, and no command buffer that was recorded so far is submitted again.
    pub unsafe fn forget_recordings(&mut self) {
        self.instances.clear();
        self.shared.sets = Default::default();
        self.status = StatusPages::default();
    }

    fn instantiate(&mut self, name: &str) -> Result<InstanceKey> {
        let chosen = self.functions.by_name(name)?;
        if let Entry::Vacant(new) = self.instances.entry(chosen.key()) {
            new.insert(EmbeddedInstance {
                function: self.functions.instantiate(&chosen, &self.shared, &self.shared.scratch_sizes())?,
                ready: None,
            });
        }
        Ok(chosen.key())
    }
}

impl fmt::Debug for Embedded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedded").field("program", &self.program_name).finish_non_exhaustive()
    }
}

/// The given ranges, in the order of `ports`.
fn arrange(ports: &[Port], kind: &str, given: &[(&str, vk::DescriptorBufferInfo)]) -> Result<Vec<(vk::Buffer, u64)>> {
    let mut places = vec![None; ports.len()];
    for &(name, vk::DescriptorBufferInfo { buffer, offset, range }) in given {
        let index = call::position(ports, kind, name)?;
        let (ty, bytes) = (&ports[index].ty, ports[index].ty.byte_len() as u64);
        ensure!(
            range >= bytes,
            Invalid,
            "{kind} {name:?} is {ty}, which takes {bytes} bytes, but its range has {range}"
        );
        ensure!(places[index].replace((buffer, offset)).is_none(), Invalid, "{kind} {name:?} is given twice");
    }
    let missing = |port: &Port| error!(Invalid, "{kind} {:?}, of type {}, has no buffer", port.name, port.ty);
    ports.iter().zip(places).map(|(port, place)| place.ok_or_else(|| missing(port))).collect()
}
