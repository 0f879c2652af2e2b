//! What one SPIR-V module needs, with no target to choose from.

use rspirv::{dr::Operand, spirv::Capability};
use serde::Serialize;

use super::{
    Feature, Limits, MatrixShape, Version,
    capability::Allowed,
    check::{limits, needs},
};
use crate::spirv::{MatrixProduct, MatrixScope, Reflection};

/// The least that can run a module, which may be OpenCL's or ask for things that no [`Target`](super::Target) offers.
#[derive(Serialize)]
pub(crate) struct Least {
    /// `None` for a module that is not Vulkan's.
    pub vulkan: Option<Version>,
    pub spirv: Version,
    /// Without those that the others imply.
    pub capabilities: Vec<String>,
    pub extensions: Vec<String>,
    pub features: Vec<Feature>,
    /// 0 for a limit that depends on how it is launched.
    pub limits: Limits,
    pub matrices: Vec<MatrixShape>,
    pub workgroup_matrices: Vec<MatrixShape>,
    /// What it needs of Vulkan that no feature stands for.
    pub beyond_targets: Vec<String>,
}

impl Least {
    pub fn new(module: &Reflection) -> Least {
        let declared = module.capabilities.iter().filter_map(|name| name.parse::<Capability>().ok());
        let mut implied: Vec<Capability> = Vec::new();
        let mut pending: Vec<Capability> = declared.clone().collect();
        while let Some(capability) = pending.pop() {
            let bases = Operand::Capability(capability).required_capabilities();
            // Where the grammar lists several, it means any one of them.
            if let [base] = bases[..]
                && !implied.contains(&base)
            {
                implied.push(base);
                pending.push(base);
            }
        }
        let is_vulkans = declared.chain(implied.iter().copied()).any(|capability| capability == Capability::Shader);
        let is_implied = |name: &&String| name.parse().is_ok_and(|capability| implied.contains(&capability));

        let mut vulkan = module.version.least_vulkan().filter(|_| is_vulkans);
        let (mut features, mut beyond_targets) = (Vec::new(), Vec::new());
        let mut needs = if is_vulkans { needs(module) } else { Vec::new() };
        needs.sort_by_key(|need| need.allowed.ways());
        for need in needs {
            match need.allowed {
                allowed if allowed.is_met(vulkan.unwrap_or(Version::new(1, 1)), |it| features.contains(&it)) => {}
                Allowed { by_features: &[feature, ..], .. } => features.push(feature),
                Allowed { since_vulkan: since @ Some(_), .. } => vulkan = vulkan.and(since),
                _ => beyond_targets.push(need.what),
            }
        }
        let shapes = |wanted| {
            let products = module.matrix_products.iter().filter(|product| product.scope == wanted);
            products.map(|&MatrixProduct { m, n, k, input, sum, .. }| MatrixShape { m, n, k, input, sum }).collect()
        };
        Least {
            vulkan,
            spirv: module.version,
            capabilities: module.capabilities.iter().filter(|name| !is_implied(name)).cloned().collect(),
            extensions: module.extensions.clone(),
            features: Feature::with_implied(features).into_iter().collect(),
            limits: limits(module),
            matrices: shapes(MatrixScope::Subgroup),
            workgroup_matrices: shapes(MatrixScope::Workgroup),
            beyond_targets,
        }
    }
}
