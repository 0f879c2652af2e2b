//! What a `.ksm` file holds.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    FreeSignature, Module, PortInfo, Result, Signature, Target,
    cli::print,
    module::{Command, FreeFunction, Function, ModuleKernel, Port, Program, Variant},
    plan,
    target::Limits,
};

#[derive(Serialize)]
struct Summary<'a> {
    weights: usize,
    weight_bytes: u64,
    kernels: Vec<KernelSummary<'a>>,
    programs: Vec<ProgramSummary<'a>>,
}

#[derive(Serialize)]
struct KernelSummary<'a> {
    name: &'a str,
    bytes: usize,
    subgroup_size: Option<u32>,
    /// Over all programs, functions and variants.
    dispatches: usize,
}

#[derive(Serialize)]
struct ProgramSummary<'a> {
    target: &'a str,
    least_target: &'a Target,
    functions: Vec<FunctionSummary<'a>>,
    free_functions: Vec<FreeSummary<'a>>,
}

#[derive(Serialize)]
struct FunctionSummary<'a> {
    name: &'a str,
    #[serde(skip)]
    signature: Signature<'a>,
    inputs: &'a [Port],
    outputs: &'a [Port],
    #[serde(flatten)]
    costs: Costs,
}

#[derive(Serialize)]
struct FreeSummary<'a> {
    name: &'a str,
    #[serde(skip)]
    signature: FreeSignature<'a>,
    dims: Vec<Value>,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
    variants: Vec<VariantSummary>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_stage: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steps: Vec<String>,
}

#[derive(Serialize)]
struct VariantSummary {
    /// The sizes that its costs are for.
    example: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    guards: Vec<String>,
    #[serde(flatten)]
    costs: Costs,
}

#[derive(Serialize)]
struct Costs {
    scratch_bytes: u64,
    state_bytes: u64,
    descriptor_sets: usize,
    /// Those that run once, before the first run.
    setup_dispatches: usize,
    dispatches: usize,
    barriers: usize,
    transfers: usize,
}

pub(super) fn print(module: &Module, json: bool) -> Result<()> {
    let summary = Summary::new(module)?;
    if json { print::json(&summary) } else { summary.print() }
}

/// The kernel with this number or, failing that, this name.
pub(super) fn kernel<'a>(module: &'a Module, choice: &str) -> Result<&'a ModuleKernel> {
    if let Some(kernel) = choice.parse().ok().and_then(|number: usize| module.kernels.get(number)) {
        return Ok(kernel);
    }
    let named: Vec<usize> = (0..module.kernels.len()).filter(|&at| module.kernels[at].name == choice).collect();
    match named[..] {
        [number] => Ok(&module.kernels[number]),
        [] => bail!(Invalid, "no kernel has the number or name {choice:?}; without --extract, inspect lists them"),
        _ => bail!(Invalid, "kernels {named:?} are all named {choice:?}; choose one by its number"),
    }
}

impl<'a> Summary<'a> {
    fn new(module: &'a Module) -> Result<Self> {
        let mut uses = vec![0; module.kernels.len()];
        let functions = module.programs.iter().flat_map(|program| &program.functions);
        functions.flat_map(Function::dispatches).for_each(|dispatch| uses[dispatch.kernel as usize] += 1);
        for variant in module.programs.iter().flat_map(Program::variants) {
            variant.schedule.launches().for_each(|launch| uses[launch.kernel as usize] += launch.grids.len());
        }
        let kernel = |(kernel, dispatches): (&'a ModuleKernel, usize)| KernelSummary {
            name: &kernel.name,
            bytes: size_of_val(&*kernel.words),
            subgroup_size: kernel.subgroup_size,
            dispatches,
        };
        let program = |program: &'a Program| {
            let free = program.free_functions.iter().map(|function| FreeSummary::new(function, &program.needs.limits));
            Ok(ProgramSummary {
                target: &program.needs.name,
                least_target: &program.needs,
                functions: program.functions.iter().map(FunctionSummary::new).collect(),
                free_functions: free.collect::<Result<_>>()?,
            })
        };
        Ok(Summary {
            weights: module.weights.len(),
            weight_bytes: module.weights.iter().map(|weight| weight.bytes.len() as u64).sum(),
            kernels: module.kernels.iter().zip(uses).map(kernel).collect(),
            programs: module.programs.iter().map(program).collect::<Result<_>>()?,
        })
    }

    fn print(&self) -> Result<()> {
        say!("weights: {}, of {} in all", self.weights, size(self.weight_bytes))?;
        for program in &self.programs {
            say!("\nprogram for {:?}", program.target)?;
            print_needs(program.least_target)?;
            program.functions.iter().try_for_each(FunctionSummary::print)?;
            program.free_functions.iter().try_for_each(FreeSummary::print)?;
        }
        print::raw("\n")?;
        let row = |(number, kernel): (usize, &KernelSummary)| {
            vec![number.to_string(), kernel.bytes.to_string(), kernel.dispatches.to_string(), kernel.name.into()]
        };
        print::table(&["kernel", "bytes", "dispatches", "name"], self.kernels.iter().enumerate().map(row))
    }
}

/// The versions, and whatever else not every Vulkan 1.1 device has.
fn print_needs(needs: &Target) -> Result<()> {
    let mut list = vec![format!("Vulkan {}", needs.vulkan), format!("SPIR-V {}", needs.spirv)];
    list.extend(needs.features.iter().map(ToString::to_string));
    let limits = needs.limits.each().zip(Target::minimum().limits.each());
    let raised = limits.filter(|((.., needed), (.., least))| needed > least);
    list.extend(raised.map(|((name, _, needed), _)| format!("{name} {needed}")));
    say!("  needs {}", list.join(", "))?;
    needs.matrices.iter().try_for_each(|shape| say!("  needs matrices of {shape}"))?;
    needs.workgroup_matrices.iter().try_for_each(|shape| say!("  needs workgroup matrices in {shape}"))
}

impl<'a> FunctionSummary<'a> {
    fn new(function: &'a Function) -> Self {
        let Function { name, inputs, outputs, .. } = function;
        FunctionSummary { name, signature: Signature(function), inputs, outputs, costs: Costs::new(function) }
    }

    fn print(&self) -> Result<()> {
        say!("  function {}", self.signature)?;
        self.costs.print("    ")
    }
}

impl<'a> FreeSummary<'a> {
    fn new(function: &'a FreeFunction, limits: &Limits) -> Result<Self> {
        let signature = FreeSignature(function);
        let port = |port: PortInfo| json!({ "name": port.name, "ty": port.type_text() });
        let variants = function.variants.iter().map(|variant| VariantSummary::new(variant, limits));
        Ok(FreeSummary {
            name: &function.name,
            signature,
            dims: signature
                .dims()
                .map(|(name, range)| json!({ "name": name, "min": range.start(), "max": range.end() }))
                .collect(),
            inputs: signature.inputs().into_iter().map(port).collect(),
            outputs: signature.outputs().into_iter().map(port).collect(),
            variants: variants.collect::<Result<_>>()?,
            is_stage: function.is_stage,
            steps: function.steps.iter().flat_map(|steps| steps.lines()).collect(),
        })
    }

    fn print(&self) -> Result<()> {
        say!("  {} {}", if self.is_stage { "stage" } else { "function" }, self.signature)?;
        self.steps.iter().try_for_each(|line| say!("    {line}"))?;
        for (number, VariantSummary { example, inputs, outputs, guards, costs }) in self.variants.iter().enumerate() {
            say!("    variant {number}: ({}) -> ({})", inputs.join(", "), outputs.join(", "))?;
            say!("      {} guards; at {example}:", guards.len())?;
            costs.print("      ")?;
        }
        Ok(())
    }
}

impl VariantSummary {
    fn new(variant: &Variant, limits: &Limits) -> Result<Self> {
        Ok(VariantSummary {
            example: variant.bindings(&variant.example_symbols()),
            inputs: variant.schedule.inputs.iter().map(|input| variant.port_type(&input.port)).collect(),
            outputs: variant.schedule.outputs.iter().map(|output| variant.port_type(&output.port)).collect(),
            guards: variant.conditions(),
            costs: Costs::new(&plan::at_example(variant, limits)?.function),
        })
    }
}

impl Costs {
    fn new(function: &Function) -> Self {
        let count = |wanted: fn(&Command) -> bool| function.commands.iter().filter(|command| wanted(command)).count();
        let total = |sizes: &[u64]| sizes.iter().copied().fold(0, u64::saturating_add);
        Costs {
            scratch_bytes: total(&function.scratch),
            state_bytes: total(&function.state),
            descriptor_sets: function.sets.len(),
            setup_dispatches: function.setup.iter().filter_map(Command::as_dispatch).count(),
            dispatches: count(|command| matches!(command, Command::Dispatch(_))),
            barriers: count(|command| matches!(command, Command::Barrier { .. })),
            transfers: count(|command| {
                matches!(command, Command::Copy { .. } | Command::Zero(_) | Command::Write { .. })
            }),
        }
    }

    fn print(&self, indent: &str) -> Result<()> {
        let Self { descriptor_sets, setup_dispatches, dispatches, barriers, transfers, .. } = self;
        say!("{indent}scratch {}, state {}", size(self.scratch_bytes), size(self.state_bytes))?;
        say!("{indent}dispatches {dispatches}, barriers {barriers}, transfers {transfers}")?;
        say!("{indent}descriptor sets {descriptor_sets}, dispatches at load {setup_dispatches}")
    }
}

fn size(bytes: u64) -> String {
    let unit = [("GiB", 30), ("MiB", 20), ("KiB", 10)].into_iter().find(|(_, power)| bytes >> power > 0);
    unit.map_or(format!("{bytes} bytes"), |(unit, power)| format!("{:.1} {unit}", bytes as f64 / 2f64.powi(power)))
}
