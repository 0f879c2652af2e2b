//! What `gen --dump-asm` writes: each kernel's context, GLSL, SPIR-V and assembly, and the plan.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    fs,
    path::Path,
    sync::Arc,
};

use crate::{
    Error, Result, Shader, files,
    lower::{CompiledLaunch, Scheduled},
    module::{Command, Schedule, Variant},
    plan::{self, Plan},
    spirv,
    target::Limits,
};

const MAX_NAME_CHARS: usize = 60;

#[derive(Debug, Default)]
pub(crate) struct Dump {
    pub kernels: Vec<(String, Shader)>,
    pub plan: String,
    /// The op of each node that a dispatch computes, by the node's name.
    pub ops: HashMap<Arc<str>, Arc<str>>,
    /// In lower case, as some file systems compare them.
    taken: HashSet<String>,
}

impl Dump {
    /// `launches` are those behind the schedule's.
    pub(crate) fn add_variant(
        &mut self,
        title: &str,
        variant: &Variant,
        launches: &[&CompiledLaunch],
        limits: &Limits,
    ) -> Result<()> {
        let mut title =
            format!("{title}\n  the numbers below are for {}", variant.bindings(&variant.example_symbols()));
        for line in variant.conditions() {
            let _ = write!(title, "\n  valid if {line}");
        }
        self.add(&title, &plan::at_example(variant, limits)?, launches, &variant.schedule, Some(variant));
        Ok(())
    }

    pub(super) fn add_fixed(&mut self, title: &str, plan: &Plan, scheduled: &Scheduled) {
        self.add(title, plan, &scheduled.launches, &scheduled.schedule, None);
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
        let mut text = format!("{title}\n");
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
                        let sizes = variant.map(|variant| {
                            variant.free_sizes(
                                &phase.launches[task.launch],
                                task.grid,
                                launches[task.launch].shader.reflection(),
                            )
                        });
                        let task = launches[task.launch];
                        let (name, interface) = (self.file_name(&task.label.name), &task.shader.interface);
                        let nodes: Vec<String> = task
                            .nodes
                            .iter()
                            .map(|node| format!("{:?} ({})", node.name, node.op.escape_debug()))
                            .collect();
                        let _ = writeln!(text, "dispatch {name}: {}, groups {:?}", task.kernel_name, dispatch.groups);
                        let _ = writeln!(text, "    nodes: {}", nodes.join(", "));
                        for line in sizes.into_iter().flatten() {
                            let _ = writeln!(text, "    {line}");
                        }
                        for binding in &function.sets[dispatch.set as usize] {
                            let parts = interface.slots.get(binding.slot as usize).map_or(&[][..], |slot| &slot.parts);
                            let names: Vec<&str> =
                                parts.iter().map(|&(memory, _)| interface.memories[memory].name.as_str()).collect();
                            let access = task.shader.reflection().verbs(binding.slot);
                            let names = if binding.uniform { "scalars".to_owned() } else { names.join(", ") };
                            let _ =
                                writeln!(text, "    binding {}: {access} {names} in {}", binding.slot, binding.region);
                        }
                        self.kernels.push((name, task.shader.clone()));
                        Ok(())
                    }
                };
            }
        }
        self.plan += &(text + "\n");
    }

    /// A name for a node's files that is safe on every system and not yet taken.
    fn file_name(&mut self, node: &str) -> String {
        let words = node.split(|next: char| !next.is_alphanumeric() && next != '-').filter(|word| !word.is_empty());
        let joined: Vec<char> = words.collect::<Vec<_>>().join("_").chars().collect();
        let stem: String = joined[joined.len().saturating_sub(MAX_NAME_CHARS)..].iter().collect();
        let mut stem = stem.trim_start_matches(['-', '_']).to_owned();
        let lower = stem.to_lowercase();
        let is_device = ["", "con", "prn", "aux", "nul"].contains(&&*lower)
            || ["com", "lpt"].contains(&lower.trim_end_matches(char::is_numeric));
        if is_device {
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

    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        for (name, shader) in &self.kernels {
            let path = |extension: &str| folder.join(format!("{name}.{extension}"));
            files::write(&path("json"), format!("{:#}\n", serde_json::Value::from(shader.context().clone())))?;
            files::write(&path("comp"), shader.glsl())?;
            files::write(&path("spv"), spirv::to_bytes(shader.spirv()))?;
            files::write(&path("spvasm"), shader.assembly()?)?;
        }
        files::write(&folder.join("plan.txt"), &self.plan)
    }
}
