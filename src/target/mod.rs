//! What a device can do, as data: kernels are chosen for a target and checked against it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::DType;

/// A Vulkan or SPIR-V version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    /// The number before the dot.
    pub major: u8,
    /// The number after the dot.
    pub minor: u8,
}

/// Something optional that a device may offer. `needs` in `ops.def` takes these names in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Feature {
    Float16,
    Float64,
    Int8,
    Int16,
    Int64,
    Int64Atomics,
    Float32AtomicAdd,
    Storage8,
    Storage16,
    IntegerDotProduct,
    MemoryModel,
    MemoryModelDeviceScope,
    /// SignedZeroInfNanPreserve, by width.
    PreserveSpecials16,
    PreserveSpecials32,
    PreserveSpecials64,
    /// RoundingModeRTE for 16-bit results, whatever the mode of other widths.
    RoundToEven16,
    SubgroupBasic,
    SubgroupVote,
    SubgroupArithmetic,
    SubgroupBallot,
    SubgroupShuffle,
    SubgroupShuffleRelative,
    SubgroupClustered,
    SubgroupQuad,
    /// A compute pipeline can require a subgroup size, and full subgroups.
    SubgroupSizeControl,
    CooperativeMatrix,
    /// All seven features of VK_NV_cooperative_matrix2.
    CooperativeMatrix2,
    PushDescriptor,
    DedicatedAllocation,
}

/// A device's numeric limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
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

/// The sizes that subgroups take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Subgroup {
    pub size: u32,
    pub min_size: u32,
    pub max_size: u32,
}

/// A subgroup-scope product `[m, k] x [k, n]` that the matrix units offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct MatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub input: DType,
    pub sum: DType,
}

/// Workgroup-scope products: with `threads` in a workgroup, any multiples of `m`, `n` and `k` up to `max_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct WorkgroupMatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub input: DType,
    pub sum: DType,
    pub threads: u32,
    pub max_size: u32,
    /// Shared memory that the driver keeps for itself in a kernel that uses these.
    pub reserved_shared_bytes: u32,
}

/// A description of a device, or of the least that a class of devices offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Target {
    pub name: String,
    /// The device's and the driver's names, where this was read from a device.
    pub device: Option<String>,
    pub driver: Option<String>,
    pub vulkan: Version,
    pub spirv: Version,
    pub features: BTreeSet<Feature>,
    pub limits: Limits,
    pub subgroup: Subgroup,
    pub matrices: Vec<MatrixShape>,
    pub workgroup_matrices: Vec<WorkgroupMatrixShape>,
    /// Multiprocessors or compute units, where known. It guides the choice of tiles and is never required.
    pub compute_units: Option<u32>,
}

impl Target {
    /// Whether the target offers `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}
