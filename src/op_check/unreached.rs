//! The kernels and the optional inputs that no case runs. Those are at least compiled.

use std::sync::Arc;

use super::{
    OpChecker, Unreached,
    cases::{Case, CaseInput},
    elsewhere::MAX_CHOICES,
    graph::apply,
    values,
};
use crate::{
    DType, ErrorKind, Result, Target, TensorType,
    ops::{Choice, Kernel, Op},
    target::Description,
};

impl OpChecker<'_> {
    /// `ran` has the kernels that some case ran.
    pub(super) fn unreached(&self, op: &Arc<Op>, cases: &[Case], ran: &[&Arc<Kernel>]) -> Vec<Unreached> {
        let idle = op.kernels().iter().filter(|kernel| !ran.iter().any(|ran| Arc::ptr_eq(ran, kernel)));
        let mut unreached = Vec::from_iter(idle.map(|kernel| self.idle_kernel(op, cases, kernel)));
        for (position, _) in op.inputs.iter().enumerate().filter(|(_, input)| input.optional) {
            if let Some(example) = cases.first().filter(|_| !cases.iter().any(|case| case.has_input(position))) {
                unreached.push(self.absent_input(op, example, position));
            }
        }
        unreached
    }

    /// It is wrong if some target chooses it, and it fits none.
    fn idle_kernel(&self, op: &Arc<Op>, cases: &[Case], kernel: &Arc<Kernel>) -> Unreached {
        let lacking = kernel.needs.iter().find(|&&need| !self.compiler.target().has(need));
        let why = lacking.map(|need| format!("it needs {need}, which the target lacks"));
        let unreached = |why: String, is_wrong| Unreached { name: kernel.name.clone(), why, is_wrong };

        let presets = Description::presets().iter().map(|preset| &preset.target);
        let targets = [self.compiler.target(), self.bench.device().target()].into_iter().chain(presets);
        let mut first_error = None;
        for target in targets.filter(|target| kernel.needs.iter().all(|&need| target.has(need))) {
            match self.for_target(Target::clone(target)).compile_kernel(op, cases, kernel) {
                Some(Ok(())) => {
                    let why = why.unwrap_or_else(|| "no case runs it here".to_owned());
                    return unreached(format!("{why}; it compiles for {}", target.name), false);
                }
                Some(Err(error)) => _ = first_error.get_or_insert(error),
                None => {}
            }
        }
        match first_error {
            // A shape that was asked for may be too large for any target.
            Some(error) if !self.settings.shapes.is_empty() => unreached(error.without_hints(), false),
            Some(error) => unreached(format!("it fits no target: {}", error.without_hints()), true),
            None => unreached(why.unwrap_or_else(|| "its `when` and `where` hold for no case".to_owned()), false),
        }
    }

    /// Compiles `kernel` for the first case that takes it, with any of its choices. `None` if no case does.
    fn compile_kernel(&self, op: &Arc<Op>, cases: &[Case], kernel: &Arc<Kernel>) -> Option<Result<()>> {
        cases.iter().find_map(|case| {
            let choices = self.choices(op, case).ok()?.into_iter().flatten();
            let own = choices.filter(|choice| Arc::ptr_eq(&choice.kernel, kernel)).take(MAX_CHOICES);
            first_success(own.map(|choice| self.compile_case(op, case, Some(&choice))))
        })
    }

    /// Its type and its shape are guessed, so only a mistake that shows with every guess counts.
    fn absent_input(&self, op: &Arc<Op>, example: &Case, position: usize) -> Unreached {
        let compile = |case: Case| {
            let mut choices = self.choices(op, &case).ok().filter(|choices| !choices.is_empty())?;
            choices.dedup_by_key(|choice| choice.as_ref().map(|choice| Arc::as_ptr(&choice.kernel)));
            let mut errors = choices.iter().filter_map(|choice| self.compile_case(op, &case, choice.as_ref()).err());
            match errors.find(|error| !super::is_refusal(error)) {
                Some(error) => (error.kind() == ErrorKind::Template).then(|| Err(error.within(format!("on {case}")))),
                None => Some(Ok(())),
            }
        };
        let guesses = guesses(op, example, position).into_iter().flat_map(|ty| with_input(op, example, position, &ty));
        let (why, is_wrong) = match first_success(guesses.filter_map(compile)) {
            Some(Ok(())) => ("no example has it, so it was compiled in but never ran".to_owned(), false),
            Some(Err(error)) => (error.without_hints(), true),
            None => ("no example has it, and no guess at its shape fits, so it never ran".to_owned(), false),
        };
        Unreached { name: format!("the input `{}`", op.inputs[position].name), why, is_wrong }
    }

    fn compile_case(&self, op: &Arc<Op>, case: &Case, choice: Option<&Choice>) -> Result<()> {
        let graph = case.graph(op, &self.compiler.ops, false, apply)?.graph;
        self.compile(graph, case, choice.map(|choice| (&**op, choice)), None).map(drop)
    }
}

/// Or else the first error.
fn first_success(mut attempts: impl Iterator<Item = Result<()>>) -> Option<Result<()>> {
    let first = attempts.next()?;
    Some(first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error))))
}

/// Types that an input which `example` lacks may have: those of its other inputs, one of their axes, or one element.
fn guesses(op: &Op, example: &Case, position: usize) -> Vec<TensorType> {
    let present = || example.inputs.iter().flatten().map(|input| &input.tensor);
    let mut given = Vec::from_iter(example.inputs.iter().map(|input| Some(input.as_ref()?.tensor.dtype())));
    given.resize(given.len().max(position + 1), None);
    let mut dtypes = Vec::new();
    for dtype in present().map(|tensor| tensor.dtype()).chain([DType::F32, DType::I64, DType::Bool]).chain(DType::all())
    {
        given[position] = Some(dtype);
        if dtypes.len() < 3 && !dtypes.contains(&dtype) && op.check_inputs(&given).is_ok() {
            dtypes.push(dtype);
        }
    }
    let axes = present().flat_map(|tensor| tensor.shape().iter().rev().map(|&size| vec![size]));
    let shapes = present().map(|tensor| tensor.shape().to_vec()).chain(axes).chain((0..=4).map(|rank| vec![1; rank]));
    let shapes = indexmap::IndexSet::<Vec<usize>>::from_iter(shapes);
    let types = dtypes.iter().flat_map(|&dtype| shapes.iter().map(move |shape| TensorType::new(dtype, shape.clone())));
    types.flatten().collect()
}

fn with_input(op: &Op, example: &Case, position: usize, ty: &TensorType) -> Result<Case> {
    let mut case = example.clone();
    case.inputs.resize(case.inputs.len().max(position + 1), None);
    let (name, tensor) = (op.operand_name(position), values::random(op, position, ty, None)?);
    case.inputs[position] = Some(CaseInput { name, tensor, is_constant: op.needs_value_of(position) });
    Ok(case)
}
