//! One function, made ready to run: its own buffers, pipelines, descriptor sets and recorded commands.

use std::{collections::HashMap, sync::Arc};

use ash::vk;
use indexmap::IndexSet;

use super::gpu::{Batch, Buffer, Context, DescriptorSets, Encoder, HostBuffers, Layout, Pipeline};
use crate::{
    DType, Result,
    module::{ALIGNMENT, Command, Dispatch, Function, Kernel, Port, Space},
};

/// What the functions of one runner share.
pub(super) struct Shared {
    pub context: Arc<Context>,
    pub kernels: Vec<Kernel>,
    /// By index in the module; only those that the program uses.
    pub weights: HashMap<u32, Arc<Buffer>>,
    /// Each is as large as any function needs it, since only one function runs at a time.
    pub scratch: Vec<Buffer>,
    /// Fills scratch with a word, before each run.
    pub poison: Option<Batch>,
}

impl Shared {
    fn run(&mut self, batch: &mut Batch) -> Result<()> {
        self.poison.as_mut().map_or(Ok(()), Batch::run)?;
        batch.run()
    }
}

pub(super) struct Prepared {
    pub batch: Batch,
    pub resources: Resources,
}

/// All that a function's commands refer to, beside what is shared.
pub(super) struct Resources {
    sets: DescriptorSets,
    pipelines: Pipelines,
    pub buffers: Buffers,
}

pub(super) struct Buffers {
    state: Vec<Buffer>,
    pub inputs: HostBuffers,
    /// The outputs, then the status words.
    pub results: HostBuffers,
}

struct Pipelines {
    /// Each kernel's index and a layout that it is dispatched with, in the order of `built`.
    keys: IndexSet<(u32, Layout)>,
    built: Vec<Arc<Pipeline>>,
}

impl Prepared {
    pub fn new(shared: &mut Shared, function: &Function) -> Result<Self> {
        let mut resources = Resources::new(shared, function)?;
        let state = &resources.buffers.state;
        if !state.is_empty() {
            let mut zero = Batch::record(&shared.context, |encoder| {
                state.iter().for_each(|buffer| encoder.fill(buffer, 0, vk::WHOLE_SIZE, 0));
                Ok(())
            })?;
            zero.run()?;
        }
        if !function.setup.is_empty() {
            let mut setup = resources.record(shared, function, &function.setup)?;
            resources.run(shared, function, &mut setup)?;
        }
        Ok(Self { batch: resources.record(shared, function, &function.commands)?, resources })
    }
}

impl Resources {
    fn new(shared: &Shared, function: &Function) -> Result<Self> {
        let context = &shared.context;
        let size = |port: &Port| port.ty.byte_len() as u64;
        let buffers = Buffers {
            state: context.device_buffers(function.state.iter().copied())?,
            inputs: HostBuffers::new(context, function.inputs.iter().map(size))?,
            results: HostBuffers::new(context, function.outputs.iter().map(size).chain([function.status_len()]))?,
        };

        let keys: IndexSet<_> = function.dispatches().map(|each| (each.kernel, Layout::of(function, each))).collect();
        let wanted: Vec<_> = keys.iter().map(|(kernel, layout)| (&shared.kernels[*kernel as usize], layout)).collect();
        let pipelines = Pipelines { built: context.pipelines(&wanted)?, keys };

        let uses = function.dispatches().map(|dispatch| (dispatch.set, pipelines.get(function, dispatch)));
        let buffer = |space| buffers.get(shared, function, space);
        let sets = DescriptorSets::new(context, function.pool, &function.sets, uses, buffer)?;
        Ok(Self { sets, pipelines, buffers })
    }

    fn record(&self, shared: &Shared, function: &Function, commands: &[Command]) -> Result<Batch> {
        Batch::record(&shared.context, |encoder| {
            encoder.reads_uniforms = function.writes_uniforms();
            commands.iter().try_for_each(|command| self.encode(encoder, shared, function, command))
        })
    }

    pub fn encode(&self, encoder: &mut Encoder, shared: &Shared, function: &Function, command: &Command) -> Result<()> {
        let buffer = |space| self.buffers.get(shared, function, space);
        match *command {
            Command::Dispatch(ref dispatch) => {
                let pipeline = self.pipelines.get(function, dispatch);
                encoder.dispatch(pipeline, self.sets.get(dispatch.set), &dispatch.push, dispatch.groups);
            }
            Command::Copy { from, to } => {
                encoder.copy((buffer(from.space), from.offset), (buffer(to.space), to.offset), from.len);
            }
            Command::Zero(region) => encoder.fill(buffer(region.space), region.offset, region.len, 0),
            Command::Barrier { after, before, .. } => encoder.barrier(after, before),
            Command::Submit => encoder.cut()?,
        }
        Ok(())
    }

    /// Runs a batch that was recorded over these resources, and reports any fault.
    pub fn run(&mut self, shared: &mut Shared, function: &Function, batch: &mut Batch) -> Result<()> {
        let Buffers { inputs, results, .. } = &mut self.buffers;
        for (index, _) in function.inputs.iter().enumerate().filter(|(_, port)| port.ty.dtype() == DType::Bool) {
            inputs.bytes_mut(index).iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        inputs.flush()?;
        shared.run(batch)?;
        results.invalidate()?;

        let words = results.bytes(function.outputs.len()).chunks(ALIGNMENT as usize);
        let raised = function.faults.iter().zip(words).filter(|(_, word)| word[..4] != [0; 4]);
        let faults: Vec<String> = raised.map(|(fault, _)| printable(fault)).collect();
        ensure!(faults.is_empty(), Data, "{}", faults.join("; "));
        Ok(())
    }
}

impl Buffers {
    fn get<'a>(&'a self, shared: &'a Shared, function: &Function, space: Space) -> &'a Buffer {
        match space {
            Space::Weight(index) => &shared.weights[&index],
            Space::Scratch(index) => &shared.scratch[index as usize],
            Space::State(index) => &self.state[index as usize],
            Space::Input(index) => self.inputs.buffer(index as usize),
            Space::Output(index) => self.results.buffer(index as usize),
            Space::Status => self.results.buffer(function.outputs.len()),
        }
    }
}

impl Pipelines {
    fn get(&self, function: &Function, dispatch: &Dispatch) -> &Pipeline {
        let index = self.keys.get_index_of(&(dispatch.kernel, Layout::of(function, dispatch)));
        &self.built[index.expect("every dispatch of the function has a pipeline")]
    }
}

impl Function {
    /// Whether a uniform buffer lies in memory that commands can write.
    pub(super) fn writes_uniforms(&self) -> bool {
        self.sets.iter().flatten().any(|binding| binding.uniform && !matches!(binding.region.space, Space::Weight(_)))
    }
}

/// A fault's text comes from a file, so it must not reach a terminal with control characters in it.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
