//! What a device can do, as data: kernels are chosen for a target and checked against it.

mod capability;
mod check;
mod feature;
mod file;
mod lacks;
mod least;
mod limits;
mod preset;
mod shapes;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::DType;
pub use crate::spirv::Version;
pub use feature::Feature;
pub use file::Description;
pub(crate) use least::Least;
pub use limits::Limits;

/// The sizes that subgroups take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Subgroup {
    pub size: u32,
    pub min_size: u32,
    pub max_size: u32,
}

/// A subgroup-scope product `[m, k] x [k, n]` that the matrix units offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
#[serde(deny_unknown_fields)]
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

    /// The arithmetic that a slow device of this size does in about a second, which bounds one dispatch.
    #[cfg(feature = "compiler")]
    pub(crate) fn work_per_dispatch(&self) -> u64 {
        20_000_000_000 * u64::from(self.compute_units.unwrap_or(8))
    }
}

/// The end of a message about a misspelt name: the nearest choice, or else all of them.
fn suggestion<'a>(name: &str, choices: impl Iterator<Item = &'a str> + Clone) -> String {
    match crate::spelling::nearest(name, choices.clone()) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None => format!("the choices are {}", choices.collect::<Vec<_>>().join(", ")),
    }
}
