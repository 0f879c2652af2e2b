//! The shapes that matrix units offer, and the structs of VK_NV_cooperative_matrix2, which ash does not have.

use std::{ffi::c_void, mem, ptr};

use ash::{khr, vk};

use super::Physical;
use crate::{
    DType, Result,
    runtime::gpu::driver_error,
    target::{MatrixShape, WorkgroupMatrixShape},
};

/// Declares a struct that starts with Vulkan's `sType` and `pNext`.
macro_rules! vulkan_struct {
    ($(#[$doc:meta])* $name:ident = $s_type:literal { $($field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        pub(super) struct $name {
            s_type: vk::StructureType,
            p_next: *mut c_void,
            $(pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                let s_type = vk::StructureType::from_raw($s_type);
                Self { s_type, p_next: ptr::null_mut(), $($field: Default::default(),)* }
            }
        }
    };
}

vulkan_struct! {
    /// VkPhysicalDeviceCooperativeMatrix2FeaturesNV
    Matrix2Features = 1_000_593_000 {
        workgroup_scope: vk::Bool32,
        flexible_dimensions: vk::Bool32,
        reductions: vk::Bool32,
        conversions: vk::Bool32,
        per_element_operations: vk::Bool32,
        tensor_addressing: vk::Bool32,
        block_loads: vk::Bool32,
    }
}

vulkan_struct! {
    /// VkCooperativeMatrixFlexibleDimensionsPropertiesNV
    FlexibleDimensions = 1_000_593_001 {
        m_granularity: u32,
        n_granularity: u32,
        k_granularity: u32,
        a_type: vk::ComponentTypeKHR,
        b_type: vk::ComponentTypeKHR,
        c_type: vk::ComponentTypeKHR,
        result_type: vk::ComponentTypeKHR,
        saturating_accumulation: vk::Bool32,
        scope: vk::ScopeKHR,
        workgroup_invocations: u32,
    }
}

vulkan_struct! {
    /// VkPhysicalDeviceCooperativeMatrix2PropertiesNV
    Matrix2Properties = 1_000_593_002 {
        max_workgroup_size: u32,
        max_dimension: u32,
        reserved_shared_memory: u32,
    }
}

// SAFETY: it has the layout that the specification gives, and extends this struct there.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Matrix2Features {}
// SAFETY: as above.
unsafe impl vk::ExtendsPhysicalDeviceProperties2 for Matrix2Properties {}

type GetFlexibleDimensions =
    unsafe extern "system" fn(vk::PhysicalDevice, *mut u32, *mut FlexibleDimensions) -> vk::Result;

impl Physical {
    /// The subgroup-scope shapes of a device that has VK_KHR_cooperative_matrix.
    pub(super) fn matrices(&self) -> Result<Vec<MatrixShape>> {
        let extension = khr::cooperative_matrix::Instance::new(&self.instance.entry, &self.instance.raw);
        // SAFETY: the device has the extension.
        let listed = unsafe { extension.get_physical_device_cooperative_matrix_properties(self.raw) };
        let listed = listed.map_err(|cause| driver_error("list the matrix shapes", cause))?;
        let shape = |found: &vk::CooperativeMatrixPropertiesKHR| {
            let types = [found.a_type, found.b_type, found.c_type, found.result_type];
            let (input, sum) = plain_types(types, found.saturating_accumulation)?;
            Some(MatrixShape { m: found.m_size, n: found.n_size, k: found.k_size, input, sum })
        };
        Ok(listed.iter().filter(|found| found.scope == vk::ScopeKHR::SUBGROUP).filter_map(shape).collect())
    }

    /// The workgroup-scope shapes of a device that has VK_NV_cooperative_matrix2.
    pub(super) fn workgroup_matrices(&self) -> Result<Vec<WorkgroupMatrixShape>> {
        let limits: Matrix2Properties = self.query();
        let shape = |found: &FlexibleDimensions| {
            let types = [found.a_type, found.b_type, found.c_type, found.result_type];
            let (input, sum) = plain_types(types, found.saturating_accumulation)?;
            Some(WorkgroupMatrixShape {
                m: found.m_granularity,
                n: found.n_granularity,
                k: found.k_granularity,
                input,
                sum,
                threads: found.workgroup_invocations,
                max_size: limits.max_dimension,
                reserved_shared_bytes: limits.reserved_shared_memory,
            })
        };
        let usable = |found: &&FlexibleDimensions| {
            found.scope == vk::ScopeKHR::WORKGROUP && found.workgroup_invocations <= limits.max_workgroup_size
        };
        let listed = self.flexible_dimensions().map_err(|cause| driver_error("list the matrix shapes", cause))?;
        Ok(listed.iter().filter(usable).filter_map(shape).collect())
    }

    fn flexible_dimensions(&self) -> Result<Vec<FlexibleDimensions>, vk::Result> {
        let name = c"vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV";
        // SAFETY: the function has this type in the specification, and fills at most `count` structs.
        unsafe {
            let Some(get) = self.instance.entry.get_instance_proc_addr(self.instance.raw.handle(), name.as_ptr())
            else {
                return Ok(Vec::new());
            };
            let get = mem::transmute::<unsafe extern "system" fn(), GetFlexibleDimensions>(get);
            let mut count = 0;
            get(self.raw, &mut count, ptr::null_mut()).result()?;
            let mut listed = vec![FlexibleDimensions::default(); count as usize];
            get(self.raw, &mut count, listed.as_mut_ptr()).result()?;
            listed.truncate(count as usize);
            Ok(listed)
        }
    }
}

/// The input and sum types of a product whose factors agree, whose sums agree, and which does not saturate.
fn plain_types([a, b, c, result]: [vk::ComponentTypeKHR; 4], saturating: vk::Bool32) -> Option<(DType, DType)> {
    use DType::*;
    // In the order of VkComponentTypeKHR. Its bfloat16 is left out, since no `Feature` enables that type.
    const TYPES: [DType; 11] = [F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64];
    let dtype = |component: vk::ComponentTypeKHR| TYPES.get(component.as_raw() as usize).copied();
    dtype(a).zip(dtype(c)).filter(|_| a == b && c == result && saturating == vk::FALSE)
}
