//! The compiled form of a model: kernels, weights, and the commands that run them.
//!
//! A [`Module`] holds one [`Program`] for each target, over shared kernels and weights. A program holds
//! [`Function`]s, each a list of [`Command`]s on byte ranges of a few [`Space`]s. Commands are unordered
//! except by [`Command::Barrier`]. It also holds [`FreeFunction`]s, whose [`Variant`]s the planner makes into such
//! functions once their sizes are known. One that must read sizes or conditions midway has [`steps`] instead, which call
//! others.

mod carried;
mod check;
pub(crate) mod decoder;
mod display;
mod fault;
mod file;
mod fit;
mod free;
mod generator;
mod naming;
mod ports;
mod renumber;
mod schedule;
mod signature;
mod sizes;
mod stage;
pub(crate) mod steps;
#[cfg(all(test, feature = "compiler"))]
pub(crate) mod testing;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use carried::Carried;
pub(crate) use check::Checker;
pub(crate) use display::printable;
pub(crate) use fault::Fault;
#[cfg(all(test, feature = "compiler", feature = "runtime"))]
pub(crate) use file::tests::with_index;
pub(crate) use fit::Fit;
pub(crate) use free::{DeclaredPort, FreeFunction, NamedDim, Tie, TooLarge, Variant};
pub(crate) use generator::Generator;
pub(crate) use naming::NamedSizes;
pub use ports::{Dim, PortInfo};
pub(crate) use ports::{InputTypes, check_inputs};
pub(crate) use renumber::Renumbering;
pub(crate) use schedule::{
    Backing, MAX_REPEAT, Phase, Schedule, ScheduledBinding, ScheduledInput, ScheduledLaunch, ScheduledOutput,
    ScheduledTensor, ScheduledWindow, SizedPort, Spilled, TensorId, Word, Workgroups,
};
pub use signature::{FreeSignature, Signature};
pub(crate) use sizes::{Guard, SizeExpr, SizeId, SizeTable, SizeTest, SizeValues, Symbol};
pub(crate) use stage::{
    Awaited, AwaitedInputs, CompiledStage, ElementForm, StageFunction, ValueForm, ValuePiece, axis_label,
    can_be_carried,
};

use crate::tensor::Rope;
use crate::{
    Result, Target, TensorType,
    spirv::{self, Reflection},
};

/// Every descriptor's offset is a multiple of this: the most that Vulkan lets a device ask for.
pub(crate) const ALIGNMENT: u64 = 256;

/// A compiled model, which runs with no shader compiler. Its file form is `.ksm`.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub(crate) kernels: Vec<ModuleKernel>,
    pub(crate) weights: Vec<Weight>,
    /// Best first: the runtime takes the first that the device can run.
    pub(crate) programs: Vec<Program>,
}

impl Module {
    /// The size of each weight in device memory.
    pub(crate) fn weight_lens(&self) -> Vec<u64> {
        self.weights.iter().map(Weight::padded_len).collect()
    }
}

/// A compute shader with one entry point, whose bindings are all in set 0.
#[derive(Clone, Debug)]
pub(crate) struct ModuleKernel {
    pub name: String,
    pub words: Arc<[u32]>,
    /// The pipeline must require this subgroup size, and full subgroups.
    pub subgroup_size: Option<u32>,
    /// Of `words`, and of nothing else.
    pub reflected: OnceLock<Arc<Reflection>>,
}

impl ModuleKernel {
    pub fn new(name: String, words: Arc<[u32]>, subgroup_size: Option<u32>) -> ModuleKernel {
        ModuleKernel { name, words, subgroup_size, reflected: OnceLock::new() }
    }

    pub fn reflection(&self) -> Result<&Reflection> {
        if let Some(known) = self.reflected.get() {
            return Ok(known);
        }
        let reflection = spirv::reflect(&self.words)?;
        Ok(self.reflected.get_or_init(|| reflection.into()))
    }
}

/// Read-only bytes that the runtime places in device memory, padded with zeros to a multiple of 16.
#[derive(Clone, Debug)]
pub(crate) struct Weight {
    pub bytes: Rope,
    /// BLAKE3 of `bytes`: its checksum in the file, and its identity on a device.
    pub hash: [u8; 32],
}

impl Weight {
    pub fn new(bytes: Bytes) -> Self {
        Self::of_rope(bytes.into())
    }

    pub fn of_rope(bytes: Rope) -> Self {
        let mut hasher = blake3::Hasher::new();
        for piece in bytes.pieces() {
            hasher.update(piece);
        }
        Self { hash: hasher.finalize().into(), bytes }
    }

    /// Its size in device memory.
    pub fn padded_len(&self) -> u64 {
        (self.bytes.len() as u64).next_multiple_of(16)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Program {
    /// The least target that runs this program, under the name of the target that it was generated for.
    pub needs: Target,
    pub functions: Vec<Function>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub free_functions: Vec<FreeFunction>,
}

impl Program {
    pub fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.free_functions.iter().flat_map(|function| &function.variants)
    }

    /// The kernels that it can dispatch.
    pub fn kernels(&self) -> BTreeSet<u32> {
        let fixed = self.functions.iter().flat_map(Function::dispatches).map(|dispatch| dispatch.kernel);
        let launches = self.variants().flat_map(|variant| variant.schedule.launches());
        fixed.chain(launches.map(|launch| launch.kernel)).collect()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Function {
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The size of each [`Space::Scratch`] buffer.
    pub scratch: Vec<u64>,
    /// The size of each [`Space::State`] buffer.
    pub state: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub carried: Vec<Carried>,
    /// Ports, counted through the inputs and then the outputs, each with a scratch buffer that holds nothing else. A
    /// caller's tensor on the device takes that buffer's place. No file states these.
    #[serde(skip)]
    pub lendable: Vec<(usize, u32)>,
    /// What it means when the word at `index * ALIGNMENT` in [`Space::Status`] is not zero.
    pub faults: Vec<Fault>,
    /// Each descriptor set, as the regions that it binds.
    pub sets: Vec<Vec<Descriptor>>,
    pub pool: PoolTotals,
    /// Runs once before the first run, to fill state from weights. It may report faults too.
    pub setup: Vec<Command>,
    pub commands: Vec<Command>,
}

impl Function {
    /// The size of [`Space::Status`].
    pub fn status_len(&self) -> u64 {
        self.faults.len() as u64 * ALIGNMENT
    }

    /// The dispatches of `setup`, then those of `commands`.
    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> {
        self.setup.iter().chain(&self.commands).filter_map(Command::as_dispatch)
    }
}

/// A named input or output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Port {
    pub name: String,
    pub ty: TensorType,
}

/// Exactly what a function's descriptor pool must hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PoolTotals {
    pub sets: u32,
    pub storage_buffers: u32,
    pub uniform_buffers: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Descriptor {
    pub slot: u32,
    pub uniform: bool,
    pub region: Region,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Space {
    /// One of the module's weights.
    Weight(u32),
    /// Device memory that holds nothing between runs.
    Scratch(u32),
    /// Device memory that keeps its contents between runs.
    State(u32),
    /// Where the caller put an input. Only copies read it.
    Input(u32),
    /// Where the caller finds an output. Only copies write it.
    Output(u32),
    /// Where the caller finds the kernels' fault words. Only copies write it.
    Status,
    /// The [`Generator`] of random numbers, which all functions share. Only copies read and write it.
    Generator,
}

/// A range of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Region {
    pub space: Space,
    pub offset: u64,
    pub len: u64,
}

impl Region {
    pub fn contains(self, part: Region) -> bool {
        self.space == part.space && self.offset <= part.offset && part.offset + part.len <= self.offset + self.len
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Dispatch(Dispatch),
    /// A transfer between regions of equal length.
    Copy {
        from: Region,
        to: Region,
    },
    /// A transfer that zeroes whole words.
    Zero(Region),
    /// A transfer of a few words that lie in the command itself.
    Write {
        to: Region,
        words: Vec<u32>,
    },
    /// Every earlier command in the `after` stages ends, and its writes become visible, before any later
    /// command in the `before` stages starts.
    Barrier {
        after: Stages,
        before: Stages,
        hazard: String,
    },
    /// Only in format 1, and ignored: the device that runs a module decides where its submits are cut.
    Submit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dispatch {
    /// The nodes that it computes.
    pub nodes: Arc<[String]>,
    pub kernel: u32,
    pub set: u32,
    pub push: Vec<u32>,
    pub groups: [u32; 3],
    /// Arithmetic done and memory moved, for profiles and for cutting submits.
    pub flops: u64,
    pub bytes: u64,
}

impl Command {
    pub fn as_dispatch(&self) -> Option<&Dispatch> {
        match self {
            Command::Dispatch(dispatch) => Some(dispatch),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stages {
    pub compute: bool,
    pub transfer: bool,
    /// The host's read of outputs and status, after the last command.
    pub host: bool,
}
