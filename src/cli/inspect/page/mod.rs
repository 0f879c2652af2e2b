//! `inspect --html`: one page that needs nothing else. It holds the module as JSON, which `page.js` lays out.

mod memory;
mod sources;
mod times;

use std::path::Path;

use serde_json::{Value, json};

pub(super) use self::sources::Sources;
use self::{memory::RegionUse, times::Timeline};
use crate::{
    Module, Result,
    module::{Command, Dispatch, Function, ModuleKernel, SizedPort, Variant},
    plan::{self, Plan},
    spirv::{self, Reflection},
};

pub(super) fn render(title: &str, module: &Module, sources: &Sources, profile: Option<&Path>) -> Result<String> {
    let trace = profile.map(Timeline::open).transpose()?;
    let reflections = module.kernels.iter().map(ModuleKernel::reflection).collect::<Result<Vec<_>>>()?;
    let describer = Describer { sources, reflections: &reflections };

    let mut functions = Vec::new();
    for program in &module.programs {
        for function in &program.functions {
            let times = trace.as_ref().and_then(|trace| trace.times_of(function, &module.kernels));
            functions.push(describer.function(&program.needs.name, function, times));
        }
        for function in &program.free_functions {
            for (number, variant) in function.variants.iter().enumerate() {
                let mut plan = plan::at_example(variant, &program.needs.limits)?;
                let example = variant.bindings(&variant.example_symbols());
                plan.function.name = format!("{}, variant {number} at {example}", function.name);
                let times = trace.as_ref().and_then(|trace| trace.times_of(&plan.function, &module.kernels));
                let mut described = describer.function(&program.needs.name, &plan.function, times);
                describer.add_expressions(&mut described, variant, &plan);
                functions.push(described);
            }
        }
    }
    if let Some(path) = profile.filter(|_| functions.iter().all(|function| function["us"].is_null())) {
        let advice = "profile the module that `gen` writes with the same options";
        bail!(Invalid, "the dispatches in {} are those of no function here; {advice}", path.display());
    }
    let kernel = |(kernel, reflection): (&ModuleKernel, &&Reflection)| {
        let mut described = match sources.code.get(&kernel.words) {
            Some(code) => code.clone(),
            None => json!({ "assembly": spirv::disassemble(&kernel.words)? }),
        };
        described["name"] = kernel.name.as_str().into();
        described["threads"] = json!(reflection.entry_points.first().map(|entry| entry.workgroup_size));
        Ok(described)
    };
    let data = json!({
        "title": title,
        "weight_bytes": module.weights.iter().map(|weight| weight.bytes.len()).sum::<usize>(),
        "kernels": module.kernels.iter().zip(&reflections).map(kernel).collect::<Result<Vec<_>>>()?,
        "functions": functions,
    });
    // Only `<` could end the element that holds the data, or open a comment in it.
    let data = data.to_string().replace('<', "\\u003c");
    let page = include_str!("page.html").replacen("/* page.css */", include_str!("page.css"), 1);
    let page = page.replacen("/* code.js */", include_str!("code.js"), 1);
    Ok(page.replacen("/* page.js */", include_str!("page.js"), 1).replacen("\"the module\"", &data, 1))
}

struct Describer<'a> {
    sources: &'a Sources,
    /// By kernel.
    reflections: &'a [&'a Reflection],
}

impl Describer<'_> {
    /// `times` has the microseconds of each dispatch of a run.
    fn function(&self, target: &str, function: &Function, times: Option<Vec<f64>>) -> Value {
        let setup: Vec<Value> = function.setup.iter().map(|command| self.command(function, command)).collect();
        let mut run: Vec<Value> = function.commands.iter().map(|command| self.command(function, command)).collect();
        let dispatches = run.iter_mut().filter(|command| command["kind"] == "dispatch");
        dispatches.zip(times.iter().flatten()).for_each(|(dispatch, &us)| dispatch["us"] = us.into());
        let touches: Vec<_> = function.commands.iter().map(|command| self.touches(function, command)).collect();
        json!({
            "target": target,
            "name": function.name,
            "inputs": function.inputs,
            "outputs": function.outputs,
            "scratch_bytes": function.scratch.iter().copied().fold(0, u64::saturating_add),
            "state_bytes": function.state.iter().copied().fold(0, u64::saturating_add),
            "us": times.map(|times| times.iter().sum::<f64>()),
            "blocks": memory::blocks(&function.scratch, &touches),
            "setup": setup,
            "run": run,
        })
    }

    /// Adds the sizes of `variant` to the description of its plan.
    fn add_expressions(&self, described: &mut Value, variant: &Variant, plan: &Plan) {
        let schedule = &variant.schedule;
        let port = |port: &SizedPort| json!({ "name": port.name, "ty": variant.port_type(port) });
        described["inputs"] = schedule.inputs.iter().map(|input| port(&input.port)).collect();
        described["outputs"] = schedule.outputs.iter().map(|output| port(&output.port)).collect();
        described["guards"] = variant.conditions().into();

        let mut tasks = plan.tasks.iter();
        for (key, phase) in [("setup", &schedule.setup), ("run", &schedule.run)] {
            let commands = described[key].as_array_mut().into_iter().flatten();
            for (dispatch, task) in commands.filter(|command| command["kind"] == "dispatch").zip(&mut tasks) {
                let launch = &phase.launches[task.launch];
                dispatch["sizes"] =
                    variant.free_sizes(launch, task.grid, self.reflections[launch.kernel as usize]).into();
            }
        }
    }

    fn command(&self, function: &Function, command: &Command) -> Value {
        let (kind, text) = match command {
            Command::Dispatch(dispatch) => return self.dispatch(function, dispatch),
            Command::Copy { from, to } => ("copy", format!("{from} to {to}")),
            Command::Zero(region) => ("zero", region.to_string()),
            Command::Write { to, words } => ("write", format!("{words:?} to {to}")),
            Command::Barrier { after, before, hazard } => ("barrier", format!("{after} to {before}: {hazard}")),
            Command::Submit => ("submit", "ignored, as the device cuts its own submits".to_owned()),
        };
        json!({ "kind": kind, "text": text })
    }

    fn dispatch(&self, function: &Function, dispatch: &Dispatch) -> Value {
        let Dispatch { nodes, kernel, set, push, groups, flops, bytes } = dispatch;
        let reflection = self.reflections[*kernel as usize];
        let nodes = nodes.iter().map(|name| json!({ "name": name, "op": self.sources.ops.get(name.as_str()) }));
        let bindings = function.sets[*set as usize].iter().map(|binding| {
            let names = self.sources.names_in(dispatch, binding);
            json!({
                "slot": binding.slot, "access": reflection.verbs(binding.slot), "region": binding.region.to_string(),
                "operands": names.map(|names| &names.operands), "tensors": names.map(|names| &names.tensors),
            })
        });
        let pushed = Vec::from_iter(reflection.push_constants.iter().filter_map(|constant| constant.with_value(push)));
        let (nodes, bindings) = (Vec::from_iter(nodes), Vec::from_iter(bindings));
        json!({
            "kind": "dispatch", "kernel": kernel, "groups": groups, "flops": flops, "bytes": bytes,
            "nodes": nodes, "bindings": bindings, "pushed": pushed,
        })
    }

    fn touches(&self, function: &Function, command: &Command) -> Vec<RegionUse> {
        let touch = |region, (reads, writes)| RegionUse { region, reads, writes };
        match *command {
            Command::Dispatch(Dispatch { kernel, set, .. }) => {
                let (set, reflection) = (&function.sets[set as usize], &self.reflections[kernel as usize]);
                set.iter().map(|binding| touch(binding.region, reflection.access(binding.slot))).collect()
            }
            Command::Copy { from, to } => vec![touch(from, (true, false)), touch(to, (false, true))],
            Command::Zero(region) | Command::Write { to: region, .. } => vec![touch(region, (false, true))],
            Command::Barrier { .. } | Command::Submit => Vec::new(),
        }
    }
}
