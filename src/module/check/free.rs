//! Checks that a free function is well formed, so that it can be planned for any sizes. Each plan is then checked too.

use super::check_distinct;
use crate::{
    Module, Result,
    module::{
        Backing, DeclaredPort, FreeFunction, Phase, Schedule, ScheduledLaunch, SizeExpr, SizedPort, Symbol, TensorId,
        Variant, Word,
    },
};

pub(super) fn check_free_function(module: &Module, function: &FreeFunction) -> Result<()> {
    check_distinct("inputs", function.inputs.iter().map(|port| &port.name))?;
    check_distinct("dimensions", function.dims.iter().map(|dim| &dim.name))?;
    function.sizes.check(function.dims.len())?;
    for port in function.inputs.iter().chain(&function.outputs) {
        let mut axes = port.shape.iter().flatten().flatten();
        ensure!(axes.all(|&axis| function.sizes.get(axis).is_some()), Invalid, "an axis of {:?} is no size", port.name);
    }
    ensure!(function.variants.is_empty() == function.steps.is_some(), Invalid, "it must have either variants or steps");
    for (index, variant) in function.variants.iter().enumerate() {
        check_variant(module, function, variant).map_err(|error| error.within(format_args!("variant {index}")))?;
    }
    Ok(())
}

fn check_variant(module: &Module, function: &FreeFunction, variant: &Variant) -> Result<()> {
    let Variant { symbols, sizes, guards, schedule, .. } = variant;
    sizes.check(symbols.len())?;
    let inputs = || schedule.inputs.iter().map(|input| &input.port);
    let outputs = schedule.outputs.iter().map(|output| &output.port);
    let agrees = are_alike(inputs(), &function.inputs) && are_alike(outputs, &function.outputs);
    ensure!(agrees, Invalid, "its inputs or outputs differ from the function's");

    let mut is_bound = vec![false; symbols.len()];
    for &axis in inputs().flat_map(|port| &port.shape) {
        if let Some(SizeExpr::Symbol(place)) = sizes.get(axis) {
            is_bound[place as usize] = true;
        }
    }
    for (Symbol { name, min, max, example }, is_bound) in symbols.iter().zip(is_bound) {
        ensure!(is_bound, Invalid, "the symbol {name:?} is no axis of an input");
        let is_ordered = [0, *min, *example, *max].is_sorted() && *example > 0;
        ensure!(is_ordered, Invalid, "the symbol {name:?} has the range {min}..{max} and the example {example}");
    }
    let example = variant.example();
    if let Some(place) = guards.iter().position(|guard| !guard.holds(&example)) {
        bail!(Invalid, "guard {place} fails at its example");
    }
    ScheduleCheck { module, schedule }.run()
}

fn are_alike<'a>(ports: impl Iterator<Item = &'a SizedPort>, declared: &[DeclaredPort]) -> bool {
    ports.map(|port| (&port.name, port.dtype)).eq(declared.iter().map(|port| (&port.name, port.dtype)))
}

/// Checks every index but those of sizes, which have no value if they are out of range.
struct ScheduleCheck<'a> {
    module: &'a Module,
    schedule: &'a Schedule,
}

impl ScheduleCheck<'_> {
    fn run(&self) -> Result<()> {
        let Schedule { inputs, outputs, generator, setup, run, .. } = self.schedule;
        generator.iter().flatten().try_for_each(|&tensor| self.tensor(tensor))?;
        inputs.iter().filter_map(|input| input.tensor).try_for_each(|tensor| self.tensor(tensor))?;
        outputs.iter().filter_map(|output| output.source).try_for_each(|(backing, _)| self.backing(backing, run))?;
        for phase in [setup, run] {
            phase.zeroed.iter().try_for_each(|&tensor| self.tensor(tensor))?;
            for (index, launch) in phase.launches.iter().enumerate() {
                self.launch(launch, phase).map_err(|error| error.within(format_args!("launch {index}")))?;
            }
        }
        Ok(())
    }

    fn launch(&self, launch: &ScheduledLaunch, phase: &Phase) -> Result<()> {
        let ScheduledLaunch { kernel, bindings, push, spilled, .. } = launch;
        ensure!((*kernel as usize) < self.module.kernels.len(), Invalid, "there is no kernel {kernel}");
        for binding in bindings {
            ensure!(!binding.windows.is_empty(), Invalid, "slot {} has no window", binding.slot);
            binding.windows.iter().try_for_each(|window| self.backing(window.of, phase))?;
        }
        for word in push.iter().chain(spilled.iter().flat_map(|spilled| &spilled.words)) {
            if let Word::Offset { binding, window, element_bytes, .. } = *word {
                let found = bindings.get(binding as usize).and_then(|binding| binding.windows.get(window as usize));
                ensure!(found.is_some(), Invalid, "there is no window {window} in a binding {binding}");
                ensure!(element_bytes > 0, Invalid, "an element has no bytes");
            }
        }
        Ok(())
    }

    fn backing(&self, backing: Backing, phase: &Phase) -> Result<()> {
        match backing {
            Backing::Tensor(tensor) => self.tensor(tensor)?,
            Backing::Weight(index) => {
                ensure!((index as usize) < self.module.weights.len(), Invalid, "there is no weight {index}")
            }
            Backing::Status(index) => {
                ensure!((index as usize) < phase.faults.len(), Invalid, "there is no fault {index}")
            }
        }
        Ok(())
    }

    fn tensor(&self, tensor: TensorId) -> Result<()> {
        ensure!(tensor.index() < self.schedule.tensors.len(), Invalid, "there is no tensor {}", tensor.0);
        Ok(())
    }
}
