//! What `gen --dump-asm` writes: each kernel's context, GLSL, SPIR-V and assembly, and the plan.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    fs,
    path::Path,
    sync::Arc,
};

use crate::{Error, Result, Shader, files, lower::Task, module::Command, plan::Plan, spirv};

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
    pub(super) fn add(&mut self, title: &str, plan: &Plan, tasks: &[Task]) {
        self.ops
            .extend(tasks.iter().flat_map(|task| &task.launch.nodes).map(|node| (node.name.clone(), node.op.clone())));
        let function = &plan.function;
        let mut text = format!("{title}\n");
        let ports = [("input", &function.inputs), ("output", &function.outputs)];
        for (kind, (index, port)) in
            ports.into_iter().flat_map(|(kind, ports)| ports.iter().enumerate().map(move |p| (kind, p)))
        {
            let _ = writeln!(text, "  {kind}{index} {:?}: {}", port.name, port.ty);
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

        let mut order = plan.order.iter();
        for (heading, commands) in [("once, at load", &function.setup), ("each run", &function.commands)] {
            if !commands.is_empty() {
                let _ = writeln!(text, "\n{heading}:");
            }
            for command in commands {
                let _ = match command {
                    Command::Copy { from, to } => writeln!(text, "copy {from} to {to}"),
                    Command::Zero(zeroed) => writeln!(text, "zero {zeroed}"),
                    Command::Submit => writeln!(text, "submit"),
                    Command::Barrier { after, before, hazard } => {
                        writeln!(text, "barrier {after} to {before}: {hazard}")
                    }
                    Command::Dispatch(dispatch) => {
                        let Some(&index) = order.next() else { continue };
                        let task = &tasks[index].launch;
                        let (name, interface) = (self.file_name(&task.label.name), &task.shader.interface);
                        let nodes: Vec<String> = task
                            .nodes
                            .iter()
                            .map(|node| format!("{:?} ({})", node.name, node.op.escape_debug()))
                            .collect();
                        let _ = writeln!(text, "dispatch {name}: {}, groups {:?}", task.kernel_name, dispatch.groups);
                        let _ = writeln!(text, "    nodes: {}", nodes.join(", "));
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
