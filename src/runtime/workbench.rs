//! Loads very many small modules, from many threads, each for a run or two.

use std::{
    collections::VecDeque,
    hash::BuildHasher,
    sync::{Arc, Mutex},
    thread,
};

use foldhash::fast::FixedState;

use super::{
    Device, Runner,
    device::to_enable,
    gpu::DeviceContext,
    lock,
    pipelines::{PipelineCache, Pipelines},
};
use crate::{Module, Result, plan};

/// How many of the latest functions keep their pipelines for those to come.
const KEPT_FUNCTIONS: usize = 512;
/// So many that two threads seldom want the same.
const QUEUES_FOR_EACH_CORE: usize = 4;

/// Clones share their pipelines.
#[derive(Clone)]
pub(crate) struct Workbench(Arc<State>);

struct State {
    device: Device,
    /// A software driver compiles a kernel on the queue that first runs it, so it takes several logical devices to use
    /// several cores. Each is made when it is first wanted.
    software_queues: Vec<Mutex<Option<Arc<DeviceContext>>>>,
    kept: Mutex<VecDeque<Pipelines>>,
}

impl Workbench {
    pub fn new(device: &Device) -> Workbench {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let queues = if device.is_software() { QUEUES_FOR_EACH_CORE * cores } else { 0 };
        let software_queues = (0..queues).map(|_| Mutex::default()).collect();
        Workbench(Arc::new(State { device: device.clone(), software_queues, kept: Mutex::default() }))
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// As [`Device::load`], but with every feature enabled: a logical device for each set would take long to make.
    pub fn load(&self, module: &Module) -> Result<Runner> {
        plan::verify(module)?;
        let (program, context) = (self.device().choose(module)?, self.context(module)?);
        for function in &program.functions {
            let pipelines = Pipelines::new(&context, &module.kernels, &mut PipelineCache::default(), function)?;
            // Destroying a pipeline may wait for its queue, so that is done outside the lock.
            drop(self.keep(pipelines));
        }
        let mut runner = Runner::new(context, self.device().target());
        runner.extend(module).map(|()| runner)
    }

    /// Returns those that make room.
    fn keep(&self, pipelines: Pipelines) -> Option<Pipelines> {
        let mut kept = lock(&self.0.kept);
        kept.push_back(pipelines);
        if kept.len() > KEPT_FUNCTIONS { kept.pop_front() } else { None }
    }

    /// Modules with the same largest kernel get the same, which then compiles it once.
    fn context(&self, module: &Module) -> Result<Arc<DeviceContext>> {
        let (full, queues) = (self.device().full_context()?, &self.0.software_queues);
        let largest = module.kernels.iter().map(|kernel| &kernel.words).max_by_key(|words| words.len());
        let Some(words) = largest.filter(|_| !queues.is_empty()) else { return Ok(full) };
        let mut queue = lock(&queues[FixedState::default().hash_one(words) as usize % queues.len()]);
        if let Some(context) = queue.as_ref().filter(|context| !context.is_lost()) {
            return Ok(context.clone());
        }
        let target = self.device().target();
        let features = to_enable(&target.features, target);
        let context = DeviceContext::new(full.physical.clone(), features, false, full.interrupt.clone())?;
        Ok(queue.insert(Arc::new(context)).clone())
    }
}
