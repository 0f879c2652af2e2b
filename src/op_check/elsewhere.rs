//! A case on each other target that the device can run, since templates and the library differ with the target.

use std::sync::Arc;

use super::{Examination, OpChecker, VariantReport, graph::apply, variants::KernelVariant};
use crate::{
    Compiler, ErrorKind, Result, Target,
    expr::Scope,
    ops::{Choice, Kernel, describe_target},
    sanitiser::{Sanitiser, leaving_room},
    target::Feature,
};

/// How many of a kernel's choices are tried for one that fits a target.
pub(super) const MAX_CHOICES: usize = 8;

impl<'a> OpChecker<'a> {
    /// Checkers for the least target, and for each other size that the device's subgroups can have.
    pub(super) fn for_other_targets(&self) -> Vec<OpChecker<'a>> {
        let mut others = vec![self.for_target(leaving_room(Target::minimum(), self.bench.device()))];
        let own = self.compiler.target();
        let sizes = (0..u32::BITS).map(|power| 1 << power).filter(|&size| {
            let is_offered = (own.subgroup.min_size..=own.subgroup.max_size).contains(&size);
            own.has(Feature::SubgroupSizeControl) && is_offered && size != own.subgroup.size
        });
        for size in sizes {
            let mut target = Target { name: format!("subgroups of {size}"), ..own.clone() };
            target.subgroup.size = size;
            // Matrix units work only at some sizes.
            target.matrices.clear();
            target.workgroup_matrices.clear();
            target.features.retain(|it| !matches!(it, Feature::CooperativeMatrix | Feature::CooperativeMatrix2));
            others.push(OpChecker { subgroup_size: Some(size), ..self.for_target(target) });
        }
        others
    }

    pub(super) fn for_target(&self, target: Target) -> OpChecker<'a> {
        let compiler = Compiler::of(self.compiler.ops.clone(), target);
        let sanitiser = Sanitiser::new(self.bench.clone());
        OpChecker { compiler, sanitiser, subgroup_size: None, others: Vec::new(), ..*self }
    }

    /// Runs each kernel once: its first choice that fits, on the ragged case if it takes that.
    pub(super) fn examine_elsewhere(&self, exam: &mut Examination) -> Result<()> {
        let mut order = Vec::from_iter((0..exam.cases.len()).filter(|&at| !exam.cases[at].is_made_up));
        order.splice(..0, exam.cases.iter().position(|case| case.is_ragged));
        let mut done = Vec::new();
        for at in order {
            // A rule may refuse an op on this target.
            let choices = self.choices(exam.op, &exam.cases[at]).unwrap_or_default();
            let kernel = |choice: &Option<Choice>| choice.as_ref().map(|choice| Arc::as_ptr(&choice.kernel));
            for choices in choices.chunk_by(|a, b| kernel(a) == kernel(b)) {
                if !done.contains(&kernel(&choices[0])) {
                    done.push(kernel(&choices[0]));
                    let found = self.examine_first_that_fits(exam, at, choices)?;
                    exam.report.variants.push(found);
                }
            }
        }
        Ok(())
    }

    fn examine_first_that_fits(
        &self,
        exam: &mut Examination,
        at: usize,
        choices: &[Option<Choice>],
    ) -> Result<VariantReport> {
        let mut found = VariantReport::default();
        for choice in choices.iter().take(MAX_CHOICES) {
            let variant = KernelVariant { choice: choice.clone(), cases: vec![at] };
            let name = format!("{} on {}", variant.name(exam.op), self.compiler.target().name);
            found = VariantReport { name, is_elsewhere: true, ..VariantReport::default() };

            // A template that never asks about the target, and compiles for the device, can only lack a feature here.
            let graph = exam.cases[at].graph(exam.op, &self.compiler.ops, false, apply)?.graph;
            let forced = choice.as_ref().map(|choice| (&**exam.op, choice));
            if let Err(error) = self.compile(graph, &exam.cases[at], forced, None)
                && error.kind() == ErrorKind::Template
                && !choice.as_ref().is_some_and(|choice| self.reads_target(&choice.kernel))
            {
                return Ok(VariantReport { refusal: Some(error.message().to_owned()), ..found });
            }
            let runs = self.run_cases(exam.op, &exam.cases, &variant);
            found = self.examine(exam, &variant, runs, found)?;
            if found.cases > 0 {
                break;
            }
        }
        Ok(found)
    }

    fn reads_target(&self, kernel: &Kernel) -> bool {
        let mut scope = Scope::default();
        scope.push("target", describe_target(self.compiler.target()));
        let mut outlines = kernel.passes.iter().flat_map(|pass| self.compiler.ops.templates.outline(&pass.template));
        outlines.any(|outline| outline.reads.project(&scope).get("target").is_some())
    }
}
