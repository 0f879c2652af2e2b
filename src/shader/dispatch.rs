//! All that a Vulkan program needs, beside a kernel's SPIR-V, to launch it once.

use serde::Serialize;

use crate::spirv::{BindingKind, PushedValue};

/// One dispatch of a [`Shader`](super::Shader).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ShaderLaunch {
    /// The op, its kernel and the tuning values.
    pub kernel: String,
    /// The model's nodes that it computes.
    pub nodes: Vec<String>,
    /// The arguments of `vkCmdDispatch`.
    pub groups: [u32; 3],
    /// The size that its pipeline must require, with full subgroups.
    pub subgroup_size: Option<u32>,
    /// The words for `vkCmdPushConstants`, from offset 0.
    pub push_words: Vec<u32>,
    /// What those words mean.
    pub pushed: Vec<PushedValue>,
    /// The descriptors of set 0.
    pub buffers: Vec<BoundBuffer>,
}

/// The bytes that one descriptor covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BoundBuffer {
    /// Its number in set 0.
    pub binding: u32,
    /// A storage buffer, or a uniform buffer with the values for which the push constants had no room.
    pub kind: BindingKind,
    /// Whether the code reads it.
    pub reads: bool,
    /// Whether the code writes it.
    pub writes: bool,
    /// What lies in it, as the template names that. Each starts at the element that `NAME_OFFSET` gives.
    pub operands: Vec<String>,
    /// The same, as the model names them.
    pub tensors: Vec<String>,
    /// The plan's buffer, such as `scratch0` or `weight2`.
    pub buffer: String,
    /// Where it starts in that buffer.
    pub offset: u64,
    /// Its length.
    pub bytes: u64,
}
