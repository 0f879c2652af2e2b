//! Finding a physical device, and learning what it offers.

mod features;
mod instance;
mod matrices;
mod physical;
mod quirks;
mod validation;

use std::{
    collections::BTreeSet,
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use ash::vk;

use self::instance::Instance;
pub use self::validation::ValidationLog;
pub(super) use self::{features::to_enable, physical::Physical};
use super::{Runner, gpu::DeviceContext, interrupt::Interrupt, lock};
use crate::{
    Hint, Module, Result, Target,
    module::Program,
    plan, process,
    target::{Feature, Version},
};

/// Drivers limit how many logical devices there may be, so past this many an idle one is closed.
const KEPT_CONTEXTS: usize = 8;

/// A Vulkan device. Clones are cheap, and share weights and pipelines among their runners.
#[derive(Clone)]
pub struct Device(Arc<DeviceState>);

struct DeviceState {
    physical: Arc<Physical>,
    target: Target,
    interrupt: Interrupt,
    /// One logical device for each set of features, oldest first.
    contexts: Mutex<Vec<Arc<DeviceContext>>>,
}

impl Device {
    /// Opens the best device: a discrete GPU, else an integrated one, else a software driver.
    pub fn open() -> Result<Self> {
        Self::options().open()
    }

    /// Opens the device with this index in [`DeviceOptions::names`], or the best whose name contains this text.
    pub fn select(index_or_name: impl ToString) -> Result<Self> {
        Self::options().select(index_or_name).open()
    }

    /// Starts a choice of loader and device.
    pub fn options() -> DeviceOptions {
        DeviceOptions::default()
    }

    /// All that the device offers.
    pub fn target(&self) -> &Target {
        &self.0.target
    }

    /// Uploads the weights of the module's first program that this device can run.
    pub fn load(&self, module: &Module) -> Result<Runner> {
        plan::verify(module)?;
        self.load_unchecked(module)
    }

    pub(super) fn load_unchecked(&self, module: &Module) -> Result<Runner> {
        let program = self.choose(module)?;
        let mut runner = Runner::new(self.context(&program.needs.features, false)?, self.target());
        runner.extend(module).map(|()| runner)
    }

    /// A runner to which any module can be added, where every session's weights and tensors lie.
    pub(crate) fn empty_runner(&self) -> Result<Runner> {
        Ok(Runner::new(self.full_context()?, self.target()))
    }

    pub(crate) fn choose<'a>(&self, module: &'a Module) -> Result<&'a Program> {
        first_that_fits(module, self.target())
    }

    /// The logical device with every feature, which serves any module.
    pub(super) fn full_context(&self) -> Result<Arc<DeviceContext>> {
        self.context(&self.target().features, false)
    }

    /// A logical device with just `features` enabled, and pipeline statistics if asked.
    pub(super) fn context(&self, features: &BTreeSet<Feature>, statistics: bool) -> Result<Arc<DeviceContext>> {
        process::DRIVER.claim()?;
        let features = to_enable(features, self.target());
        let mut contexts = lock(&self.0.contexts);
        contexts.retain(|context| !context.is_lost());
        if let Some(found) = contexts.iter().find(|context| context.enables(&features, statistics)) {
            return Ok(found.clone());
        }
        if contexts.len() >= KEPT_CONTEXTS
            && let Some(idle) = contexts.iter().position(|context| Arc::strong_count(context) == 1)
        {
            contexts.remove(idle);
        }
        let context =
            Arc::new(DeviceContext::new(self.0.physical.clone(), features, statistics, self.0.interrupt.clone())?);
        contexts.push(context.clone());
        Ok(context)
    }

    /// Whether its work runs on the host's own cores.
    pub fn is_software(&self) -> bool {
        self.0.physical.is_software()
    }

    /// The most memory that its buffers could have. All the heaps of an integrated GPU serve for those.
    pub(crate) fn memory_bytes(&self) -> u64 {
        let heaps = self.physical().memory.memory_heaps_as_slice().iter();
        let is_integrated = self.physical().properties.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
        let usable = heaps.filter(|heap| is_integrated || heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        usable.map(|heap| heap.size).sum()
    }

    pub(super) fn physical(&self) -> &Physical {
        &self.0.physical
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.0.physical.name()).finish()
    }
}

/// The module's first program that a device with this target can run.
pub(super) fn first_that_fits<'a>(module: &'a Module, device: &Target) -> Result<&'a Program> {
    let mut reasons = String::new();
    for program in &module.programs {
        let lacks = device.lacks(&program.needs);
        if lacks.is_empty() {
            return Ok(program);
        }
        reasons += &format!("\n  the program for {:?} needs: {}", program.needs.name, lacks.join("; "));
    }
    ensure!(!reasons.is_empty(), Invalid, "the module holds no program");
    let name = device.device.as_deref().unwrap_or_default();
    Err(error!(Unsupported, "{name:?} cannot run this module:{reasons}").with_hint(Hint::CompileForDevice))
}

/// Which loader and which device to open.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    loader: Option<PathBuf>,
    choice: Option<String>,
    interrupt: Interrupt,
    validation: Option<ValidationLog>,
}

impl DeviceOptions {
    /// Uses this Vulkan loader, such as one bundled with a program, in place of the system's.
    pub fn loader(self, path: impl Into<PathBuf>) -> Self {
        Self { loader: Some(path.into()), ..self }
    }

    /// Chooses a device as [`Device::select`] does.
    pub fn select(self, index_or_name: impl ToString) -> Self {
        Self { choice: Some(index_or_name.to_string()), ..self }
    }

    /// Calls `check` before each pipeline that is built and each batch of weights that is uploaded, on the thread that
    /// asked for the work. Its error, usually of kind [`Interrupted`](crate::ErrorKind::Interrupted), ends that call,
    /// which can be made again. It must not itself use the device.
    pub fn interrupt(self, check: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self { interrupt: self.interrupt.asking(check), ..self }
    }

    /// Tells `report` how many of some new pipelines are built, and of how many, on the thread that asked for them. Its
    /// last call gives the two equal, even after a failure. A driver may take a second over each, the first time.
    pub fn progress(self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { interrupt: self.interrupt.telling(report), ..self }
    }

    /// Switches on the validation layer, with synchronisation validation, and sends its messages to `log`.
    #[doc(hidden)]
    pub fn validate(self, log: &ValidationLog) -> Self {
        Self { validation: Some(log.clone()), ..self }
    }

    /// The name of each device that has Vulkan 1.1 and can compute, in the loader's order.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.devices()?.iter().map(Physical::name).collect())
    }

    /// Opens the device.
    pub fn open(&self) -> Result<Device> {
        let mut devices = self.devices()?;
        let listed: Vec<_> = devices.iter().map(|device| (device.name(), device.properties.device_type)).collect();
        let physical = Arc::new(devices.swap_remove(pick(&listed, self.choice.as_deref().unwrap_or(""))?));
        log::info!("opened the device {:?}", physical.name());
        let (target, interrupt) = (physical.probe()?, self.interrupt.clone());
        Ok(Device(Arc::new(DeviceState { physical, target, interrupt, contexts: Mutex::default() })))
    }

    /// The version of Vulkan that the loader has, with or without a driver.
    pub(crate) fn loader_version(&self) -> Result<Version> {
        instance::open_loader(self.loader.as_deref()).map(|(_, version)| version)
    }

    fn devices(&self) -> Result<Vec<Physical>> {
        Physical::all(&Arc::new(Instance::new(self.loader.as_deref(), self.validation.clone())?))
    }
}

fn pick(devices: &[(String, vk::PhysicalDeviceType)], choice: &str) -> Result<usize> {
    use vk::PhysicalDeviceType as Type;
    const BEST_FIRST: [Type; 4] = [Type::DISCRETE_GPU, Type::INTEGRATED_GPU, Type::VIRTUAL_GPU, Type::OTHER];

    let by_name = || {
        let named =
            (0..devices.len()).filter(|&index| devices[index].0.to_lowercase().contains(&choice.to_lowercase()));
        named.min_by_key(|&index| BEST_FIRST.iter().take_while(|&&kind| kind != devices[index].1).count())
    };
    // A short number is an index. A longer one, such as 4090, is part of a name.
    let index = choice.parse::<usize>().ok().filter(|&index| index < 100);
    index.map_or_else(by_name, |index| (index < devices.len()).then_some(index)).ok_or_else(|| {
        let list: Vec<_> = devices.iter().enumerate().map(|(index, (name, _))| format!("{index} {name:?}")).collect();
        error!(NoDevice, "no device has the index or name {choice:?}; the devices are {}", list.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_picked_by_kind_index_or_name() {
        use vk::PhysicalDeviceType as Type;
        let devices =
            [("llvmpipe 15", Type::CPU), ("Intel UHD", Type::INTEGRATED_GPU), ("RTX 4090", Type::DISCRETE_GPU)];
        let devices = devices.map(|(name, kind)| (name.to_string(), kind));
        let picked = ["", "0", "intel", "4090", "9", "radeon"].map(|choice| pick(&devices, choice).ok());
        assert_eq!(picked, [Some(2), Some(0), Some(1), Some(2), None, None]);
        assert_eq!(pick(&devices[..2], "").unwrap(), 1);
    }
}
