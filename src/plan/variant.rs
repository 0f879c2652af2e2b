//! Plans one variant of a free function for many sizes.

use super::{
    Layout, Plan, Planner, Spill,
    order::{PhaseOrder, order},
    phase::PhaseKind,
    plan,
    refit::{RoomyPlan, can_be_refitted},
};
use crate::{
    Module, Result,
    module::{Checker, Function, Program, Region, SizeValues, Variant},
    target::Limits,
};

/// How many plans a variant keeps for other sizes. With several dimensions, no one need hold all the others.
const MAX_ROOMY: usize = 4;

/// The part of a variant's plans that is the same for all sizes.
pub(crate) struct VariantPlanner {
    /// A function with nothing but a setup, which fills the state of every instance.
    pub setup: Function,
    /// Where the setup leaves its tensors.
    places: Vec<Option<Region>>,
    run: PhaseOrder,
    /// The latest that were made, the latest last.
    roomy: Vec<RoomyPlan>,
}

impl VariantPlanner {
    pub fn new(variant: &Variant, checker: &Checker) -> Result<VariantPlanner> {
        let (setup, run) = order(&variant.schedule);
        let without_symbols = variant.sizes.evaluate(&[]);
        let mut planner = Planner::new(&variant.schedule, &without_symbols, checker.limits);
        planner.add_phase(PhaseKind::Setup, &setup).map_err(|error| error.within("the setup, which has no symbols"))?;
        let Plan { function, places, .. } = planner.finish();
        checker.check(&function)?;
        Ok(VariantPlanner { setup: function, places, run, roomy: Vec::new() })
    }

    /// The variant that this was made for, at these sizes, as a checked function with no setup of its own. It may
    /// take all of `scratch`, and more if it needs more.
    pub fn instance(
        &mut self,
        variant: &Variant,
        values: &SizeValues,
        checker: &Checker,
        scratch: &[u64],
    ) -> Result<Function> {
        let mut planner = Planner::new(&variant.schedule, values, checker.limits);
        if can_be_refitted(&variant.schedule) {
            planner.ample_scratch = scratch;
        }
        planner.plan.places.clone_from(&self.places);
        planner.plan.function.state.clone_from(&self.setup.state);
        let memory = planner.add_phase(PhaseKind::Run, &self.run)?;
        let plan = planner.finish();
        let function = plan.function.clone();
        checker.check(&function)?;
        self.roomy.extend(RoomyPlan::new(plan, memory, &variant.schedule, &self.run));
        self.roomy.drain(..self.roomy.len().saturating_sub(MAX_ROOMY));
        Ok(function)
    }

    /// As [`instance`](Self::instance) but quickly, in the places of an earlier one that lie within `scratch`.
    pub fn refit(
        &self,
        variant: &Variant,
        values: &SizeValues,
        checker: &Checker,
        scratch: &[u64],
    ) -> Option<Function> {
        let fits = |needed: &[u64]| needed.len() <= scratch.len() && needed.iter().zip(scratch).all(|(a, b)| a <= b);
        let mut plans = self.roomy.iter().rev().filter(|plan| fits(plan.scratch()));
        let function = plans.find_map(|plan| plan.refit(&variant.schedule, values, checker.limits))?;
        debug_assert_eq!(checker.check(&function).err().map(|error| error.to_string()), None);
        Some(function)
    }
}

/// Both phases as one function, at the sizes that were traced.
pub(crate) fn at_example(variant: &Variant, limits: &Limits) -> Result<Plan> {
    plan(&variant.schedule, &variant.example(), limits, Layout::default(), Spill::ByCommands)
}

/// The function of each of a program's variants at its example.
#[cfg(feature = "compiler")]
pub(crate) fn examples(program: &Program) -> Result<Vec<Function>> {
    program.variants().map(|variant| Ok(at_example(variant, &program.needs.limits)?.function)).collect()
}

/// Checks the module, and the plan of each variant at its example.
pub(crate) fn verify(module: &Module) -> Result<()> {
    module.check()?;
    verify_variants(module)
}

/// As [`verify`], for a module that has passed its check.
pub(crate) fn verify_variants(module: &Module) -> Result<()> {
    let weight_lens = module.weight_lens();
    for program in &module.programs {
        let checker = Checker { kernels: &module.kernels, weight_lens: &weight_lens, limits: &program.needs.limits };
        for function in &program.free_functions {
            for (index, variant) in function.variants.iter().enumerate() {
                let planner = VariantPlanner::new(variant, &checker);
                planner.and_then(|mut planner| planner.instance(variant, &variant.example(), &checker, &[])).map_err(
                    |error| {
                        let (target, name) = (&program.needs.name, &function.name);
                        error.within(format_args!("the program for {target:?}: function {name:?}: variant {index}"))
                    },
                )?;
            }
        }
    }
    Ok(())
}
