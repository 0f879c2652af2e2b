//! A device's numeric limits.

use serde::{Deserialize, Serialize};

/// A device's numeric limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Limits::each` pairs them with Vulkan's names")]
pub struct Limits {
    pub workgroup_threads: u32,
    pub workgroup_size: [u32; 3],
    pub workgroup_count: [u32; 3],
    pub shared_bytes: u32,
    pub push_constant_bytes: u32,
    pub uniform_buffer_bytes: u64,
    pub storage_buffer_bytes: u64,
    pub storage_buffers: u32,
    pub allocation_bytes: u64,
}

impl Limits {
    /// Each limit with its name in a target file, its name in Vulkan, and its value.
    pub fn each(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> + use<> {
        let (size, count) = (self.workgroup_size.map(u64::from), self.workgroup_count.map(u64::from));
        [
            ("workgroup_threads", "maxComputeWorkGroupInvocations", self.workgroup_threads.into()),
            ("workgroup_size[0]", "maxComputeWorkGroupSize[0]", size[0]),
            ("workgroup_size[1]", "maxComputeWorkGroupSize[1]", size[1]),
            ("workgroup_size[2]", "maxComputeWorkGroupSize[2]", size[2]),
            ("workgroup_count[0]", "maxComputeWorkGroupCount[0]", count[0]),
            ("workgroup_count[1]", "maxComputeWorkGroupCount[1]", count[1]),
            ("workgroup_count[2]", "maxComputeWorkGroupCount[2]", count[2]),
            ("shared_bytes", "maxComputeSharedMemorySize", self.shared_bytes.into()),
            ("push_constant_bytes", "maxPushConstantsSize", self.push_constant_bytes.into()),
            ("uniform_buffer_bytes", "maxUniformBufferRange", self.uniform_buffer_bytes),
            ("storage_buffer_bytes", "maxStorageBufferRange", self.storage_buffer_bytes),
            ("storage_buffers", "maxPerStageDescriptorStorageBuffers", self.storage_buffers.into()),
            ("allocation_bytes", "maxMemoryAllocationSize", self.allocation_bytes),
        ]
        .into_iter()
    }

    /// Each limit that is below what `needs` asks: its two names, its value and the value needed.
    pub(super) fn short_of(&self, needs: &Limits) -> impl Iterator<Item = (&'static str, &'static str, u64, u64)> {
        let pairs =
            self.each().zip(needs.each()).map(|((name, vulkan, has), (.., needed))| (name, vulkan, has, needed));
        pairs.filter(|(.., has, needed)| has < needed)
    }

    /// Combines each limit with its counterpart in `other`. `pick` returns one of its two arguments.
    pub(super) fn zip(&self, other: &Limits, pick: fn(u64, u64) -> u64) -> Limits {
        let small = |a: u32, b: u32| pick(a.into(), b.into()) as u32;
        let axes = |a: [u32; 3], b: [u32; 3]| [0, 1, 2].map(|axis| small(a[axis], b[axis]));
        Limits {
            workgroup_threads: small(self.workgroup_threads, other.workgroup_threads),
            workgroup_size: axes(self.workgroup_size, other.workgroup_size),
            workgroup_count: axes(self.workgroup_count, other.workgroup_count),
            shared_bytes: small(self.shared_bytes, other.shared_bytes),
            push_constant_bytes: small(self.push_constant_bytes, other.push_constant_bytes),
            uniform_buffer_bytes: pick(self.uniform_buffer_bytes, other.uniform_buffer_bytes),
            storage_buffer_bytes: pick(self.storage_buffer_bytes, other.storage_buffer_bytes),
            storage_buffers: small(self.storage_buffers, other.storage_buffers),
            allocation_bytes: pick(self.allocation_bytes, other.allocation_bytes),
        }
    }
}
