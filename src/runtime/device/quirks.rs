//! Features that a driver reports, and that are better left unused.

use ash::vk::DriverId;

use crate::{runtime::submits::INTEL, target::Feature};

/// What tells one driver and generation of hardware from another.
#[derive(Clone, Copy, Default)]
pub(super) struct Identity {
    pub vendor: u32,
    pub driver: DriverId,
    pub subgroup_size: u32,
    pub min_subgroup_size: u32,
    /// Whether the hardware multiplies four signed bytes by four unsigned ones in one instruction.
    pub has_mixed_dot_product: bool,
}

impl Identity {
    pub fn rules_out(self, feature: Feature) -> bool {
        let is_matrix = matches!(feature, Feature::CooperativeMatrix | Feature::CooperativeMatrix2);
        match self.driver {
            // Mesa 26.2's lavapipe crashes while it compiles kernels that use these, once it has over 8 lanes.
            DriverId::MESA_LLVMPIPE => {
                self.subgroup_size > 8 && (is_matrix || matches!(feature, Feature::Int64 | Feature::Int64Atomics))
            }
            // AMD's own drivers report matrix units on every GPU. They came with RDNA3, as that instruction did.
            DriverId::AMD_PROPRIETARY | DriverId::AMD_OPEN_SOURCE => is_matrix && !self.has_mixed_dot_product,
            // Intel's are slower than plain kernels before Xe2, the first to have no subgroups of 8.
            _ => is_matrix && self.vendor == INTEL && self.min_subgroup_size < 16,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matrix_units_are_off_only_where_they_are_false_or_slow() {
        let amd = |driver, has_mixed_dot_product| Identity { driver, has_mixed_dot_product, ..Identity::default() };
        let intel =
            |driver, min_subgroup_size| Identity { vendor: INTEL, driver, min_subgroup_size, ..Identity::default() };
        let lavapipe =
            |subgroup_size| Identity { driver: DriverId::MESA_LLVMPIPE, subgroup_size, ..Identity::default() };
        let devices = [
            ("RDNA2 on Windows", amd(DriverId::AMD_PROPRIETARY, false), true),
            ("RDNA2 with AMDVLK", amd(DriverId::AMD_OPEN_SOURCE, false), true),
            ("RDNA3 on Windows", amd(DriverId::AMD_PROPRIETARY, true), false),
            ("RADV, which reports the truth", amd(DriverId::MESA_RADV, false), false),
            ("Arc A on Windows", intel(DriverId::INTEL_PROPRIETARY_WINDOWS, 8), true),
            ("Arc A with Mesa", intel(DriverId::INTEL_OPEN_SOURCE_MESA, 8), true),
            ("Arc B", intel(DriverId::INTEL_OPEN_SOURCE_MESA, 16), false),
            ("NVIDIA", Identity { driver: DriverId::NVIDIA_PROPRIETARY, ..Identity::default() }, false),
            ("lavapipe with 8 lanes", lavapipe(8), false),
            ("lavapipe with 16 lanes", lavapipe(16), true),
        ];
        for (name, identity, is_off) in devices {
            assert_eq!(identity.rules_out(Feature::CooperativeMatrix), is_off, "{name}");
            assert!(!identity.rules_out(Feature::Float16), "{name}");
        }
    }
}
