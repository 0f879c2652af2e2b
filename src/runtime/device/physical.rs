//! A physical device, and its description as a [`Target`]. Nothing here makes a logical device.

use std::{collections::BTreeSet, ffi::CStr, sync::Arc};

use ash::{amd, nv, vk};

use super::{
    features::{DOT_PRODUCT, DRIVER, Extension, FLOAT_CONTROLS, MAINTENANCE4, SIZE_CONTROL, never_core},
    instance::{self, API_VERSION, INSTALL_DRIVER, Instance},
    quirks::Identity,
};
use crate::{
    Result, Target,
    target::{Feature, Limits, Subgroup, Version},
};

#[derive(Clone)]
pub(in crate::runtime) struct Physical {
    pub instance: Arc<Instance>,
    pub raw: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub queue_family: u32,
    /// How many bits of a timestamp count; 0 where the queue has none.
    pub timestamp_bits: u32,
    /// The version of Vulkan that both the device and this runtime have.
    pub(super) version: u32,
    extensions: Vec<vk::ExtensionProperties>,
}

impl Physical {
    /// Every device that has Vulkan 1.1 and can compute. There is at least one.
    pub(super) fn all(instance: &Arc<Instance>) -> Result<Vec<Self>> {
        // SAFETY: the instance is alive.
        let listed = unsafe { instance.raw.enumerate_physical_devices() }.unwrap_or_default();
        let usable: Vec<_> = listed.into_iter().filter_map(|raw| Self::new(instance, raw, API_VERSION)).collect();
        ensure!(!usable.is_empty(), NoDevice, "there is no device with Vulkan 1.1 or later; {INSTALL_DRIVER}");
        Ok(usable)
    }

    /// One of the devices of another's instance, which was made for `api_version`.
    pub fn borrowed(
        entry: &ash::Entry,
        instance: &ash::Instance,
        api_version: u32,
        raw: vk::PhysicalDevice,
    ) -> Result<Self> {
        ensure!(api_version >= vk::API_VERSION_1_1, Unsupported, "create the instance for Vulkan 1.1 or later");
        let found = Self::new(&Arc::new(Instance::borrowed(entry, instance)), raw, api_version.min(API_VERSION));
        found.ok_or_else(|| error!(NoDevice, "this device lacks Vulkan 1.1, or cannot compute"))
    }

    /// Whether its work runs on the host's own cores.
    pub fn is_software(&self) -> bool {
        self.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    /// The same device, with its commands recorded for another family of queues.
    pub fn with_queue_family(&self, queue_family: u32) -> Result<Self> {
        // SAFETY: `raw` is one of this instance's devices.
        let families = unsafe { self.instance.raw.get_physical_device_queue_family_properties(self.raw) };
        let family = families.get(queue_family as usize).filter(|it| it.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let family =
            family.ok_or_else(|| error!(Invalid, "queue family {queue_family} is not one that can compute"))?;
        Ok(Self { queue_family, timestamp_bits: family.timestamp_valid_bits, ..self.clone() })
    }

    fn new(instance: &Arc<Instance>, raw: vk::PhysicalDevice, api_version: u32) -> Option<Self> {
        // SAFETY: `raw` is one of this instance's devices.
        let (properties, memory, families, extensions) = unsafe {
            (
                instance.raw.get_physical_device_properties(raw),
                instance.raw.get_physical_device_memory_properties(raw),
                instance.raw.get_physical_device_queue_family_properties(raw),
                instance.raw.enumerate_device_extension_properties(raw).ok()?,
            )
        };
        let (queue_family, family) =
            (0..).zip(families).find(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
        let (version, timestamp_bits) = (properties.api_version.min(api_version), family.timestamp_valid_bits);
        let instance = instance.clone();
        (version >= vk::API_VERSION_1_1).then_some(Self {
            instance,
            raw,
            properties,
            memory,
            queue_family,
            timestamp_bits,
            version,
            extensions,
        })
    }

    pub fn name(&self) -> String {
        text(self.properties.device_name_as_c_str().ok())
    }

    pub(super) fn offers(&self, extension: Extension) -> bool {
        self.version >= extension.core || instance::lists(&self.extensions, extension.name)
    }

    /// One struct of properties, which the device must know.
    pub(super) fn query<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(&self) -> T {
        let mut properties = T::default();
        let mut head = vk::PhysicalDeviceProperties2::default().push_next(&mut properties);
        // SAFETY: the chain is one struct that extends its head.
        unsafe { self.instance.raw.get_physical_device_properties2(self.raw, &mut head) };
        properties
    }

    fn query_if<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(&self, extension: Extension) -> Option<T> {
        self.offers(extension).then(|| self.query())
    }

    pub fn probe(&self) -> Result<Target> {
        let features = self.features();
        let has = |feature| features.contains(&feature);
        let size = self.query::<vk::PhysicalDeviceSubgroupProperties>().subgroup_size;
        let sizes = self.query_if::<vk::PhysicalDeviceSubgroupSizeControlProperties>(SIZE_CONTROL);
        let (min_size, max_size) =
            sizes.map_or((size, size), |sizes| (sizes.min_subgroup_size, sizes.max_subgroup_size));
        let minor = vk::api_version_minor(self.version) as u8;
        Ok(Target {
            name: "device".into(),
            device: Some(self.name()),
            driver: Some(self.driver()),
            vulkan: Version { major: 1, minor },
            spirv: Version { major: 1, minor: [0, 3, 5, 6, 6][minor as usize] },
            limits: self.limits(),
            subgroup: Subgroup { size, min_size, max_size },
            matrices: if has(Feature::CooperativeMatrix) { self.matrices()? } else { Vec::new() },
            workgroup_matrices: if has(Feature::CooperativeMatrix2) { self.workgroup_matrices()? } else { Vec::new() },
            compute_units: self.compute_units(),
            features,
        })
    }

    fn features(&self) -> BTreeSet<Feature> {
        use vk::{ShaderFloatControlsIndependence as Independence, SubgroupFeatureFlags as Operations};
        let in_compute = |stages: vk::ShaderStageFlags| stages.contains(vk::ShaderStageFlags::COMPUTE);
        let floats: vk::PhysicalDeviceFloatControlsProperties = self.query_if(FLOAT_CONTROLS).unwrap_or_default();
        let subnormals_apart = floats.denorm_behavior_independence;
        let mut features = self.switchable_features();
        features.retain(|feature| match feature {
            Feature::PreserveSpecials16 => floats.shader_signed_zero_inf_nan_preserve_float16 == vk::TRUE,
            Feature::PreserveSpecials32 => floats.shader_signed_zero_inf_nan_preserve_float32 == vk::TRUE,
            Feature::PreserveSpecials64 => floats.shader_signed_zero_inf_nan_preserve_float64 == vk::TRUE,
            Feature::PreserveSubnormals16 => {
                floats.shader_denorm_preserve_float16 == vk::TRUE && subnormals_apart == Independence::ALL
            }
            Feature::PreserveSubnormals32 => {
                floats.shader_denorm_preserve_float32 == vk::TRUE && subnormals_apart != Independence::NONE
            }
            Feature::PreserveSubnormals64 => {
                floats.shader_denorm_preserve_float64 == vk::TRUE && subnormals_apart == Independence::ALL
            }
            Feature::RoundToEven16 => {
                floats.shader_rounding_mode_rte_float16 == vk::TRUE
                    && floats.rounding_mode_independence == Independence::ALL
            }
            Feature::SubgroupSizeControl => in_compute(
                self.query::<vk::PhysicalDeviceSubgroupSizeControlProperties>().required_subgroup_size_stages,
            ),
            Feature::CooperativeMatrix | Feature::CooperativeMatrix2 => in_compute(
                self.query::<vk::PhysicalDeviceCooperativeMatrixPropertiesKHR>().cooperative_matrix_supported_stages,
            ),
            _ => true,
        });

        let subgroups: vk::PhysicalDeviceSubgroupProperties = self.query();
        for (operations, feature) in [
            (Operations::BASIC, Feature::SubgroupBasic),
            (Operations::VOTE, Feature::SubgroupVote),
            (Operations::ARITHMETIC, Feature::SubgroupArithmetic),
            (Operations::BALLOT, Feature::SubgroupBallot),
            (Operations::SHUFFLE, Feature::SubgroupShuffle),
            (Operations::SHUFFLE_RELATIVE, Feature::SubgroupShuffleRelative),
            (Operations::CLUSTERED, Feature::SubgroupClustered),
            (Operations::QUAD, Feature::SubgroupQuad),
        ] {
            if in_compute(subgroups.supported_stages) && subgroups.supported_operations.contains(operations) {
                features.insert(feature);
            }
        }
        let identity = self.identity();
        features.retain(|&feature| !identity.rules_out(feature));
        // Part of Vulkan 1.1.
        features.insert(Feature::DedicatedAllocation);
        features
    }

    /// lavapipe takes a subgroup's barrier for the workgroup's, and so goes wrong if subgroups pass different numbers
    /// of them. It needs none, since each is one stream of instructions.
    pub fn mistakes_subgroup_barriers(&self) -> bool {
        self.identity().driver == vk::DriverId::MESA_LLVMPIPE
    }

    fn identity(&self) -> Identity {
        let driver: vk::PhysicalDeviceDriverProperties = self.query_if(DRIVER).unwrap_or_default();
        let sizes: vk::PhysicalDeviceSubgroupSizeControlProperties = self.query_if(SIZE_CONTROL).unwrap_or_default();
        let dot: vk::PhysicalDeviceShaderIntegerDotProductProperties = self.query_if(DOT_PRODUCT).unwrap_or_default();
        Identity {
            vendor: self.properties.vendor_id,
            driver: driver.driver_id,
            subgroup_size: self.query::<vk::PhysicalDeviceSubgroupProperties>().subgroup_size,
            min_subgroup_size: sizes.min_subgroup_size,
            has_mixed_dot_product: dot.integer_dot_product4x8_bit_packed_mixed_signedness_accelerated == vk::TRUE,
        }
    }

    fn limits(&self) -> Limits {
        let limits = &self.properties.limits;
        Limits {
            workgroup_threads: limits.max_compute_work_group_invocations,
            workgroup_size: limits.max_compute_work_group_size,
            workgroup_count: limits.max_compute_work_group_count,
            shared_bytes: limits.max_compute_shared_memory_size,
            push_constant_bytes: limits.max_push_constants_size,
            uniform_buffer_bytes: limits.max_uniform_buffer_range.into(),
            storage_buffer_bytes: limits.max_storage_buffer_range.into(),
            storage_buffers: limits
                .max_per_stage_descriptor_storage_buffers
                .min(limits.max_descriptor_set_storage_buffers),
            allocation_bytes: self.allocation_bytes(),
        }
    }

    /// The most that one allocation, and one buffer in it, may hold.
    pub fn allocation_bytes(&self) -> u64 {
        let buffers = self.query_if::<vk::PhysicalDeviceMaintenance4Properties>(MAINTENANCE4);
        let allocation = self.query::<vk::PhysicalDeviceMaintenance3Properties>().max_memory_allocation_size;
        buffers.map_or(allocation, |buffers| allocation.min(buffers.max_buffer_size))
    }

    /// The most subgroups in a workgroup that requires their size, on a device with that feature.
    pub fn max_subgroups(&self) -> u32 {
        self.query::<vk::PhysicalDeviceSubgroupSizeControlProperties>().max_compute_workgroup_subgroups
    }

    fn driver(&self) -> String {
        match self.query_if::<vk::PhysicalDeviceDriverProperties>(DRIVER) {
            Some(driver) => {
                format!("{} {}", text(driver.driver_name_as_c_str().ok()), text(driver.driver_info_as_c_str().ok()))
            }
            None => format!("version {:#x}", self.properties.driver_version),
        }
    }

    pub fn compute_units(&self) -> Option<u32> {
        let nvidia =
            self.query_if::<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>(never_core(nv::shader_sm_builtins::NAME));
        let amd =
            self.query_if::<vk::PhysicalDeviceShaderCorePropertiesAMD>(never_core(amd::shader_core_properties::NAME));
        let amd = amd.map(|amd| {
            amd.shader_engine_count * amd.shader_arrays_per_engine_count * amd.compute_units_per_shader_array
        });
        nvidia.map(|nvidia| nvidia.shader_sm_count).or(amd)
    }
}

fn text(name: Option<&CStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}
