//! One variant on one case.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Checker, Timing, VariantReport, cases::Case, compare, graph::apply, variants::Variant};
use crate::{
    Module, Options, Result, Runner, Tensor,
    compiler::Dump,
    ir::{Graph, ValueId},
    module::{ALIGNMENT, Region, Space},
    ops::{Choice, Op},
    plan::{Layout, Store},
    runtime::Call,
    select::Problem,
};

const GUARD_BLOCKS: u64 = 16;
/// What memory holds before each of two runs: a NaN in every float type, and then a large number.
const POISONS: [u32; 2] = [0x7ff5_7ff5, 0x5b4a_5b4a];
const TIMED_RUNS: usize = 5;
/// An idle GPU's clocks take about this long to rise. Only a shape that was asked for is worth the wait.
const WARM_UP: Duration = Duration::from_millis(300);
const FUNCTION: &str = "main";

pub(super) struct Trial {
    pub outputs: Vec<Tensor>,
    /// What is wrong whatever the reference says.
    pub problem: Option<String>,
    module: Module,
    runner: Runner,
}

/// A module of one function, and each tensor's name and place.
type Built = (Module, Vec<(Arc<str>, Region)>);

impl Checker<'_> {
    pub(super) fn trial(&self, op: &Arc<Op>, case: &Case, choice: Option<&Choice>) -> Result<Trial> {
        let (graph, inputs) = case.graph(op, &self.compiler.ops, false, apply)?;
        let (module, places) = self.compile(graph, case, choice.map(|choice| (&**op, choice)), None)?;
        let mut runner = self.device.load(&module)?;
        let mut run = |poison: u32| -> Result<(Vec<Tensor>, Option<String>)> {
            runner.poison_scratch(poison)?;
            let mut call = runner.stage(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor)))?;
            call.submit()?;
            Ok((call.outputs()?.into_values().collect(), broken_guard(&call, &places, poison)?))
        };
        let ((outputs, first), (again, second)) = (run(POISONS[0])?, run(POISONS[1])?);
        let unsteady = compare::outputs(op, &outputs, &again, "a second run").map(|problem| {
            format!("{problem}; the kernel leaves it unwritten, reads memory that nothing wrote, or has a race")
        });
        Ok(Trial { outputs, problem: first.or(second).or(unsteady), module, runner })
    }

    /// Compiles `graph` with guards between its tensors, and perhaps with a given choice for an op.
    pub(super) fn compile(
        &self,
        graph: Graph,
        case: &Case,
        forced: Option<(&Op, &Choice)>,
        dump: Option<&mut Dump>,
    ) -> Result<Built> {
        let mut options = Options::new();
        options.layout = Layout { no_reuse: true, guard_blocks: GUARD_BLOCKS };
        (options.push_sizes, options.dump) = (case.pushes_sizes, dump.is_some());
        let operation = forced.and_then(|(op, _)| graph.operations.iter().find(|operation| *operation.op == *op));
        let outputs = operation.map(|operation| operation.outputs.clone());
        let chooser = |problem: &Problem| {
            let is_ours = outputs.as_ref() == Some(&problem.operation.outputs);
            Ok(forced.filter(|_| is_ours).map(|(_, choice)| choice.clone()))
        };
        let (names, mut store, mut unused) = (graph.clone(), Store::default(), Dump::default());
        let dump = dump.unwrap_or(&mut unused);
        let plan = self.compiler.function(graph, FUNCTION.to_owned(), &options, Some(&chooser), &mut store, dump)?;
        self.compiler.add_program(&mut store, vec![plan.function])?;
        let name = |id: ValueId| match id.index() < names.value_count() {
            true => format!("`{}`", names[id].name).into(),
            false => "a scratch tensor".into(),
        };
        Ok((store.module, plan.places.into_iter().map(|(id, region)| (name(id), region)).collect()))
    }

    pub(super) fn measure(&self, trial: &mut Trial, case: &Case, report: &mut VariantReport) -> Result<()> {
        let (mut call, start) = (trial.runner.prepare(FUNCTION)?, Instant::now());
        while !self.settings.shapes.is_empty() && start.elapsed() < WARM_UP {
            call.submit()?;
        }
        let dispatches =
            call.profile(TIMED_RUNS).or_else(|e| if super::is_refusal(&e) { Ok(vec![]) } else { Err(e) })?;
        let tensors = case.inputs.iter().flatten().map(|input| &input.tensor).chain(&trial.outputs);
        let (time, bytes) = (dispatches.iter().map(|one| one.duration).sum(), tensors.map(|t| t.bytes().len()).sum());
        report.timing = (time > Duration::ZERO).then(|| Timing { case: case.to_string(), time, bytes });
        for kernel in (0..trial.module.kernels.len() as u32).filter(|_| self.settings.statistics) {
            report.statistics.extend(self.device.statistics(&trial.module, kernel)?.into_iter().flatten());
        }
        Ok(())
    }

    pub(super) fn dump(&self, op: &Arc<Op>, case: &Case, variant: &Variant, dump: &mut Dump) -> Result<()> {
        if self.settings.dump {
            let (graph, _) = case.graph(op, &self.compiler.ops, false, apply)?;
            self.compile(graph, case, variant.choice.as_ref().map(|choice| (&**op, choice)), Some(dump))?;
        }
        Ok(())
    }
}

/// Says which tensor's guard no longer holds `poison`, if any.
fn broken_guard(call: &Call, places: &[(Arc<str>, Region)], poison: u32) -> Result<Option<String>> {
    let guard = (GUARD_BLOCKS * ALIGNMENT) as usize;
    let intact = poison.to_le_bytes().repeat(guard / 4 + 1);
    let mut buffers = HashMap::new();
    for (name, region) in places {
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
