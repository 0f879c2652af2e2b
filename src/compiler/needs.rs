//! The least target that a program needs.

use crate::{
    Module, Result, Target,
    module::{ModuleKernel, Program, Space},
    plan,
    target::Feature,
};

/// `program` has the whole target in place of its needs. A variant counts at its example: at other sizes it is planned
/// within the limits of the device that runs it.
pub(crate) fn least_target(module: &Module, program: &Program) -> Result<Target> {
    let (target, used) = (&program.needs, program.kernels());
    let examples = plan::examples(program)?;
    let functions = Vec::from_iter(program.functions.iter().chain(&examples));
    let kernels = || used.iter().map(|&kernel| &module.kernels[kernel as usize]);
    let mut needs = target.least_for(&kernels().map(ModuleKernel::reflection).collect::<Result<Vec<_>>>()?)?;

    let limits = &mut needs.limits;
    for dispatch in functions.iter().flat_map(|function| function.dispatches()) {
        limits.workgroup_count = std::array::from_fn(|axis| limits.workgroup_count[axis].max(dispatch.groups[axis]));
    }
    for binding in functions.iter().flat_map(|function| function.sets.iter().flatten()) {
        let limit = if binding.uniform { &mut limits.uniform_buffer_bytes } else { &mut limits.storage_buffer_bytes };
        *limit = binding.region.len.max(*limit);
        if let Space::Weight(weight) = binding.region.space {
            limits.allocation_bytes = limits.allocation_bytes.max(module.weights[weight as usize].padded_len());
        }
    }
    let buffers = functions.iter().flat_map(|function| {
        let ports = function.inputs.iter().chain(&function.outputs).map(|port| port.ty.byte_len() as u64);
        function.scratch.iter().chain(&function.state).copied().chain(ports)
    });
    limits.allocation_bytes = buffers.fold(limits.allocation_bytes, u64::max);

    let sizes = || kernels().filter_map(|kernel| kernel.subgroup_size);
    if let Some((least, most)) = sizes().min().zip(sizes().max()) {
        needs.features.insert(Feature::SubgroupSizeControl);
        (needs.subgroup.size, needs.subgroup.min_size, needs.subgroup.max_size) = (least, least, most);
    }
    let lacking = target.lacks(&needs);
    ensure!(lacking.is_empty(), Limit, "the target {} lacks what the model needs: {}", target.name, lacking.join("; "));
    Ok(needs)
}

/// Orders programs: those that use more of a device come first.
pub(super) fn rank(needs: &Target) -> impl Ord + use<> {
    std::cmp::Reverse((!needs.workgroup_matrices.is_empty(), !needs.matrices.is_empty(), needs.features.len()))
}
