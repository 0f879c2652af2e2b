//! The checker, which shares no logic with the planner. It trusts only what it reflects from the kernels.

mod carried;
mod free;
mod hazards;
mod lendable;
mod ranges;
mod replay;
mod steps;
#[cfg(all(test, feature = "compiler"))]
mod tests;

use std::collections::HashSet;

use self::hazards::{AccessStage, MemoryAccess};
use super::{
    ALIGNMENT, Descriptor, Dispatch, FreeSignature, Function, Module, ModuleKernel, PoolTotals, Program, Region,
    Signature, Space,
};
use crate::{
    Result, Target,
    spirv::{BindingKind, Reflection},
    target::{Feature, Limits},
};

/// The uniform buffers that every Vulkan device gives a stage.
const MAX_UNIFORM_BUFFERS: usize = 12;
/// Drivers size their tables by the highest slot.
const MAX_SLOT: u32 = 65_535;

impl Module {
    /// Verifies that every function is well formed, fits its program's `needs`, and is free of races.
    pub(crate) fn check(&self) -> Result<()> {
        let reflections = self.kernels.iter().map(|it| reflect(it).map_err(|error| error.within(kernel_name(it))));
        let reflections = reflections.collect::<Result<Vec<_>>>()?;
        for program in &self.programs {
            let place = format!("the program for {:?}", program.needs.name);
            self.check_program(program, &reflections).map_err(|error| error.within(place))?;
        }
        Ok(())
    }

    fn check_program(&self, program: &Program, reflections: &[&Reflection]) -> Result<()> {
        let agrees = program.functions.iter().map(Signature).eq(self.functions());
        ensure!(agrees, Invalid, "its functions differ from the first program's in name, inputs or outputs");
        let agrees =
            FreeSignature::of_each(&program.free_functions).map(outline).eq(self.free_functions().map(outline));
        ensure!(agrees, Invalid, "its free functions differ from the first program's in name, inputs or outputs");
        let free_names = program.free_functions.iter().map(|function| &function.name);
        check_distinct("functions", program.functions.iter().map(|function| &function.name).chain(free_names))?;

        let checker =
            Checker { kernels: &self.kernels, weight_lens: &self.weight_lens(), limits: &program.needs.limits };
        for function in &program.functions {
            checker.check(function).map_err(|error| error.within(format_args!("function {:?}", function.name)))?;
        }
        for function in &program.free_functions {
            let checked =
                free::check_free_function(self, function).and_then(|()| steps::check_steps(program, function));
            checked.map_err(|error| error.within(format_args!("function {:?}", function.name)))?;
        }
        program.kernels().into_iter().try_for_each(|index| {
            let kernel = &self.kernels[index as usize];
            let reflection = reflections[index as usize];
            check_kernel(kernel, reflection, &program.needs).map_err(|error| error.within(kernel_name(kernel)))
        })
    }
}

/// The names of a function, of its inputs and of its outputs.
fn outline(FreeSignature(function): FreeSignature<'_>) -> (&str, [Vec<&str>; 2]) {
    let ports = [&function.inputs, &function.outputs];
    (&function.name, ports.map(|ports| ports.iter().map(|port| port.name.as_str()).collect()))
}

fn reflect(kernel: &ModuleKernel) -> Result<&Reflection> {
    let reflection = kernel.reflection()?;
    let entry_points = reflection.entry_points.len();
    ensure!(entry_points == 1, Invalid, "it has {entry_points} entry points, and must have one");
    ensure!(reflection.entry_points[0].model == "GLCompute", Invalid, "it is not a compute shader");
    for binding in &reflection.bindings {
        ensure!(binding.set == 0, Invalid, "{:?} is in descriptor set {}, not 0", binding.name, binding.set);
        let is_buffer = matches!(binding.kind, BindingKind::StorageBuffer | BindingKind::UniformBuffer);
        ensure!(
            is_buffer && binding.count == Some(1),
            Unsupported,
            "{:?} is not one storage or uniform buffer",
            binding.name
        );
    }
    Ok(reflection)
}

fn check_kernel(kernel: &ModuleKernel, reflection: &Reflection, needs: &Target) -> Result<()> {
    needs.check(reflection)?;
    let Some(size) = kernel.subgroup_size else { return Ok(()) };
    let sizes = needs.subgroup.min_size..=needs.subgroup.max_size;
    let offered = needs.has(Feature::SubgroupSizeControl) && size.is_power_of_two() && sizes.contains(&size);
    ensure!(offered, Invalid, "it requires subgroups of {size}, which the program's needs do not promise");
    let full = reflection.entry_points[0].workgroup_size.is_some_and(|threads| threads[0] % size == 0);
    ensure!(full, Invalid, "its workgroup's width is not a multiple of its subgroup size, {size}");
    Ok(())
}

/// What a function's commands can refer to, and the limits that they must keep.
#[derive(Clone, Copy)]
pub(crate) struct Checker<'a> {
    pub kernels: &'a [ModuleKernel],
    /// The size of each weight in device memory.
    pub weight_lens: &'a [u64],
    pub limits: &'a Limits,
}

impl Checker<'_> {
    /// Verifies that `function` is well formed, within the limits, and free of races.
    pub fn check(&self, function: &Function) -> Result<()> {
        let Checker { kernels, weight_lens, limits } = *self;
        FunctionCheck { kernels, weight_lens, limits, function }.run()
    }
}

struct FunctionCheck<'a> {
    kernels: &'a [ModuleKernel],
    weight_lens: &'a [u64],
    limits: &'a Limits,
    function: &'a Function,
}

impl FunctionCheck<'_> {
    fn run(&self) -> Result<()> {
        let function = self.function;
        check_distinct("inputs", function.inputs.iter().map(|port| &port.name))?;
        for &size in function.scratch.iter().chain(&function.state) {
            check_limit("a buffer's size", size, self.limits.allocation_bytes)?;
        }
        for (index, set) in function.sets.iter().enumerate() {
            self.check_set(set).map_err(|error| error.within(format_args!("descriptor set {index}")))?;
        }
        let count =
            |uniform| function.sets.iter().flatten().filter(|binding| binding.uniform == uniform).count() as u32;
        let exact = PoolTotals {
            sets: function.sets.len() as u32,
            storage_buffers: count(false),
            uniform_buffers: count(true),
        };
        ensure!(function.pool == exact, Invalid, "its pool is {:?}, but its sets take {exact:?}", function.pool);
        self.replay_all()?;
        self.check_carried()?;
        self.check_lendable()
    }

    fn check_set(&self, set: &[Descriptor]) -> Result<()> {
        let uniforms = set.iter().filter(|binding| binding.uniform).count();
        check_limit("the number of uniform buffers", uniforms as u64, MAX_UNIFORM_BUFFERS as u64)?;
        check_limit(
            "the number of storage buffers",
            (set.len() - uniforms) as u64,
            self.limits.storage_buffers.into(),
        )?;
        let mut slots = HashSet::new();
        for binding in set {
            ensure!(slots.insert(binding.slot), Invalid, "slot {} is bound twice", binding.slot);
            self.check_binding(binding).map_err(|error| error.within(format_args!("slot {}", binding.slot)))?;
        }
        Ok(())
    }

    fn check_binding(&self, &Descriptor { slot, uniform, region }: &Descriptor) -> Result<()> {
        check_limit("the slot number", slot.into(), MAX_SLOT.into())?;
        self.check_region(region)?;
        let on_device = matches!(region.space, Space::Weight(_) | Space::Scratch(_) | Space::State(_));
        ensure!(on_device, Invalid, "only copies may use {}", describe(region));
        ensure!(region.offset % ALIGNMENT == 0, Invalid, "{} is not aligned to {ALIGNMENT}", describe(region));
        let limits = self.limits;
        check_limit(
            "its size",
            region.len,
            if uniform { limits.uniform_buffer_bytes } else { limits.storage_buffer_bytes },
        )
    }

    fn check_region(&self, region: Region) -> Result<()> {
        let function = self.function;
        let size = match region.space {
            Space::Weight(index) => self.weight_lens.get(index as usize).copied(),
            Space::Scratch(index) => function.scratch.get(index as usize).copied(),
            Space::State(index) => function.state.get(index as usize).copied(),
            Space::Input(index) => function.inputs.get(index as usize).map(|port| port.ty.byte_len() as u64),
            Space::Output(index) => function.outputs.get(index as usize).map(|port| port.ty.byte_len() as u64),
            Space::Status => Some(function.status_len()),
            Space::Generator => Some(super::Generator::BYTES),
        };
        let size = size.ok_or_else(|| error!(Invalid, "there is no {}", space_name(region.space)))?;
        let inside = region.offset.checked_add(region.len).is_some_and(|end| end <= size);
        ensure!(inside, Invalid, "{} runs past its {size} bytes", describe(region));
        if let Space::Weight(_) = region.space {
            check_limit("a weight's size", size, self.limits.allocation_bytes)?;
        }
        Ok(())
    }

    /// Checks a dispatch against its kernel, and returns the accesses that the kernel's instructions can make.
    fn check_dispatch(&self, dispatch: &Dispatch) -> Result<Vec<MemoryAccess>> {
        let (Some(kernel), Some(set)) =
            (self.kernels.get(dispatch.kernel as usize), self.function.sets.get(dispatch.set as usize))
        else {
            bail!(Invalid, "there is no kernel {} or no descriptor set {}", dispatch.kernel, dispatch.set)
        };
        let (reflection, limits) = (kernel.reflection()?, self.limits);
        for (groups, limit) in dispatch.groups.into_iter().zip(limits.workgroup_count) {
            check_limit("the number of workgroups along an axis", groups.into(), limit.into())?;
        }
        let (pushed, declared) = (size_of_val(&dispatch.push[..]) as u64, u64::from(reflection.push_constant_bytes));
        ensure!(pushed >= declared, Invalid, "it pushes {pushed} bytes, but its kernel declares {declared}");
        check_limit("the number of pushed bytes", pushed, limits.push_constant_bytes.into())?;

        let mut accesses = Vec::new();
        for variable in &reflection.bindings {
            let (slot, name) = (variable.binding, &variable.name);
            let bound = set.get(slot as usize).filter(|bound| bound.slot == slot);
            let Some(bound) = bound.or_else(|| set.iter().find(|bound| bound.slot == slot)) else {
                bail!(Invalid, "nothing is bound to {name:?}, in slot {slot}")
            };
            let same_kind = bound.uniform == matches!(variable.kind, BindingKind::UniformBuffer);
            ensure!(same_kind, Invalid, "{name:?}, in slot {slot}, is bound as the wrong kind of buffer");
            let access = |writes| MemoryAccess { stage: AccessStage::Compute, region: bound.region, writes };
            // A write has every hazard that a read has, and a kernel may read what it has itself just written.
            let slot_is_written = reflection.access(slot).1;
            accesses.extend((variable.reads && !slot_is_written).then(|| access(false)));
            accesses.extend(variable.writes.then(|| access(true)));
        }
        Ok(accesses)
    }
}

fn check_limit(what: &str, amount: u64, limit: u64) -> Result<()> {
    ensure!(amount <= limit, Limit, "{what} is {amount}; the limit is {limit}");
    Ok(())
}

fn check_distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| Err(error!(Invalid, "two {what} are named {name:?}")))
}

fn kernel_name(kernel: &ModuleKernel) -> String {
    format!("kernel {:?}", kernel.name)
}

fn space_name(space: Space) -> String {
    match space {
        Space::Weight(index) => format!("weight {index}"),
        Space::Scratch(index) => format!("scratch {index}"),
        Space::State(index) => format!("state {index}"),
        Space::Input(index) => format!("input {index}"),
        Space::Output(index) => format!("output {index}"),
        Space::Status => "status".into(),
        Space::Generator => "the generator".into(),
    }
}

fn describe(Region { space, offset, len }: Region) -> String {
    format!("{}[{offset}..{}]", space_name(space), offset.saturating_add(len))
}
