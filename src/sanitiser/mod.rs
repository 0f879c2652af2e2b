//! Runs a function with probes in its kernels, and finds their mistakes whether or not those happen to show.
//!
//! A probe checks an index on the device, and brings it into bounds. All else is only logged there: each access to
//! shared memory or to an output, each barrier and each `ks_print`. The host replays that log. So the probes take one
//! binding and no shared memory, and the rules of what races are in one place, [`replay`].
//!
//! A log has a limit. Where a dispatch has more events, only the workgroups at both ends of its grid are logged.

mod bounds;
mod junk;
mod kernel;
mod log;
#[cfg(feature = "cli")]
mod model;
mod module;
mod replay;
mod report;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;

#[cfg(feature = "cli")]
pub(crate) use self::model::ModelSanitiser;
use self::{
    bounds::{Indices, Operands},
    kernel::ProbedKernel,
    log::Log,
};
use crate::{
    Device, ErrorKind, Module, Result, Shader, Target, Tensor,
    module::{Generator, Port},
    runtime::{Outputs, Workbench},
    spirv::probes::Watched,
    template::Line,
};

/// A first run logs about this many threads of each dispatch, and tells how much room the rest would take.
const FIRST_THREADS: u32 = 1 << 12;
const FIRST_EVENTS: usize = 1 << 14;
/// The room in the log of one dispatch, and in those of all.
const MAX_EVENTS: usize = 1 << 18;
const MAX_EVENTS_IN_ALL: usize = 1 << 23;
/// Workgroups may differ in their work, so an estimate may need correcting.
const MAX_RUNS: usize = 3;

/// Sanitises functions, and keeps their kernels for the next.
pub(crate) struct Sanitiser {
    bench: Workbench,
    /// Of random numbers. A function may run several times, and must do the same each time.
    pub generator: Generator,
    /// By their lines, since two templates may give the same GLSL and a report must name the right one.
    kernels: Mutex<HashMap<Vec<Line>, Arc<LazyKernel>>>,
}

type LazyKernel = OnceLock<Result<Arc<ProbedKernel>>>;

/// What a run with probes found.
pub(crate) struct Sanitised {
    /// Or the fault that a kernel reported.
    pub outputs: Result<Outputs>,
    pub dispatches: Vec<Findings>,
}

pub(crate) struct Findings {
    /// The nodes that the dispatch computes.
    pub nodes: Vec<String>,
    /// The first.
    pub mistake: Option<String>,
    pub prints: Vec<String>,
    /// Whether all its events were replayed. Indices are checked in any case.
    pub is_complete: bool,
}

/// How one dispatch is watched.
struct Watch {
    kernel: Arc<ProbedKernel>,
    groups: [u32; 3],
    bounds: Vec<Indices>,
    /// The number of cells in each of the kernel's memories.
    lens: Vec<u32>,
    groups_at_ends: u32,
    /// The events that its log has room for.
    capacity: usize,
    /// What each variable holds until it is assigned.
    junk: u32,
}

/// `target` without the binding that probes take, if `device` has none beyond it.
pub(crate) fn leaving_room(mut target: Target, device: &Device) -> Target {
    let spare = device.target().limits.storage_buffers.saturating_sub(1);
    target.limits.storage_buffers = target.limits.storage_buffers.min(spare);
    target
}

impl Sanitiser {
    pub fn new(bench: Workbench) -> Sanitiser {
        Sanitiser { bench, generator: Generator::new(0), kernels: Mutex::default() }
    }

    /// Runs a module of one function, given the shader of each of its dispatches.
    pub fn run(&self, module: &Module, shaders: &[&Shader], inputs: &[(&str, &Tensor)]) -> Result<Sanitised> {
        let function = &module.programs[0].functions[0];
        let dispatches = Vec::from_iter(function.dispatches());
        if dispatches.is_empty() {
            let outputs = self.bench.load(module)?.call(&function.name, inputs.iter().copied());
            return Ok(Sanitised { outputs, dispatches: Vec::new() });
        }
        let most_events = MAX_EVENTS.min(MAX_EVENTS_IN_ALL / dispatches.len()).max(1);
        let mut watches = self.watches(module, shaders, FIRST_EVENTS.min(most_events))?;

        let mut attempt = self.attempt(module, &watches, inputs)?;
        for _ in 1..MAX_RUNS {
            let widened = watches.iter_mut().zip(&attempt.logs).map(|(watch, log)| watch.fit(log, most_events));
            if widened.filter(|&is_changed| is_changed).count() == 0 {
                break;
            }
            attempt = self.attempt(module, &watches, inputs)?;
        }
        let findings = watches.par_iter().zip(&attempt.logs).zip(dispatches).map(|((watch, log), dispatch)| {
            let mistake = replay::first_mistake(log, &watch.kernel.probes, watch.kernel.threads, &watch.lens);
            Findings {
                nodes: dispatch.nodes.to_vec(),
                mistake: mistake.map(|mistake| watch.describe(&mistake)),
                prints: watch.prints(log),
                is_complete: log.is_whole() && watch.watched_groups() == watch.all_groups(),
            }
        });
        Ok(Sanitised { dispatches: findings.collect(), outputs: attempt.outputs })
    }

    /// One for each dispatch, with room for `events`.
    fn watches(&self, module: &Module, shaders: &[&Shader], events: usize) -> Result<Vec<Watch>> {
        let function = &module.programs[0].functions[0];
        let watches = Vec::from_iter(function.dispatches()).into_par_iter().zip(shaders).map(|(dispatch, &shader)| {
            let operands = Operands { module, dispatch, set: &function.sets[dispatch.set as usize], shader };
            Ok(Watch::new(self.kernel(shader)?, &operands, events))
        });
        watches.collect()
    }

    fn kernel(&self, shader: &Shader) -> Result<Arc<ProbedKernel>> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = kernels.entry(shader.lines().to_vec()).or_default().clone();
        drop(kernels);
        cell.get_or_init(|| ProbedKernel::new(shader).map(Arc::new)).clone()
    }

    fn attempt(&self, module: &Module, watches: &[Watch], inputs: &[(&str, &Tensor)]) -> Result<Attempt> {
        let function = &module.programs[0].functions[0];
        let (probed, places) = module::probed(module, function, watches, self.bench.device().target())?;
        let mut runner = self.bench.load(&probed)?;
        runner.set_generator(self.generator)?;
        // What nothing writes is then the same in each run.
        runner.poison_scratch(0);
        let mut call = runner.stage(inputs.iter().copied())?;
        let ended = match call.submit() {
            Err(error) if error.kind() != ErrorKind::Data => return Err(error),
            ended => ended,
        };
        let bytes = call.output(module::LOGS)?;
        let logs = places.iter().zip(watches).map(|(place, watch)| {
            Log::read(&bytes[place.offset as usize..][..place.len as usize], watch.kernel.bounds)
        });
        let output = |port: &Port| {
            Ok((port.name.clone(), Tensor::from_bytes(port.ty.clone(), call.output(&port.name)?.to_vec())?))
        };
        let (logs, outputs) = (logs.collect(), ended.and_then(|()| function.outputs.iter().map(output).collect()));
        Ok(Attempt { outputs, logs })
    }
}

struct Attempt {
    outputs: Result<Outputs>,
    logs: Vec<Log>,
}

impl Watch {
    fn new(kernel: Arc<ProbedKernel>, operands: &Operands, capacity: usize) -> Watch {
        let len = |memory: &Watched| memory.shared_cells.or(operands.len(&memory.name).filter(|_| memory.is_tensor()));
        Watch {
            groups: operands.dispatch.groups,
            bounds: kernel.probes.bounds.iter().map(|bound| operands.indices(bound)).collect(),
            lens: kernel.probes.memories.iter().map(|memory| len(memory).unwrap_or(u32::MAX)).collect(),
            groups_at_ends: (FIRST_THREADS / 2).div_ceil(kernel.threads),
            capacity,
            junk: 0,
            kernel,
        }
    }

    fn all_groups(&self) -> u64 {
        self.groups.into_iter().map(u64::from).product()
    }

    fn watched_groups(&self) -> u64 {
        self.all_groups().min(2 * u64::from(self.groups_at_ends))
    }

    /// Watches as many workgroups as `most_events` should hold, going by `log`. Says whether to run again.
    fn fit(&mut self, log: &Log, most_events: usize) -> bool {
        let is_largest = self.capacity == most_events;
        if log.stray.is_some() || log.is_whole() && (is_largest || self.watched_groups() == self.all_groups()) {
            return false;
        }
        // A quarter is added for workgroups that do more than these.
        let for_each_group = (log.count as u64 * 5 / 4).div_ceil(self.watched_groups()).max(self.kernel.threads.into());
        let groups = self.all_groups().min(most_events as u64 / for_each_group);
        let capacity = if groups < self.all_groups() { most_events } else { (groups * for_each_group) as usize };
        let before = (self.groups_at_ends, self.capacity);
        (self.groups_at_ends, self.capacity) = (groups.div_ceil(2).max(1) as u32, capacity);
        before != (self.groups_at_ends, self.capacity)
    }
}
