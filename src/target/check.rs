//! Checking a kernel against a target, and finding the least target that some kernels need.

use std::collections::BTreeMap;

use rspirv::spirv::ExecutionMode;

use super::{Feature, Limits, Target, capability::Allowed, shapes::Shape};
use crate::{
    Result,
    spirv::{BindingKind, Demand, MatrixScope, Reflection, Trait},
};

/// One thing that a kernel needs.
pub(super) struct Need {
    /// Who needs what, as the start of a message.
    pub what: String,
    pub allowed: Allowed,
}

/// What a kernel takes of a target that can run it.
struct TargetUsage {
    needs: Vec<Need>,
    shapes: Vec<Shape>,
    limits: Limits,
}

impl Target {
    /// Checks that this target can run a kernel. The error names the instruction or limit, and what would allow it.
    pub fn check(&self, kernel: &Reflection) -> Result<()> {
        self.usage(kernel).map(drop)
    }

    /// The least target that runs all these kernels, under this one's name and with those of its matrix shapes that
    /// they use. No limit is below Vulkan's minimum, unless this target's is.
    pub fn least_for(&self, kernels: &[&Reflection]) -> Result<Target> {
        let mut least = Target { name: self.name.clone(), ..Target::minimum() };
        least.limits = least.limits.zip(&self.limits, u64::min);
        least.spirv = least.spirv.min(self.spirv);
        least.features.clear();
        let mut needs = Vec::new();
        for kernel in kernels {
            let usage = self.usage(kernel)?;
            least.spirv = least.spirv.max(kernel.version);
            least.limits = least.limits.zip(&usage.limits, u64::max);
            needs.extend(usage.needs.iter().map(|need| need.allowed));
            for shape in usage.shapes {
                match shape {
                    Shape::Subgroup(shape) => least.matrices.push(shape),
                    Shape::Workgroup(shape) => least.workgroup_matrices.push(shape),
                }
            }
        }
        least.matrices.sort();
        least.matrices.dedup();
        least.workgroup_matrices.sort();
        least.workgroup_matrices.dedup();
        least.vulkan = least.spirv.least_vulkan().map_or(self.vulkan, |vulkan| vulkan.min(self.vulkan));

        needs.sort_by_key(|allowed| allowed.ways());
        for allowed in needs {
            match allowed.by_features.iter().find(|&&feature| self.has(feature)) {
                _ if allowed.on(&least) => {}
                Some(&feature) => least.features.extend(Feature::with_implied([feature])),
                None => least.vulkan = allowed.since_vulkan.unwrap_or(self.vulkan),
            }
        }
        // Once a device has the memory model enabled, even kernels that do not use it need this for Device scope.
        let device_scope = kernels.iter().flat_map(|kernel| &kernel.demands).any(|it| it.what == Trait::DeviceScope);
        if device_scope && least.has(Feature::MemoryModel) {
            let feature = Feature::MemoryModelDeviceScope;
            ensure!(
                self.has(feature),
                Unsupported,
                "Device scope beside the Vulkan memory model is more than target {:?} offers; the feature \
                 {feature} would allow it",
                self.name
            );
            least.features.insert(feature);
        }
        Ok(least)
    }

    fn usage(&self, kernel: &Reflection) -> Result<TargetUsage> {
        let (name, version) = (&self.name, kernel.version);
        if version > self.spirv {
            let advice = Allowed { by_features: &[], since_vulkan: version.least_vulkan() }.advice();
            bail!(Unsupported, "the kernel is SPIR-V {version}, but target {name:?} stops at {}; {advice}", self.spirv)
        }
        let needs = needs(kernel);
        if let Some(Need { what, allowed }) = needs.iter().find(|need| !need.allowed.on(self)) {
            bail!(Unsupported, "{what}, which target {name:?} lacks; {}", allowed.advice())
        }
        if let Some(unknown) = kernel.unknown.first() {
            bail!(Unsupported, "{unknown}, so the kernel cannot be checked against target {name:?}")
        }
        let mut limits = limits(kernel);
        let shapes = self.shapes_for(kernel, limits.workgroup_threads)?;
        let reserved = shapes.iter().map(|shape| shape.reserved_shared_bytes()).max().unwrap_or(0);
        limits.shared_bytes = limits.shared_bytes.saturating_add(reserved);
        if let Some((limit, vulkan, has, needed)) = self.limits.short_of(&limits).next() {
            let includes_reserve = limit == "shared_bytes" && reserved > 0;
            let note = if includes_reserve {
                format!(" with the {reserved} kept for workgroup matrices")
            } else {
                String::new()
            };
            bail!(
                Limit,
                "the kernel needs {limit} of {needed}{note}, but target {name:?} allows {has}; use less, or a \
                 target with a larger {vulkan}"
            )
        }
        Ok(TargetUsage { needs, shapes, limits })
    }
}

pub(super) fn needs(kernel: &Reflection) -> Vec<Need> {
    let extension =
        |name: &String| Need { what: format!("OpExtension asks for {name:?}"), allowed: Allowed::extension(name) };
    let wide = kernel.matrix_types.iter().any(|matrix| matrix.scope == MatrixScope::Workgroup).then(|| Need {
        what: "OpTypeCooperativeMatrixKHR needs Workgroup scope".into(),
        allowed: Allowed::by(&[Feature::CooperativeMatrix2]),
    });
    kernel.demands.iter().map(need).chain(wide).chain(kernel.extensions.iter().map(extension)).collect()
}

fn need(demand: &Demand) -> Need {
    use {ExecutionMode::*, Feature::*};
    let (what, allowed) = match demand.what {
        Trait::Capability(capability) => (format!("the capability {capability:?}"), Allowed::capability(capability)),
        Trait::FloatMode(mode, bits) => {
            let features: &[Feature] = match (mode, bits) {
                (SignedZeroInfNanPreserve, 16) => &[PreserveSpecials16],
                (SignedZeroInfNanPreserve, 32) => &[PreserveSpecials32],
                (SignedZeroInfNanPreserve, 64) => &[PreserveSpecials64],
                (DenormPreserve, 16) => &[PreserveSubnormals16],
                (DenormPreserve, 32) => &[PreserveSubnormals32],
                (DenormPreserve, 64) => &[PreserveSubnormals64],
                (RoundingModeRTE, 16) => &[RoundToEven16],
                _ => &[],
            };
            (format!("{mode:?} for {bits}-bit floats"), Allowed::by(features))
        }
        Trait::LocalSizeId => ("the mode LocalSizeId".into(), Allowed::by(&[Feature::LocalSizeId])),
        Trait::SubgroupExtendedTypes => {
            ("subgroup operations on narrow or 64-bit types".into(), Allowed::by(&[SubgroupExtendedTypes]))
        }
        Trait::WideSharedAtomic => ("float or 64-bit atomics in shared memory".into(), Allowed::default()),
        Trait::OtherFloatAtomic => ("a float atomic other than 32-bit addition".into(), Allowed::default()),
        Trait::InitializedSharedMemory => ("initialised shared memory".into(), Allowed::default()),
        Trait::DeviceScope => ("Device scope".into(), Allowed::ALWAYS),
    };
    Need { what: format!("{} needs {what}", demand.by), allowed }
}

/// The limits that a kernel reaches by itself. The rest depend on how it is launched.
pub(super) fn limits(kernel: &Reflection) -> Limits {
    let sizes = || kernel.entry_points.iter().filter_map(|entry| entry.workgroup_size);
    let storage = kernel.bindings.iter().filter(|variable| variable.kind == BindingKind::StorageBuffer);
    let descriptors: BTreeMap<_, _> = storage.map(|it| ((it.set, it.binding), it.count.unwrap_or(1))).collect();
    Limits {
        workgroup_threads: sizes().map(|size| size.into_iter().fold(1, u32::saturating_mul)).max().unwrap_or(0),
        workgroup_size: [0, 1, 2].map(|axis| sizes().map(|size| size[axis]).max().unwrap_or(0)),
        workgroup_count: [0; 3],
        shared_bytes: kernel.shared_bytes,
        push_constant_bytes: kernel.push_constant_bytes,
        uniform_buffer_bytes: 0,
        storage_buffer_bytes: 0,
        storage_buffers: descriptors.into_values().fold(0, u32::saturating_add),
        allocation_bytes: 0,
    }
}
