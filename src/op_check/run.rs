//! One variant on one case.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    sync::Arc,
    time::{Duration, Instant},
};

use rayon::prelude::*;

use super::{
    OpChecker, Timing, VariantReport,
    cases::Case,
    compare,
    graph::{CaseGraph, apply},
    variants::KernelVariant,
};
use crate::{
    Module, Result, Runner, Shader, Target, Tensor,
    compiler::{Dump, least_target},
    ir::{Graph, ValueId},
    module::{ALIGNMENT, Region, Space},
    ops::{Choice, Op},
    runtime::{Call, Outputs},
    sanitiser::Sanitised,
    select::Problem,
    trial::{Forced, Trial, TrialSetup},
};

const GUARD_BLOCKS: u64 = 16;
/// What memory holds before each of two runs: a NaN in every float type, and then a large number.
const POISONS: [u32; 2] = [0x7ff5_7ff5, 0x5b4a_5b4a];
const TIMED_RUNS: usize = 5;
/// An idle GPU's clocks take about this long to rise. Only a shape that was asked for is worth the wait.
const WARM_UP: Duration = Duration::from_millis(300);

pub(super) struct CaseRun {
    pub outputs: Vec<Tensor>,
    /// What is wrong whatever the reference says.
    pub problem: Option<String>,
    /// What the sanitiser found, or why it could not run.
    pub sanitised: Result<Sanitised>,
    /// To time it by. Drivers limit allocations, so not every run can keep its memory.
    module: Module,
    inputs: Vec<(String, Tensor)>,
}

impl OpChecker<'_> {
    pub(super) fn run_cases(&self, op: &Arc<Op>, cases: &[Case], variant: &KernelVariant) -> Vec<Result<CaseRun>> {
        variant.cases.par_iter().map(|&at| self.run_case(op, &cases[at], variant.choice.as_ref())).collect()
    }

    /// Runs the case with probes first, since a kernel that those find wrong may well hang or crash without them.
    fn run_case(&self, op: &Arc<Op>, case: &Case, choice: Option<&Choice>) -> Result<CaseRun> {
        let (built, mut dump) = (case.graph(op, &self.compiler.ops, false, apply)?, Dump::default());
        let CaseGraph { graph, inputs, .. } = &built;
        let forced = choice.map(|choice| (&**op, choice));
        let (module, places) = self.compile(graph.clone(), case, forced, Some(&mut dump))?;
        let shaders = Vec::from_iter(dump.kernels.iter().map(|(_, shader)| shader));
        let (sanitised, problem) = match self.sanitise(op, &built, &module, &shaders) {
            Ok((sanitised, mistake)) => (Ok(sanitised), mistake),
            Err(error) if super::is_refusal(&error) => (Err(error), None),
            Err(error) => return Err(error),
        };
        if problem.is_some() {
            return Ok(CaseRun { outputs: Vec::new(), problem, sanitised, module, inputs: built.inputs });
        }

        let mut runner = self.load(&module)?;
        let mut run = |poison: u32| -> Result<(Vec<Tensor>, Option<String>)> {
            runner.poison_scratch(poison);
            runner.set_generator(self.sanitiser.generator)?;
            let mut call = runner.stage(inputs)?;
            call.submit()?;
            let results = built.results(call.outputs()?.into_values().collect(), &self.compiler.ops)?;
            Ok((results, broken_guard(&call, graph, &places, poison)?))
        };
        let ((outputs, first), (again, second)) = (run(POISONS[0])?, run(POISONS[1])?);
        let unsteady = compare::outputs(op, &outputs, &again, "a second run").map(|problem| {
            format!("{problem}; the kernel leaves it unwritten, reads memory that nothing wrote, or has a race")
        });
        let problem = first.or(second).or(unsteady);
        Ok(CaseRun { outputs, problem, sanitised, module, inputs: built.inputs })
    }

    /// What the probes found, and the first mistake.
    fn sanitise(
        &self,
        op: &Op,
        built: &CaseGraph,
        module: &Module,
        shaders: &[&Shader],
    ) -> Result<(Sanitised, Option<String>)> {
        let inputs = Vec::from_iter(built.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor)));
        let sanitised = self.sanitiser.run(module, shaders, &inputs)?;
        let mut mistake = sanitised.dispatches.iter().find_map(|found| found.mistake.clone());
        let results = |outputs: Result<Outputs>| built.results(outputs?.into_values().collect(), &self.compiler.ops);
        if let (None, Ok(with_zeros)) = (&mistake, results(sanitised.outputs.clone())) {
            let difference = |outputs| match results(outputs) {
                Ok(others) => compare::outputs(op, &others, &with_zeros, "a run with zeros"),
                Err(error) => Some(error.without_hints()),
            };
            mistake = self.sanitiser.unassigned_read(module, shaders, &inputs, difference)?;
        }
        Ok((sanitised, mistake))
    }

    pub(super) fn load(&self, module: &Module) -> Result<Runner> {
        let mut runner = self.bench.load(module)?;
        runner.set_generator(self.sanitiser.generator)?;
        Ok(runner)
    }

    /// `graph` with guards between its tensors, and perhaps with a given choice for its first use of an op.
    pub(super) fn compile(
        &self,
        graph: Graph,
        case: &Case,
        forced: Option<(&Op, &Choice)>,
        dump: Option<&mut Dump>,
    ) -> Result<(Module, BTreeMap<ValueId, Region>)> {
        let operation = forced.and_then(|(op, _)| graph.operations.iter().find(|operation| *operation.op == *op));
        let outputs = operation.map(|operation| operation.outputs.clone());
        let applies_to = &|problem: &Problem| outputs.as_ref() == Some(&problem.operation.outputs);
        let forced = forced.map(|(_, choice)| Forced { choice, applies_to });
        let setup = TrialSetup {
            forced,
            guard_blocks: GUARD_BLOCKS,
            push_sizes: case.pushes_sizes,
            dump,
            ..Default::default()
        };
        let (mut module, places) = Trial::compile(&self.compiler, graph, setup)?;
        if let Some(size) = self.subgroup_size {
            require_subgroup_size(&mut module, size, self.bench.device().target())?;
        }
        Ok((module, places))
    }

    pub(super) fn measure(&self, run: &CaseRun, case: &Case, report: &mut VariantReport) -> Result<()> {
        let mut runner = self.load(&run.module)?;
        let (mut call, start) = (runner.stage(&run.inputs)?, Instant::now());
        while !self.settings.shapes.is_empty() && start.elapsed() < WARM_UP {
            call.submit()?;
        }
        let dispatches =
            call.profile(TIMED_RUNS).or_else(|e| if super::is_refusal(&e) { Ok(vec![]) } else { Err(e) })?;
        let tensors = case.inputs.iter().flatten().map(|input| &input.tensor).chain(&run.outputs);
        let (time, bytes) = (dispatches.iter().map(|one| one.duration).sum(), tensors.map(|t| t.bytes().len()).sum());
        report.timing = (time > Duration::ZERO).then(|| Timing { case: case.to_string(), time, bytes });
        for kernel in (0..run.module.kernels.len() as u32).filter(|_| self.settings.statistics) {
            report.statistics.extend(self.bench.device().statistics(&run.module, kernel)?.into_iter().flatten());
        }
        Ok(())
    }

    pub(super) fn dump(&self, op: &Arc<Op>, case: &Case, variant: &KernelVariant, dump: &mut Dump) -> Result<()> {
        if self.settings.dump {
            let graph = case.graph(op, &self.compiler.ops, false, apply)?.graph;
            self.compile(graph, case, variant.choice.as_ref().map(|choice| (&**op, choice)), Some(dump))?;
        }
        Ok(())
    }
}

/// Gives subgroups of `size` to each kernel that asks for no size of its own.
fn require_subgroup_size(module: &mut Module, size: u32, device: &Target) -> Result<()> {
    for kernel in module.kernels.iter_mut().filter(|kernel| kernel.subgroup_size.is_none()) {
        let [width, ..] = kernel.reflection()?.entry_points[0].workgroup_size.unwrap_or([1; 3]);
        ensure!(width % size == 0, Unsupported, "its workgroup's width, {width}, is no multiple of {size}");
        kernel.subgroup_size = Some(size);
    }
    module.programs[0].needs = device.clone();
    module.programs[0].needs = least_target(module, &module.programs[0])?;
    Ok(())
}

/// Says which tensor's guard no longer holds `poison`, if any.
fn broken_guard(call: &Call, graph: &Graph, places: &BTreeMap<ValueId, Region>, poison: u32) -> Result<Option<String>> {
    let guard = (GUARD_BLOCKS * ALIGNMENT) as usize;
    let intact = poison.to_le_bytes().repeat(guard / 4 + 1);
    let mut buffers = HashMap::new();
    for (&id, region) in places {
        let name =
            if id.index() < graph.value_count() { format!("`{}`", graph[id].name) } else { "a scratch tensor".into() };
        let Space::Scratch(index) = region.space else { continue };
        let bytes = match buffers.entry(index) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(call.read_scratch(index as usize)?),
        };
        let (start, end) = (region.offset as usize, (region.offset + region.len) as usize);
        // Zeroing goes by whole words.
        let zeros = bytes[end..end.next_multiple_of(4)].iter().take_while(|&&byte| byte == 0).count();
        let (after, wanted) = (&bytes[end + zeros..end + guard], &intact[(end + zeros) % 4..][..guard - zeros]);
        if after != wanted {
            let reach = zeros + 1 + after.iter().zip(wanted).rposition(|(found, wanted)| found != wanted).unwrap_or(0);
            return Ok(Some(format!("it writes out of bounds, up to {reach} bytes past the end of {name}")));
        } else if bytes[start - guard..start] != intact[..guard] {
            return Ok(Some(format!("it writes out of bounds, before the start of {name}")));
        }
    }
    Ok(None)
}
