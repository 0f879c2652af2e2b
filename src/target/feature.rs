//! The optional things that a device may offer.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::suggestion;
use crate::{Error, Result};

macro_rules! features {
    ($($(#[$doc:meta])* $feature:ident = $name:literal,)*) => {
        /// Something optional that a device may offer. `needs` in `ops.def` takes these names in snake case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&str")]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "most are named after Vulkan's features")]
        pub enum Feature {
            $($(#[$doc])* $feature,)*
        }

        impl Feature {
            /// Every feature.
            pub const ALL: &[Feature] = &[$(Feature::$feature),*];

            /// Its name in snake case.
            pub fn name(self) -> &'static str {
                match self {
                    $(Feature::$feature => $name,)*
                }
            }
        }
    };
}

features! {
    Float16 = "float16",
    Float64 = "float64",
    Int8 = "int8",
    Int16 = "int16",
    Int64 = "int64",
    /// In storage buffers.
    Int64Atomics = "int64_atomics",
    /// In storage buffers.
    Float32AtomicAdd = "float32_atomic_add",
    Storage8 = "storage8",
    Storage16 = "storage16",
    IntegerDotProduct = "integer_dot_product",
    MemoryModel = "memory_model",
    MemoryModelDeviceScope = "memory_model_device_scope",
    /// SignedZeroInfNanPreserve, by width.
    PreserveSpecials16 = "preserve_specials16",
    PreserveSpecials32 = "preserve_specials32",
    PreserveSpecials64 = "preserve_specials64",
    /// DenormPreserve, by width, whatever the mode of other widths.
    PreserveSubnormals16 = "preserve_subnormals16",
    PreserveSubnormals32 = "preserve_subnormals32",
    PreserveSubnormals64 = "preserve_subnormals64",
    /// RoundingModeRTE for 16-bit results, whatever the mode of other widths.
    RoundToEven16 = "round_to_even16",
    /// Vulkan's `maintenance4`, for the execution mode LocalSizeId.
    LocalSizeId = "local_size_id",
    SubgroupBasic = "subgroup_basic",
    SubgroupVote = "subgroup_vote",
    SubgroupArithmetic = "subgroup_arithmetic",
    SubgroupBallot = "subgroup_ballot",
    SubgroupShuffle = "subgroup_shuffle",
    SubgroupShuffleRelative = "subgroup_shuffle_relative",
    SubgroupClustered = "subgroup_clustered",
    SubgroupQuad = "subgroup_quad",
    /// Vulkan's `shaderSubgroupExtendedTypes`: subgroup operations on f16 and on 8-, 16- and 64-bit integers.
    SubgroupExtendedTypes = "subgroup_extended_types",
    /// A compute pipeline can require a subgroup size, and full subgroups.
    SubgroupSizeControl = "subgroup_size_control",
    CooperativeMatrix = "cooperative_matrix",
    /// All seven features of VK_NV_cooperative_matrix2.
    CooperativeMatrix2 = "cooperative_matrix2",
    PushDescriptor = "push_descriptor",
    DedicatedAllocation = "dedicated_allocation",
}

impl Feature {
    /// The feature that this one builds on.
    fn base(self) -> Option<Feature> {
        use Feature::*;
        match self {
            Int64Atomics => Some(Int64),
            MemoryModelDeviceScope | CooperativeMatrix => Some(MemoryModel),
            CooperativeMatrix2 => Some(CooperativeMatrix),
            SubgroupVote
            | SubgroupArithmetic
            | SubgroupBallot
            | SubgroupShuffle
            | SubgroupShuffleRelative
            | SubgroupClustered
            | SubgroupQuad => Some(SubgroupBasic),
            _ => None,
        }
    }

    /// These features, and all that they imply.
    pub(super) fn with_implied(features: impl IntoIterator<Item = Feature>) -> BTreeSet<Feature> {
        features.into_iter().flat_map(|feature| std::iter::successors(Some(feature), |it| it.base())).collect()
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Feature {
    type Err = Error;

    fn from_str(text: &str) -> Result<Feature> {
        let all = Feature::ALL.iter().copied();
        let unknown =
            || error!(Invalid, "{text:?} is not a feature; {}", suggestion(text, all.clone().map(Feature::name)));
        all.clone().find(|feature| feature.name() == text).ok_or_else(unknown)
    }
}

impl TryFrom<String> for Feature {
    type Error = Error;

    fn try_from(text: String) -> Result<Feature> {
        text.parse()
    }
}

impl From<Feature> for &'static str {
    fn from(feature: Feature) -> &'static str {
        feature.name()
    }
}
