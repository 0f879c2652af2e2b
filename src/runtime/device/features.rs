//! Each [`Feature`] as Vulkan's own switches. One table serves both to ask a device and to enable.

use std::{collections::BTreeSet, ffi::CStr};

use ash::{ext, khr, vk};

use super::{Physical, matrices};
use crate::{Result, Target, runtime::gpu::driver_error, target::Feature};

/// An extension, and the version of Vulkan that absorbed it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Extension {
    pub name: &'static CStr,
    pub core: u32,
}

const fn since(core: u32, name: &'static CStr) -> Extension {
    Extension { name, core }
}

pub(super) const fn never_core(name: &'static CStr) -> Extension {
    since(u32::MAX, name)
}

const STORAGE16: Extension = since(vk::API_VERSION_1_1, khr::_16bit_storage::NAME);
const STORAGE8: Extension = since(vk::API_VERSION_1_2, khr::_8bit_storage::NAME);
const FLOAT16_INT8: Extension = since(vk::API_VERSION_1_2, khr::shader_float16_int8::NAME);
const ATOMIC_INT64: Extension = since(vk::API_VERSION_1_2, khr::shader_atomic_int64::NAME);
const MEMORY_MODEL: Extension = since(vk::API_VERSION_1_2, khr::vulkan_memory_model::NAME);
const SUBGROUP_TYPES: Extension = since(vk::API_VERSION_1_2, khr::shader_subgroup_extended_types::NAME);
pub(super) const DOT_PRODUCT: Extension = since(vk::API_VERSION_1_3, khr::shader_integer_dot_product::NAME);
const ATOMIC_FLOAT: Extension = never_core(ext::shader_atomic_float::NAME);
const MATRIX: Extension = never_core(khr::cooperative_matrix::NAME);
const MATRIX2: Extension = never_core(c"VK_NV_cooperative_matrix2");
const STATISTICS: Extension = never_core(khr::pipeline_executable_properties::NAME);
const PORTABILITY: Extension = never_core(khr::portability_subset::NAME);
pub(super) const DRIVER: Extension = since(vk::API_VERSION_1_2, khr::driver_properties::NAME);
pub(super) const FLOAT_CONTROLS: Extension = since(vk::API_VERSION_1_2, khr::shader_float_controls::NAME);
pub(super) const SIZE_CONTROL: Extension = since(vk::API_VERSION_1_3, ext::subgroup_size_control::NAME);
pub(super) const MAINTENANCE4: Extension = since(vk::API_VERSION_1_3, khr::maintenance4::NAME);

/// Finds one switch among all of them.
type Switch = for<'a> fn(&'a mut Switches) -> &'a mut vk::Bool32;

/// A feature that a logical device must enable.
struct Row {
    feature: Feature,
    extension: Option<Extension>,
    /// A device has the feature if it has all of these.
    required: &'static [Switch],
}

const fn row(feature: Feature, extension: Option<Extension>, required: &'static [Switch]) -> Row {
    Row { feature, extension, required }
}

#[rustfmt::skip]
const TABLE: &[Row] = &[
    row(Feature::Float64, None, &[|s| &mut s.core.shader_float64]),
    row(Feature::Int16, None, &[|s| &mut s.core.shader_int16]),
    row(Feature::Int64, None, &[|s| &mut s.core.shader_int64]),
    row(Feature::Float16, Some(FLOAT16_INT8), &[|s| &mut s.float16_int8.shader_float16]),
    row(Feature::Int8, Some(FLOAT16_INT8), &[|s| &mut s.float16_int8.shader_int8]),
    row(Feature::Int64Atomics, Some(ATOMIC_INT64), &[|s| &mut s.atomic_int64.shader_buffer_int64_atomics]),
    row(Feature::Float32AtomicAdd, Some(ATOMIC_FLOAT), &[|s| &mut s.atomic_float.shader_buffer_float32_atomic_add]),
    row(Feature::Storage8, Some(STORAGE8), &[|s| &mut s.storage8.storage_buffer8_bit_access]),
    row(Feature::Storage16, Some(STORAGE16), &[|s| &mut s.storage16.storage_buffer16_bit_access]),
    row(Feature::LocalSizeId, Some(MAINTENANCE4), &[|s| &mut s.maintenance4.maintenance4]),
    row(Feature::SubgroupExtendedTypes, Some(SUBGROUP_TYPES), &[
        |s| &mut s.subgroup_types.shader_subgroup_extended_types,
    ]),
    row(Feature::IntegerDotProduct, Some(DOT_PRODUCT), &[|s| &mut s.dot_product.shader_integer_dot_product]),
    row(Feature::MemoryModel, Some(MEMORY_MODEL), &[|s| &mut s.memory_model.vulkan_memory_model]),
    row(Feature::MemoryModelDeviceScope, Some(MEMORY_MODEL), &[
        |s| &mut s.memory_model.vulkan_memory_model_device_scope,
    ]),
    row(Feature::SubgroupSizeControl, Some(SIZE_CONTROL), &[
        |s| &mut s.size_control.subgroup_size_control,
        |s| &mut s.size_control.compute_full_subgroups,
    ]),
    row(Feature::CooperativeMatrix, Some(MATRIX), &[|s| &mut s.matrix.cooperative_matrix]),
    row(Feature::CooperativeMatrix2, Some(MATRIX2), &[
        |s| &mut s.matrix2.workgroup_scope,
        |s| &mut s.matrix2.flexible_dimensions,
        |s| &mut s.matrix2.reductions,
        |s| &mut s.matrix2.conversions,
        |s| &mut s.matrix2.per_element_operations,
        |s| &mut s.matrix2.tensor_addressing,
        |s| &mut s.matrix2.block_loads,
    ]),
    row(Feature::PreserveSpecials16, Some(FLOAT_CONTROLS), &[]),
    row(Feature::PreserveSpecials32, Some(FLOAT_CONTROLS), &[]),
    row(Feature::PreserveSpecials64, Some(FLOAT_CONTROLS), &[]),
    row(Feature::PreserveSubnormals16, Some(FLOAT_CONTROLS), &[]),
    row(Feature::PreserveSubnormals32, Some(FLOAT_CONTROLS), &[]),
    row(Feature::PreserveSubnormals64, Some(FLOAT_CONTROLS), &[]),
    row(Feature::RoundToEven16, Some(FLOAT_CONTROLS), &[]),
    row(Feature::PushDescriptor, Some(never_core(khr::push_descriptor::NAME)), &[]),
];

/// Declares Vulkan's feature structs, each with the extension that brings it.
macro_rules! switches {
    ($($field:ident: $type:ty = $extension:expr,)*) => {
        #[derive(Default)]
        struct Switches {
            core: vk::PhysicalDeviceFeatures,
            $($field: $type,)*
        }

        impl Switches {
            /// Chains the structs of the wanted extensions. It may be called once.
            fn chain(&mut self, wanted: impl Fn(Extension) -> bool) -> vk::PhysicalDeviceFeatures2<'_> {
                let mut head = vk::PhysicalDeviceFeatures2::default().features(self.core);
                $(if wanted($extension) {
                    head = head.push_next(&mut self.$field);
                })*
                head
            }
        }
    };
}

switches! {
    storage16: vk::PhysicalDevice16BitStorageFeatures<'static> = STORAGE16,
    storage8: vk::PhysicalDevice8BitStorageFeatures<'static> = STORAGE8,
    float16_int8: vk::PhysicalDeviceShaderFloat16Int8Features<'static> = FLOAT16_INT8,
    atomic_int64: vk::PhysicalDeviceShaderAtomicInt64Features<'static> = ATOMIC_INT64,
    atomic_float: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static> = ATOMIC_FLOAT,
    memory_model: vk::PhysicalDeviceVulkanMemoryModelFeatures<'static> = MEMORY_MODEL,
    subgroup_types: vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures<'static> = SUBGROUP_TYPES,
    dot_product: vk::PhysicalDeviceShaderIntegerDotProductFeatures<'static> = DOT_PRODUCT,
    size_control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static> = SIZE_CONTROL,
    maintenance4: vk::PhysicalDeviceMaintenance4Features<'static> = MAINTENANCE4,
    matrix: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static> = MATRIX,
    matrix2: matrices::Matrix2Features = MATRIX2,
    statistics: vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR<'static> = STATISTICS,
}

/// Those of `needs` that a logical device must enable, with what they depend on.
pub(in crate::runtime) fn to_enable(needs: &BTreeSet<Feature>, device: &Target) -> BTreeSet<Feature> {
    let mut features: BTreeSet<_> = TABLE.iter().map(|row| row.feature).filter(|found| needs.contains(found)).collect();
    // Once the memory model is on, even a kernel that does not use it needs device scope for plain atomics.
    let chain = [
        Feature::CooperativeMatrix2,
        Feature::CooperativeMatrix,
        Feature::MemoryModel,
        Feature::MemoryModelDeviceScope,
    ];
    let implied = chain.into_iter().skip_while(|feature| !needs.contains(feature));
    features.extend(implied.filter(|&feature| device.has(feature)));
    features
}

impl Physical {
    fn switches(&self) -> Switches {
        let mut switches = Switches::default();
        let mut head = switches.chain(|extension| self.offers(extension));
        // SAFETY: the chain holds only structs of extensions that the device has.
        unsafe { self.instance.raw.get_physical_device_features2(self.raw, &mut head) };
        switches.core = head.features;
        switches
    }

    /// The features whose extension and switches the device has. Properties can still rule some out.
    pub(super) fn switchable_features(&self) -> BTreeSet<Feature> {
        let mut switches = self.switches();
        let offered = TABLE.iter().filter(|row| row.extension.is_none_or(|extension| self.offers(extension)));
        let offered = offered.filter(|row| row.required.iter().all(|switch| *switch(&mut switches) == vk::TRUE));
        offered.map(|row| row.feature).collect()
    }

    pub fn has_statistics(&self) -> bool {
        self.switches().statistics.pipeline_executable_info == vk::TRUE
    }

    /// Lends `then` the extensions and the chain of switches that enable `features`.
    pub fn with_switches<T>(
        &self,
        features: &BTreeSet<Feature>,
        statistics: bool,
        then: impl FnOnce(Vec<&'static CStr>, vk::PhysicalDeviceFeatures2<'_>) -> T,
    ) -> T {
        let (mut enabled, mut extensions) = (Switches::default(), Vec::new());
        for row in TABLE.iter().filter(|row| features.contains(&row.feature)) {
            extensions.extend(row.extension);
            row.required.iter().for_each(|switch| *switch(&mut enabled) = vk::TRUE);
        }
        extensions.extend(self.offers(PORTABILITY).then_some(PORTABILITY));
        enabled.statistics.pipeline_executable_info = statistics.into();
        extensions.extend(statistics.then_some(STATISTICS));

        let names: BTreeSet<_> =
            extensions.iter().filter(|found| found.core > self.version).map(|found| found.name).collect();
        then(names.into_iter().collect(), enabled.chain(|extension| extensions.contains(&extension)))
    }

    /// Makes a logical device with one queue. Robust buffer access stays off.
    pub fn create_device(&self, features: &BTreeSet<Feature>, statistics: bool) -> Result<ash::Device> {
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(self.queue_family).queue_priorities(&[1.0])];
        let created = self.with_switches(features, statistics, |names, mut head| {
            let names: Vec<_> = names.into_iter().map(CStr::as_ptr).collect();
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
            // SAFETY: everything that `info` points to outlives the call.
            unsafe { self.instance.raw.create_device(self.raw, &info.push_next(&mut head), None) }
        });
        created.map_err(|cause| driver_error("open the device", cause))
    }
}
