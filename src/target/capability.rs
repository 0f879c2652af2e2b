//! SPIR-V's capabilities and extensions, and the features and versions that allow each.

use rspirv::spirv::Capability;

use super::{Feature, Target, Version, suggestion};
use crate::Result;

/// Each capability with the features of which any one allows it. With none, every Vulkan 1.1 device does.
/// Those that a capability implies come with it, because its feature implies theirs.
const CAPABILITIES: &[(Capability, &[Feature])] = {
    use {Capability as C, Feature as F};
    &[
        (C::Matrix, &[]),
        (C::Shader, &[]),
        (C::InputAttachment, &[]),
        (C::Sampled1D, &[]),
        (C::Image1D, &[]),
        (C::SampledBuffer, &[]),
        (C::ImageBuffer, &[]),
        (C::ImageQuery, &[]),
        (C::DerivativeControl, &[]),
        (C::StorageImageExtendedFormats, &[]),
        (C::DeviceGroup, &[]),
        (C::Float16, &[F::Float16]),
        (C::Float64, &[F::Float64]),
        (C::Int8, &[F::Int8]),
        (C::Int16, &[F::Int16]),
        (C::Int64, &[F::Int64]),
        (C::Int64Atomics, &[F::Int64Atomics]),
        (C::AtomicFloat32AddEXT, &[F::Float32AtomicAdd]),
        (C::StorageBuffer8BitAccess, &[F::Storage8]),
        (C::StorageBuffer16BitAccess, &[F::Storage16]),
        (C::DotProduct, &[F::IntegerDotProduct]),
        (C::DotProductInputAll, &[F::IntegerDotProduct]),
        (C::DotProductInput4x8Bit, &[F::IntegerDotProduct]),
        (C::DotProductInput4x8BitPacked, &[F::IntegerDotProduct]),
        (C::VulkanMemoryModel, &[F::MemoryModel]),
        (C::VulkanMemoryModelDeviceScope, &[F::MemoryModelDeviceScope]),
        (C::SignedZeroInfNanPreserve, &[F::PreserveSpecials32, F::PreserveSpecials16, F::PreserveSpecials64]),
        (C::DenormPreserve, &[F::PreserveSubnormals32, F::PreserveSubnormals16, F::PreserveSubnormals64]),
        (C::RoundingModeRTE, &[F::RoundToEven16]),
        (C::GroupNonUniform, &[F::SubgroupBasic]),
        (C::GroupNonUniformVote, &[F::SubgroupVote]),
        (C::GroupNonUniformArithmetic, &[F::SubgroupArithmetic]),
        (C::GroupNonUniformBallot, &[F::SubgroupBallot]),
        (C::GroupNonUniformShuffle, &[F::SubgroupShuffle]),
        (C::GroupNonUniformShuffleRelative, &[F::SubgroupShuffleRelative]),
        (C::GroupNonUniformClustered, &[F::SubgroupClustered]),
        (C::GroupNonUniformQuad, &[F::SubgroupQuad]),
        (C::CooperativeMatrixKHR, &[F::CooperativeMatrix]),
        (C::CooperativeMatrixReductionsNV, &[F::CooperativeMatrix2]),
        (C::CooperativeMatrixConversionsNV, &[F::CooperativeMatrix2]),
        (C::CooperativeMatrixPerElementOperationsNV, &[F::CooperativeMatrix2]),
        (C::CooperativeMatrixTensorAddressingNV, &[F::CooperativeMatrix2]),
        (C::CooperativeMatrixBlockLoadsNV, &[F::CooperativeMatrix2]),
        (C::TensorAddressingNV, &[F::CooperativeMatrix2]),
    ]
};

/// Each extension with the Vulkan 1.x that absorbed it, and the features of which any one brings it earlier.
const EXTENSIONS: &[(&str, Option<u8>, &[Feature])] = {
    use Feature::*;
    &[
        ("SPV_KHR_16bit_storage", Some(1), &[]),
        ("SPV_KHR_device_group", Some(1), &[]),
        ("SPV_KHR_multiview", Some(1), &[]),
        ("SPV_KHR_shader_draw_parameters", Some(1), &[]),
        ("SPV_KHR_storage_buffer_storage_class", Some(1), &[]),
        ("SPV_KHR_variable_pointers", Some(1), &[]),
        ("SPV_EXT_descriptor_indexing", Some(2), &[]),
        ("SPV_KHR_8bit_storage", Some(2), &[Storage8]),
        (
            "SPV_KHR_float_controls",
            Some(2),
            &[
                PreserveSpecials32,
                PreserveSpecials16,
                PreserveSpecials64,
                PreserveSubnormals32,
                PreserveSubnormals16,
                PreserveSubnormals64,
                RoundToEven16,
            ],
        ),
        ("SPV_KHR_physical_storage_buffer", Some(2), &[]),
        ("SPV_KHR_vulkan_memory_model", Some(2), &[MemoryModel]),
        ("SPV_EXT_demote_to_helper_invocation", Some(3), &[]),
        ("SPV_KHR_integer_dot_product", Some(3), &[IntegerDotProduct]),
        ("SPV_KHR_non_semantic_info", Some(3), &[]),
        ("SPV_KHR_terminate_invocation", Some(3), &[]),
        ("SPV_KHR_expect_assume", Some(4), &[]),
        ("SPV_KHR_float_controls2", Some(4), &[]),
        ("SPV_KHR_subgroup_rotate", Some(4), &[]),
        ("SPV_EXT_shader_atomic_float_add", None, &[Float32AtomicAdd]),
        ("SPV_KHR_cooperative_matrix", None, &[CooperativeMatrix]),
        ("SPV_NV_cooperative_matrix2", None, &[CooperativeMatrix2]),
        ("SPV_NV_tensor_addressing", None, &[CooperativeMatrix2]),
    ]
};

/// The ways in which a target can allow something. With neither, no target does.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Allowed {
    pub by_features: &'static [Feature],
    pub since_vulkan: Option<Version>,
}

impl Allowed {
    pub const ALWAYS: Allowed = Allowed { by_features: &[], since_vulkan: Some(Version::new(1, 1)) };

    pub fn by(features: &'static [Feature]) -> Allowed {
        Allowed { by_features: features, since_vulkan: None }
    }

    pub fn capability(capability: Capability) -> Allowed {
        match CAPABILITIES.iter().find(|row| row.0 == capability) {
            Some((_, [])) => Allowed::ALWAYS,
            Some((_, features)) => Allowed::by(features),
            None => Allowed::default(),
        }
    }

    pub fn extension(name: &str) -> Allowed {
        let allowed = |&(_, minor, by_features): &(_, Option<u8>, _)| Allowed {
            by_features,
            since_vulkan: minor.map(|minor| Version::new(1, minor)),
        };
        EXTENSIONS.iter().find(|row| row.0 == name).map(allowed).unwrap_or_default()
    }

    pub fn on(self, target: &Target) -> bool {
        self.is_met(target.vulkan, |feature| target.has(feature))
    }

    pub fn is_met(self, vulkan: Version, has: impl Fn(Feature) -> bool) -> bool {
        self.since_vulkan.is_some_and(|since| since <= vulkan) || self.by_features.iter().copied().any(has)
    }

    /// In how many ways it can be met. Meeting first the needs that leave no choice often settles the rest.
    pub fn ways(self) -> usize {
        self.by_features.len() + usize::from(self.since_vulkan.is_some())
    }

    /// What would allow it, as the end of a message.
    pub fn advice(self) -> String {
        let features = self.by_features.iter().map(|feature| format!("the feature {feature}"));
        let ways: Vec<String> = features.chain(self.since_vulkan.map(|since| format!("Vulkan {since}"))).collect();
        if ways.is_empty() {
            "no kernsmith target offers it".into()
        } else {
            format!("{} would allow it", ways.join(" or "))
        }
    }
}

/// The features that a capability stands for in a target file, with those of the capabilities that it implies.
pub(super) fn features_of(name: &str) -> Result<Vec<Feature>> {
    let row = |capability| CAPABILITIES.iter().find(|row| row.0 == capability);
    let Some(&(capability, features)) = name.parse().ok().and_then(row) else {
        let names: Vec<String> = CAPABILITIES.iter().map(|row| format!("{:?}", row.0)).collect();
        bail!(
            Invalid,
            "{name:?} is not a capability of any target; {}",
            suggestion(name, names.iter().map(String::as_str))
        )
    };
    let implied = rspirv::dr::Operand::Capability(capability).required_capabilities().into_iter().filter_map(row);
    Ok(implied.map(|row| row.1).chain([features]).filter_map(<[Feature]>::first).copied().collect())
}

/// Checks an extension in a target file, which gives nothing without a capability or a version.
pub(super) fn ensure_extension(target: &Target, name: &str) -> Result<()> {
    let names = EXTENSIONS.iter().map(|row| row.0);
    let known = names.clone().any(|known| known == name);
    ensure!(known, Invalid, "{name:?} is not an extension of any target; {}", suggestion(name, names));
    let allowed = Allowed::extension(name);
    ensure!(allowed.on(target), Invalid, "nothing else in the target gives the extension {name}; {}", allowed.advice());
    Ok(())
}

impl Target {
    /// The SPIR-V capabilities that a kernel may declare.
    pub fn capabilities(&self) -> Vec<String> {
        let allowed = CAPABILITIES.iter().filter(|row| Allowed::capability(row.0).on(self));
        allowed.map(|row| format!("{:?}", row.0)).collect()
    }

    /// The SPIR-V extensions that a kernel may declare: those that its features bring or its version has absorbed.
    pub fn extensions(&self) -> Vec<&'static str> {
        EXTENSIONS.iter().map(|row| row.0).filter(|name| Allowed::extension(name).on(self)).collect()
    }
}
