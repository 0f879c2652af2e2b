//! What `gen --dump-asm` writes: each kernel's context, GLSL, SPIR-V and assembly, and the plan.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    fs,
    path::Path,
    sync::Arc,
};

use rayon::prelude::*;

use super::plan_file::{self, DumpedFunction, PLAN_FILE, WEIGHTS_FILE};
use crate::{
    BoundBuffer, DType, Error, Module, Result, Shader, ShaderLaunch, Target, files,
    lower::{CompiledLaunch, Scheduled},
    module::{Command, Descriptor, Dispatch, Function, Region, Schedule, Variant},
    plan::{self, Plan},
    spirv::{self, BindingKind, PushedValue},
};

const MAX_NAME_CHARS: usize = 60;

#[derive(Debug, Default)]
pub(crate) struct Dump {
    /// Each dispatch's, with its launch.
    pub kernels: Vec<(String, Shader)>,
    pub plan: String,
    /// The op of each node that a dispatch computes, by the node's name.
    pub ops: HashMap<Arc<str>, Arc<str>>,
    functions: Vec<DumpedFunction>,
    /// In lower case, as some file systems compare them.
    taken: HashSet<String>,
}

impl Dump {
    /// `launches` are those behind the schedule's, and `module` has its weights.
    pub(crate) fn add_variant(
        &mut self,
        title: &str,
        name: &str,
        variant: &Variant,
        launches: &[&CompiledLaunch],
        target: &Target,
        module: &Module,
    ) -> Result<()> {
        let example = variant.bindings(&variant.example_symbols());
        let mut title = format!("{title}\n  the numbers below are for {example}");
        for line in variant.conditions() {
            let _ = write!(title, "\n  valid if {line}");
        }
        let plan = plan::at_example(variant, &target.limits)?;
        self.add(&title, &plan, launches, &variant.schedule, Some(variant));
        self.keep(format!("{name} at {example}"), &plan, target, module);
        Ok(())
    }

    pub(super) fn add_fixed(
        &mut self,
        title: &str,
        name: &str,
        plan: &Plan,
        scheduled: &Scheduled,
        target: &Target,
        module: &Module,
    ) {
        self.add(title, plan, &scheduled.launches, &scheduled.schedule, None);
        self.keep(name.to_owned(), plan, target, module);
    }

    fn keep(&mut self, name: String, plan: &Plan, target: &Target, module: &Module) {
        let function = Function { name, ..plan.function.clone() };
        self.functions.push(DumpedFunction { function, target: target.clone(), weights: module.weights.clone() });
    }

    fn add(
        &mut self,
        title: &str,
        plan: &Plan,
        launches: &[&CompiledLaunch],
        schedule: &Schedule,
        variant: Option<&Variant>,
    ) {
        self.ops
            .extend(launches.iter().flat_map(|launch| &launch.nodes).map(|node| (node.name.clone(), node.op.clone())));
        let function = &plan.function;
        let mut text = format!("{title}\n{}", summary(plan, schedule, variant));
        let mut tasks = plan.tasks.iter();
        let (at_load, each_run) = launches.split_at(schedule.setup.launches.len());
        let phases = [
            ("once, at load", &function.setup, at_load, &schedule.setup),
            ("each run", &function.commands, each_run, &schedule.run),
        ];
        for (heading, commands, launches, phase) in phases {
            if !commands.is_empty() {
                let _ = writeln!(text, "\n{heading}:");
            }
            for command in commands {
                let _ = match command {
                    Command::Copy { from, to } => writeln!(text, "copy {from} to {to}"),
                    Command::Zero(zeroed) => writeln!(text, "zero {zeroed}"),
                    Command::Write { to, words } => writeln!(text, "write {words:?} to {to}"),
                    Command::Submit => writeln!(text, "submit"),
                    Command::Barrier { after, before, hazard } => {
                        writeln!(text, "barrier {after} to {before}: {hazard}")
                    }
                    Command::Dispatch(dispatch) => {
                        let Some(task) = tasks.next() else { continue };
                        let (launch, scheduled) = (launches[task.launch], &phase.launches[task.launch]);
                        let sizes = variant.map(|it| it.free_sizes(scheduled, task.grid, launch.shader.reflection()));
                        let set = &function.sets[dispatch.set as usize];
                        text.write_str(&self.add_dispatch(launch, dispatch, set, sizes.unwrap_or_default()))
                    }
                };
            }
        }
        self.plan += &(text + "\n");
    }

    /// Returns its lines in the plan. `sizes` are lines for what depends on a free dimension.
    fn add_dispatch(
        &mut self,
        launch: &CompiledLaunch,
        dispatch: &Dispatch,
        set: &[Descriptor],
        sizes: Vec<String>,
    ) -> String {
        let (name, mut shader) = (self.file_name(&launch.label.name), launch.shader.clone());
        let pushed = shader.push_constants().iter().filter_map(|constant| constant.with_value(&dispatch.push));
        let described = ShaderLaunch {
            kernel: launch.kernel_name.clone(),
            nodes: dispatch.nodes.to_vec(),
            groups: dispatch.groups,
            subgroup_size: launch.subgroup_size,
            push_words: dispatch.push.clone(),
            pushed: pushed.collect(),
            buffers: set.iter().map(|descriptor| bound_buffer(launch, descriptor)).collect(),
        };

        let nodes = launch.nodes.iter().map(|node| format!("{:?} ({})", node.name, node.op.escape_debug()));
        let mut lines = vec![
            format!("dispatch {name}: {}, groups {:?}", launch.kernel_name, dispatch.groups),
            format!("nodes: {}", Vec::from_iter(nodes).join(", ")),
        ];
        lines.extend(launch.subgroup_size.map(|size| format!("subgroups of {size}")));
        lines.extend(sizes);
        if !described.pushed.is_empty() {
            let values = described.pushed.iter().map(|PushedValue { name, dtype, value, .. }| match dtype {
                DType::F32 => format!("{name} = {:?}", *value as f32),
                _ => format!("{name} = {value}"),
            });
            lines.push(format!("pushes {}", Vec::from_iter(values).join(", ")));
        }
        for (Descriptor { slot, region, .. }, buffer) in set.iter().zip(&described.buffers) {
            let access = shader.reflection().verbs(*slot);
            lines.push(format!("binding {slot}: {access} {} in {region}", buffer.operands.join(", ")));
        }
        shader.launch = Some(described.into());
        self.kernels.push((name, shader));
        lines.join("\n    ") + "\n"
    }

    /// A name for a node's files that is safe on every system and not yet taken.
    fn file_name(&mut self, node: &str) -> String {
        let words = node.split(|next: char| !next.is_alphanumeric() && next != '-').filter(|word| !word.is_empty());
        let joined: Vec<char> = words.collect::<Vec<_>>().join("_").chars().collect();
        let stem: String = joined[joined.len().saturating_sub(MAX_NAME_CHARS)..].iter().collect();
        let mut stem = stem.trim_start_matches(['-', '_']).to_owned();
        let lower = stem.to_lowercase();
        // Windows keeps these for its devices, and the dump has a plan.json of its own.
        let is_reserved = ["", "plan", "con", "prn", "aux", "nul"].contains(&&*lower)
            || ["com", "lpt"].contains(&lower.trim_end_matches(char::is_numeric));
        if is_reserved {
            stem += "node";
        }
        let mut name = stem.clone();
        for count in 2.. {
            if self.taken.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{stem}.{count}");
        }
        name
    }

    pub fn write(&self, folder: &Path, with_listings: bool) -> Result<()> {
        fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        for (name, shader) in &self.kernels {
            let path = |extension: &str| folder.join(format!("{name}.{extension}"));
            files::write(&path("json"), format!("{:#}\n", serde_json::Value::from(shader.context().clone())))?;
            files::write(&path("comp"), shader.glsl())?;
            files::write(&path("spv"), spirv::to_bytes(shader.spirv()))?;
        }
        if with_listings {
            self.write_listings(folder)?;
        }
        let (plan, weights) = plan_file::describe(&self.functions, &self.kernels);
        files::write(&folder.join(PLAN_FILE), format!("{plan:#}\n"))?;
        files::write(&folder.join(WEIGHTS_FILE), weights)?;
        files::write(&folder.join("plan.txt"), &self.plan)
    }

    fn write_listings(&self, folder: &Path) -> Result<()> {
        crate::process::claim_thread_pool()?;
        // Equal layers have one kernel, whose listings are slow to make.
        let distinct: HashMap<&str, &Shader> = self.kernels.iter().map(|(_, shader)| (shader.glsl(), shader)).collect();
        let list = |(glsl, shader): (_, &Shader)| Ok((glsl, (shader.assembly()?, shader.optimised_assembly()?)));
        let listings: HashMap<&str, (String, String)> = distinct.into_par_iter().map(list).collect::<Result<_>>()?;
        for (name, shader) in &self.kernels {
            let (assembly, optimised) = &listings[shader.glsl()];
            files::write(&folder.join(format!("{name}.spvasm")), assembly)?;
            files::write(&folder.join(format!("{name}.opt.spvasm")), optimised)?;
        }
        Ok(())
    }
}

/// A function's ports, memory and descriptors.
fn summary(plan: &Plan, schedule: &Schedule, variant: Option<&Variant>) -> String {
    let (function, mut text) = (&plan.function, String::new());
    let inputs = schedule.inputs.iter().map(|input| &input.port).zip(&function.inputs).collect::<Vec<_>>();
    let outputs = schedule.outputs.iter().map(|output| &output.port).zip(&function.outputs).collect();
    for (kind, ports) in [("input", inputs), ("output", outputs)] {
        for (index, (sized, port)) in ports.into_iter().enumerate() {
            let ty = variant.map_or_else(|| port.ty.to_string(), |variant| variant.port_type(sized));
            let _ = writeln!(text, "  {kind}{index} {:?}: {ty}", port.name);
        }
    }
    let (scratch, state, pool) =
        (function.scratch.iter().sum::<u64>(), function.state.iter().sum::<u64>(), function.pool);
    let _ = writeln!(
        text,
        "  memory: {scratch} bytes of scratch, at most {} live at once; {state} of state",
        plan.most_live
    );
    let _ = writeln!(
        text,
        "  descriptors: {} sets, {} storage buffers, {} uniform buffers",
        pool.sets, pool.storage_buffers, pool.uniform_buffers
    );
    text
}

fn bound_buffer(launch: &CompiledLaunch, descriptor: &Descriptor) -> BoundBuffer {
    let &Descriptor { slot, uniform, region: Region { space, offset, len } } = descriptor;
    let (interface, (reads, writes)) = (&launch.shader.interface, launch.shader.reflection().access(slot));
    let memories = || interface.slots.get(slot as usize).into_iter().flat_map(|it| &it.parts).map(|part| part.0);
    let operands = memories().map(|memory| interface.memories[memory].name.clone());
    BoundBuffer {
        binding: slot,
        kind: if uniform { BindingKind::UniformBuffer } else { BindingKind::StorageBuffer },
        reads,
        writes,
        operands: if uniform { interface.spilled.clone() } else { operands.collect() },
        tensors: memories().filter_map(|memory| Some(launch.tensors[memory].as_deref()?.to_owned())).collect(),
        buffer: space.to_string(),
        offset,
        bytes: len,
    }
}
