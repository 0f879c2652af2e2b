//! What all the functions of a runner share: kernels, pipelines, weights and scratch.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexSet;

use super::{
    gpu::{Buffer, DeviceContext, HostBuffers},
    pipelines::PipelineCache,
    shared_sets::SharedSets,
};
use crate::{
    Module, Result,
    module::{ALIGNMENT, Checker, Command, Generator, ModuleKernel, Program, Renumbering, Space},
    target::Limits,
};

/// Device memory that stays for as long as anything that was recorded over it.
pub(super) type SharedBuffers = Arc<[Buffer]>;

pub(super) struct ProgramResources {
    pub context: Arc<DeviceContext>,
    /// The device's, against which free functions are planned.
    pub limits: Limits,
    pub kernels: Vec<ModuleKernel>,
    kernel_numbers: HashMap<(Arc<[u32]>, Option<u32>), u32>,
    pub pipelines: PipelineCache,
    pub sets: SharedSets,
    /// Only those that some function uses.
    pub weights: Vec<Arc<Buffer>>,
    weight_hashes: IndexSet<[u8; 32]>,
    weight_lens: Vec<u64>,
    /// It serves every function and shape, since only one runs at a time.
    pub scratch: SharedBuffers,
    /// A word to fill scratch with before each run.
    pub poison: Option<u32>,
    /// The state of the random numbers, once a function draws any.
    pub generator: HostBuffers,
}

impl ProgramResources {
    pub fn new(context: Arc<DeviceContext>, limits: Limits) -> Self {
        let (kernels, kernel_numbers, pipelines, weights, weight_hashes, weight_lens, scratch) = Default::default();
        Self {
            context,
            limits,
            kernels,
            kernel_numbers,
            pipelines,
            weights,
            weight_hashes,
            weight_lens,
            scratch,
            sets: SharedSets::default(),
            poison: None,
            generator: HostBuffers::default(),
        }
    }

    /// Takes in those of a checked program's kernels and weights that are new, and returns it in their numbers here.
    pub fn add(&mut self, module: &Module, program: &Program) -> Result<Program> {
        let mut kernels = HashMap::new();
        let mut kernel = |index: u32| {
            *kernels.entry(index).or_insert_with(|| {
                let kernel = &module.kernels[index as usize];
                *self.kernel_numbers.entry((kernel.words.clone(), kernel.subgroup_size)).or_insert_with(|| {
                    self.kernels.push(kernel.clone());
                    self.kernels.len() as u32 - 1
                })
            })
        };
        let (mut hashes, mut new_weights) = (self.weight_hashes.clone(), Vec::new());
        let mut weight = |index: u32| {
            let weight = &module.weights[index as usize];
            let (number, is_new) = hashes.insert_full(weight.hash);
            new_weights.extend(is_new.then_some(weight));
            number as u32
        };
        let mut program = program.clone();
        Renumbering { kernel: &mut kernel, weight: &mut weight }.apply(&mut program);

        self.weights.extend(self.context.weights(&new_weights)?);
        self.weight_lens.extend(new_weights.iter().map(|weight| weight.padded_len()));
        self.weight_hashes = hashes;
        if program.draws_random_numbers() && !self.has_generator() {
            self.generator = HostBuffers::new(&self.context, [Generator::BYTES])?;
            self.set_generator(Generator::unseeded())?;
        }
        Ok(program)
    }

    /// No run may be pending.
    pub fn set_generator(&mut self, state: Generator) -> Result<()> {
        if self.has_generator() {
            self.generator.bytes_mut(0).copy_from_slice(&state.to_bytes());
            self.generator.flush()?;
        }
        Ok(())
    }

    fn has_generator(&self) -> bool {
        self.generator.sizes().next().is_some()
    }

    pub fn checker(&self) -> Checker<'_> {
        Checker { kernels: &self.kernels, weight_lens: &self.weight_lens, limits: &self.limits }
    }

    pub fn scratch_sizes(&self) -> Vec<u64> {
        self.scratch.iter().map(|buffer| buffer.len).collect()
    }

    pub fn doubling(&self) -> BufferGrowth {
        BufferGrowth::Doubling { limit: self.limits.allocation_bytes / ALIGNMENT * ALIGNMENT }
    }

    /// Whatever was recorded over the old scratch keeps that.
    pub fn replace_scratch(&mut self, sizes: Vec<u64>) -> Result<()> {
        log::info!("allocating {} bytes of scratch", sizes.iter().sum::<u64>());
        self.sets.clear();
        // Freed first, so that the device need not hold both.
        self.scratch = SharedBuffers::default();
        self.scratch = self.context.device_buffers(sizes)?.into();
        Ok(())
    }
}

/// How buffers that are too small are replaced.
#[derive(Clone, Copy)]
pub(super) enum BufferGrowth {
    /// By twice their size, up to this limit, so that rising sizes seldom replace them.
    Doubling { limit: u64 },
    /// By what is needed.
    Least,
}

impl BufferGrowth {
    /// The sizes that hold both what the `present` ones do and what is `needed`.
    pub fn apply(self, present: &[u64], needed: &[u64]) -> Vec<u64> {
        let mut sizes = present.to_vec();
        sizes.resize(present.len().max(needed.len()), 0);
        for (size, &needed) in sizes.iter_mut().zip(needed).filter(|(size, needed)| **size < **needed) {
            *size = match self {
                BufferGrowth::Doubling { limit } => needed.max(size.saturating_mul(2).min(limit)),
                BufferGrowth::Least => needed,
            };
        }
        sizes
    }
}

impl Program {
    fn draws_random_numbers(&self) -> bool {
        let uses_generator = |command: &Command| match command {
            Command::Copy { from, to } => from.space == Space::Generator || to.space == Space::Generator,
            Command::Zero(to) | Command::Write { to, .. } => to.space == Space::Generator,
            _ => false,
        };
        let mut variants = self.free_functions.iter().flat_map(|function| &function.variants);
        self.functions.iter().flat_map(|function| &function.commands).any(uses_generator)
            || variants.any(|variant| variant.schedule.generator.is_some())
    }
}
