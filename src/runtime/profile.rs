//! What the device says of a function: its time by timestamps, and its kernels' registers and spills.
//!
//! A GPU's clocks fall while it idles, so run a function for a while before timing it.

use std::time::Duration;

use ash::{khr, vk};

use super::{
    Call, Device,
    gpu::{Batch, Buffer, Owned, Pipeline, PipelineInterface},
};
use crate::{
    Module, Result,
    module::{Command, Dispatch, Stages},
};

/// One dispatch's median times.
#[derive(Clone, Debug)]
pub(crate) struct DispatchTime {
    pub dispatch: Dispatch,
    pub kernel_name: String,
    /// From the start of the profiled run.
    pub start: Duration,
    pub duration: Duration,
}

impl Call<'_> {
    /// The device's time for the dispatches alone, on what the last run left in memory, with its caches emptied
    /// first: in a model, a layer's weights are seldom still there from the run before.
    #[cfg(feature = "compiler")]
    pub(crate) fn cold_time(&mut self) -> Result<Duration> {
        const CACHE_BYTES: u64 = 1 << 27;
        const RUNS: usize = 9;
        let (commands, context) = (self.dispatches_alone(), &self.shared.context);
        let is_software = context.physical.is_software();
        let evictor = context.device_buffers((!is_software).then_some(CACHE_BYTES))?;
        let runs = self.timestamps(if is_software { 3 } else { RUNS }, &commands, false, evictor.first())?;
        let mut times: Vec<Duration> = runs.iter().map(|run| run[1]).collect();
        Ok(*times.select_nth_unstable(runs.len() / 3).1)
    }

    /// Runs the dispatches a few times, so that the device's clocks stay up.
    #[cfg(feature = "compiler")]
    pub(crate) fn keep_busy(&mut self) -> Result<()> {
        self.timestamps(32, &self.dispatches_alone(), false, None).map(drop)
    }

    #[cfg(feature = "compiler")]
    fn dispatches_alone(&self) -> Vec<Command> {
        let is_kept = |command: &&Command| match command {
            Command::Barrier { after, before, .. } => after.compute && before.compute,
            other => other.as_dispatch().is_some(),
        };
        self.function.commands.iter().filter(is_kept).cloned().collect()
    }

    /// The SPIR-V of each dispatch, those of the setup too.
    #[cfg(feature = "compiler")]
    pub(crate) fn kernels(&self) -> impl Iterator<Item = &[u32]> {
        self.function.dispatches().map(|dispatch| &*self.shared.kernels[dispatch.kernel as usize].words)
    }

    /// Times each dispatch on the present inputs, as the median of `runs` runs.
    ///
    /// Every dispatch runs alone, and its time leaves out the barriers around it. Dispatches that share a barrier
    /// interval overlap in a real run, so these times can sum to more than it takes.
    pub(crate) fn profile(&mut self, runs: usize) -> Result<Vec<DispatchTime>> {
        let runs = self.timestamps(runs.max(1), &self.function.commands, true, None)?;
        let median = |time: &dyn Fn(&Vec<Duration>) -> Duration| {
            let mut times: Vec<_> = runs.iter().map(time).collect();
            *times.select_nth_unstable(runs.len() / 2).1
        };
        let dispatches = self.function.commands.iter().filter_map(Command::as_dispatch);
        let time = |(dispatch, before): (&Dispatch, usize)| DispatchTime {
            dispatch: dispatch.clone(),
            kernel_name: self.shared.kernels[dispatch.kernel as usize].name.clone(),
            start: median(&|run| run[before]),
            duration: median(&|run| run[before + 1].saturating_sub(run[before])),
        };
        Ok(dispatches.zip((1..).step_by(2)).map(time).collect())
    }

    /// For each run, the times from its start: zero, then before and after each dispatch if asked, then its end.
    /// `evictor` is filled before the clock starts.
    fn timestamps(
        &mut self,
        runs: usize,
        commands: &[Command],
        each_dispatch: bool,
        evictor: Option<&Buffer>,
    ) -> Result<Vec<Vec<Duration>>> {
        let (context, function) = (self.shared.context.clone(), self.function);
        let bits = context.physical.timestamp_bits;
        ensure!(bits > 0, Unsupported, "the device has no timestamps, so only the host can time it");
        let is_timed = |command: &Command| each_dispatch && command.as_dispatch().is_some();
        let count = 2 + 2 * commands.iter().filter(|command| is_timed(command)).count() as u32;
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: the count is not zero.
        let pool: Owned<_> =
            context.create("create a query pool", |device| unsafe { device.create_query_pool(&info, None) })?;

        let mut batch = Batch::record(&context, |encoder| {
            encoder.reads_uniforms = function.writes_uniforms();
            encoder.reset_timestamps(*pool, count);
            if let Some(buffer) = evictor {
                encoder.fill(buffer, 0, vk::WHOLE_SIZE, 0x9e37_79b9);
                encoder.barrier(
                    Stages { transfer: true, ..Stages::default() },
                    Stages { compute: true, ..Stages::default() },
                );
            }
            encoder.timestamp(*pool, 0);
            let mut query = 1;
            for command in commands {
                if is_timed(command) {
                    encoder.drain();
                    encoder.timestamp(*pool, query);
                }
                self.recording.encode(encoder, self.shared, function, command)?;
                if is_timed(command) {
                    encoder.timestamp(*pool, query + 1);
                    encoder.drain();
                    query += 2;
                }
            }
            encoder.timestamp(*pool, query);
            Ok(())
        })?;

        let seconds_per_tick = f64::from(context.physical.properties.limits.timestamp_period) * 1e-9;
        let mut ticks = vec![0u64; count as usize];
        let run = |_| {
            self.ports.run(self.shared, &mut batch)?;
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            // SAFETY: the run wrote every query, and `ticks` has room for each.
            context.call("read timestamps", |device| unsafe {
                device.get_query_pool_results(*pool, 0, &mut ticks, flags)
            })?;
            let since_start = |tick: &u64| tick.wrapping_sub(ticks[0]) & (u64::MAX >> (64 - bits));
            Ok(ticks.iter().map(|tick| Duration::from_secs_f64(since_start(tick) as f64 * seconds_per_tick)).collect())
        };
        (0..runs).map(run).collect()
    }
}

/// One figure from the driver's compiler, under the driver's own name, such as "Register Count" or "Spilled VGPRs".
#[derive(Clone, Debug)]
pub(crate) struct Statistic {
    pub name: String,
    pub value: f64,
}

impl Device {
    /// The statistics of the module's kernel at this index, or `None` where the driver gives none.
    pub(crate) fn statistics(&self, module: &Module, kernel: u32) -> Result<Option<Vec<Statistic>>> {
        module.check()?;
        let program = self.choose(module)?;
        let layout = program.functions.iter().find_map(|function| {
            function
                .dispatches()
                .find(|dispatch| dispatch.kernel == kernel)
                .map(|dispatch| PipelineInterface::of(function, dispatch))
        });
        let layout = layout.ok_or_else(|| error!(Invalid, "this device's program does not use kernel {kernel}"))?;
        if !self.physical().has_statistics() {
            return Ok(None);
        }
        let context = self.context(&program.needs.features, true)?;
        let statistics = read_statistics(&context.pipelines(&[(&module.kernels[kernel as usize], &layout)])?[0])?;
        Ok(Some(statistics).filter(|statistics| !statistics.is_empty()))
    }
}

fn read_statistics(pipeline: &Pipeline) -> Result<Vec<Statistic>> {
    use vk::PipelineExecutableStatisticFormatKHR as Format;
    let (context, raw) = (&pipeline.raw.context, *pipeline.raw);
    let extension = khr::pipeline_executable_properties::Device::new(&context.physical.instance.raw, &context.device);
    // SAFETY: the extension is enabled, the pipeline captured its statistics, and each value is read as its format says.
    context.call("read the pipeline's statistics", |_| unsafe {
        let executables =
            extension.get_pipeline_executable_properties(&vk::PipelineInfoKHR::default().pipeline(raw))?;
        let mut statistics = Vec::new();
        for index in 0..executables.len() as u32 {
            let executable = vk::PipelineExecutableInfoKHR::default().pipeline(raw).executable_index(index);
            for found in extension.get_pipeline_executable_statistics(&executable)? {
                let value = match found.format {
                    Format::BOOL32 => found.value.b32.into(),
                    Format::INT64 => found.value.i64 as f64,
                    Format::UINT64 => found.value.u64 as f64,
                    _ => found.value.f64,
                };
                let name = found.name_as_c_str().unwrap_or_default().to_string_lossy().into_owned();
                statistics.push(Statistic { name, value });
            }
        }
        Ok(statistics)
    })
}
