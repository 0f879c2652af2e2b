//! Comparing a device with what a program needs.

use super::{Feature, Subgroup, Target};

impl Target {
    /// What this target is missing of `needs`, one phrase for each thing. Empty if it can run the program.
    pub fn lacks(&self, needs: &Target) -> Vec<String> {
        let mut missing = Vec::new();
        for (name, has, needed) in [("Vulkan", self.vulkan, needs.vulkan), ("SPIR-V", self.spirv, needs.spirv)] {
            missing.extend((has < needed).then(|| format!("{name} {needed} (it has {has})")));
        }
        missing.extend(needs.features.difference(&self.features).map(|feature| format!("the feature {feature}")));

        let mut limits = needs.limits.clone();
        let mut extra_reserve = 0;
        for needed in &needs.workgroup_matrices {
            match self.workgroup_matrices.iter().find(|shape| shape.covers(needed)) {
                Some(shape) => {
                    extra_reserve =
                        shape.reserved_shared_bytes.saturating_sub(needed.reserved_shared_bytes).max(extra_reserve)
                }
                None => missing.push(format!("workgroup matrices in {needed}")),
            }
        }
        limits.shared_bytes = limits.shared_bytes.saturating_add(extra_reserve);
        let absent = needs.matrices.iter().filter(|shape| !self.matrices.contains(shape));
        missing.extend(absent.map(|shape| format!("matrices of {shape}")));
        missing.extend(
            self.limits.short_of(&limits).map(|(name, _, has, needed)| format!("{name} of {needed} (it has {has})")),
        );

        let (has, needed) = (self.subgroup, needs.subgroup);
        if needs.has(Feature::SubgroupSizeControl) && (needed.min_size < has.min_size || needed.max_size > has.max_size)
        {
            missing.push(format!("subgroups of {} (it has {})", needed.sizes(), has.sizes()));
        }
        missing
    }
}

impl Subgroup {
    fn sizes(self) -> String {
        let Subgroup { min_size, max_size, .. } = self;
        if min_size == max_size { min_size.to_string() } else { format!("{min_size} to {max_size}") }
    }
}
