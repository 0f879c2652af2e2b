//! The dispatches of one trace, before they are ordered and their tensors are placed.
//!
//! Every number that may depend on a free dimension is a [`SizeId`]. The planner takes a schedule and the values of its
//! sizes, and gives a [`Function`](super::Function).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Fault, Port, SizeId, SizeValues};
use crate::{DType, Result, TensorType};

/// The most times that one pass may repeat.
pub(crate) const MAX_REPEAT: usize = 1 << 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub inputs: Vec<ScheduledInput>,
    pub outputs: Vec<ScheduledOutput>,
    /// Where the generator's state is copied to, and the next run's from, if it draws random numbers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generator: Option<[TensorId; 2]>,
    pub tensors: Vec<ScheduledTensor>,
    /// Runs once, on weights alone. None of its sizes depends on a symbol.
    pub setup: Phase,
    pub run: Phase,
}

/// A tensor, by its place in [`Schedule::tensors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TensorId(pub u32);

/// Memory that the planner places. Constants are weights instead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScheduledTensor {
    pub name: Arc<str>,
    pub bytes: SizeId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SizedPort {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<SizeId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScheduledInput {
    pub port: SizedPort,
    /// Where it is copied to, unless nothing reads it.
    pub tensor: Option<TensorId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScheduledOutput {
    pub port: SizedPort,
    /// What it is copied from and the first byte there, unless it is always empty.
    pub source: Option<(Backing, SizeId)>,
}

/// What holds an operand's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backing {
    Tensor(TensorId),
    /// One of the module's weights.
    Weight(u32),
    /// The phase's status words, from that of this fault on.
    Status(u32),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Phase {
    /// In an order that their dependencies allow.
    pub launches: Vec<ScheduledLaunch>,
    /// The tensors that start as zeros.
    pub zeroed: Vec<TensorId>,
    /// What each of its status words means.
    pub faults: Vec<Fault>,
}

/// A kernel with its operands, dispatched once for each of its grids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScheduledLaunch {
    /// As errors name it.
    pub label: String,
    /// The names of the nodes that it computes.
    pub nodes: Arc<[String]>,
    pub kernel: u32,
    pub bindings: Vec<ScheduledBinding>,
    pub push: Vec<Word>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spilled: Option<Spilled>,
    /// Which iteration of its pass the first grid is.
    pub first_step: u32,
    pub grids: Vec<Workgroups>,
    /// How many times its one grid is dispatched, if that depends on a symbol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<SizeId>,
    /// They count for the first grid.
    pub flops: SizeId,
}

/// A storage buffer that covers one window or more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScheduledBinding {
    pub slot: u32,
    /// What the kernel's instructions can do there.
    pub reads: bool,
    pub writes: bool,
    /// It ends with its one tensor's last word, since the template may ask for its `length()`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_exact: bool,
    pub windows: Vec<ScheduledWindow>,
}

/// The bytes of an operand that a binding must cover. It starts on a multiple of [`ALIGNMENT`](super::ALIGNMENT), and
/// may end in its tensor's padding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScheduledWindow {
    pub of: Backing,
    pub start: SizeId,
    pub end: SizeId,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_written: bool,
}

/// The parameters that did not fit the push constants, and the slot of their uniform buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spilled {
    pub slot: u32,
    pub words: Vec<Word>,
}

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Word {
    /// As `int` or `uint`, one of which must hold it.
    Size(SizeId),
    /// A float, or padding.
    Bits(u32),
    /// Which iteration of its pass this dispatch is.
    Step,
    /// The length of this dispatch's line of workgroups, before it is wrapped.
    Groups,
    /// The index, in a binding, of the element that is `first` in one of its windows. Both go by their places.
    Offset { binding: u32, window: u32, first: SizeId, element_bytes: u32 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Workgroups {
    /// Wrapped into a rectangle if it is too long for the device, provided that the kernel allows for that.
    Line {
        count: SizeId,
        /// How many values of its 32-bit index each workgroup takes: its threads, or 1.
        indices_each: u32,
        may_wrap: bool,
    },
    Exactly([SizeId; 3]),
}

impl TensorId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Schedule {
    /// Those of the setup, then those of a run.
    pub fn launches(&self) -> impl Iterator<Item = &ScheduledLaunch> {
        self.setup.launches.iter().chain(&self.run.launches)
    }

    /// The weights that its kernels read. Some may repeat.
    #[cfg(feature = "compiler")]
    pub fn weights(&self) -> impl Iterator<Item = u32> {
        let windows = self.launches().flat_map(|launch| &launch.bindings).flat_map(|binding| &binding.windows);
        windows.filter_map(|window| if let Backing::Weight(index) = window.of { Some(index) } else { None })
    }
}

impl ScheduledLaunch {
    /// How many times each of its grids is dispatched.
    pub fn repeats(&self, values: &SizeValues) -> Result<usize> {
        let count = self.repeat.map_or(Ok(1), |count| values.count(count))?;
        ensure!(count <= MAX_REPEAT, Limit, "a pass repeats {count} times; the limit is {MAX_REPEAT}");
        Ok(count)
    }

    /// The tensors that it binds, and whether it writes each.
    pub fn tensors(&self) -> impl Iterator<Item = (TensorId, bool)> + '_ {
        let windows = self.bindings.iter().flat_map(|binding| &binding.windows);
        windows.filter_map(|window| Some((window.of.tensor()?, window.is_written)))
    }
}

impl Backing {
    pub fn tensor(self) -> Option<TensorId> {
        match self {
            Backing::Tensor(tensor) => Some(tensor),
            Backing::Weight(_) | Backing::Status(_) => None,
        }
    }
}

impl SizedPort {
    pub fn evaluate(&self, values: &SizeValues) -> Result<Port> {
        let shape: Result<Vec<usize>> = self.shape.iter().map(|&size| values.count(size)).collect();
        let ty = shape.and_then(|shape| TensorType::new(self.dtype, shape));
        Ok(Port { name: self.name.clone(), ty: ty.map_err(|error| error.within(format_args!("{:?}", self.name)))? })
    }
}
