//! An operation that needs a kernel, and the choices that its entry allows.

use std::sync::Arc;

use rayon::prelude::*;
use serde_json::json;

use crate::{
    Result, Target,
    expr::{Expression, Scope, Value},
    ir::{Graph, Operation, Size, ValueId},
    ops::{Choice, Kernel, Ops, describe_attrs, describe_target},
};

/// Fewer do not repay waking another thread.
const COMBINATIONS_PER_JOB: usize = 64;
/// Pushed sizes are rounded up to a multiple of this before costs are compared.
const SIZE_STEP: i128 = 16;

/// Overrules the default choice, for some problems.
pub(crate) type Chooser<'a> = dyn Fn(&Problem) -> Result<Option<Choice>> + Sync + 'a;

/// Poses problems for one target.
pub(crate) struct Selector<'a> {
    pub ops: &'a Ops,
    pub target: &'a Target,
    pub described_target: Value,
    pushes_sizes: bool,
}

pub(crate) struct Problem<'a> {
    pub graph: &'a Graph,
    pub operation: &'a Operation,
    pub signature: String,
    pub(super) selector: &'a Selector<'a>,
    /// It ends with the target. Each size is its example, so that weighing kernels records no guard.
    scope: Scope,
    /// The same with the sizes as they are, if any is symbolic.
    symbolic_scope: Option<Scope>,
}

impl<'a> Selector<'a> {
    pub fn new(ops: &'a Ops, target: &'a Target, pushes_sizes: bool) -> Selector<'a> {
        Selector { ops, target, described_target: describe_target(target), pushes_sizes }
    }

    pub fn problem<'p>(&'p self, graph: &'p Graph, operation: &'p Operation) -> Result<Problem<'p>> {
        let mut scope = graph.scope(&operation.op, &operation.attrs, &operation.inputs)?;
        operation.op.enter_kernels(&mut scope, &self.described_target)?;
        let (scope, symbolic_scope) = match scope.is_symbolic() {
            true => (scope.with_numbers(Size::example), Some(scope)),
            false => (scope, None),
        };
        let signature = Problem::signature(graph, operation)?;
        Ok(Problem { graph, operation, signature, selector: self, scope, symbolic_scope })
    }
}

impl Problem<'_> {
    /// All that a choice may depend on besides the target: the op, its attributes, its inputs' types and strides, and
    /// the values of those that are `constant`. Tuning files store it.
    pub fn signature(graph: &Graph, Operation { op, attrs, inputs, .. }: &Operation) -> Result<String> {
        let layout = |id: ValueId| {
            let strides = graph.access(id).view.strides(graph.dims(id));
            (graph[id].ty.example().to_string(), Value::from(strides.map(Value::from_iter)).with_numbers(Size::example))
        };
        let layouts: Vec<_> = inputs.iter().map(|input| input.map(layout)).collect();
        let mut values = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            if let Some(id) = input.filter(|_| op.needs_value_of(position)) {
                values.extend(graph.constant(id)?.map(|tensor| tensor.to_f64()));
            }
        }
        Ok(json!([op.name, describe_attrs(attrs, [])?.with_numbers(Size::example), layouts, values]).to_string())
    }

    /// The op's kernels whose `needs` and `when` hold, in order, but for those that do not pay, which come last.
    pub fn kernels(&self) -> Result<Vec<&Arc<Kernel>>> {
        let holds = |condition: &Option<Expression>| condition.as_ref().map_or(Ok(true), |it| it.holds(&self.scope));
        let (mut kernels, mut reserves) = (Vec::new(), Vec::new());
        for kernel in self.operation.op.kernels() {
            let has_features = kernel.needs.iter().all(|&need| self.selector.target.has(need));
            if has_features && holds(&kernel.when)? {
                let list = if holds(&kernel.pays)? { &mut kernels } else { &mut reserves };
                list.push(kernel);
            }
        }
        kernels.append(&mut reserves);
        Ok(kernels)
    }

    /// Every combination of `kernel`'s tuning values that its `where` allows, the cheapest first.
    pub fn choices(&self, kernel: &Arc<Kernel>) -> Result<Vec<Choice>> {
        ranked(kernel, &self.scope)
    }

    /// Whether the kernel's `shortlist` and `where` hold for `choice`.
    pub fn allows(&self, Choice { kernel, values }: &Choice) -> Result<bool> {
        Ok(kernel.combinations.contains(values) && meets_constraint(kernel, values, &mut self.scope.clone())?)
    }

    /// `preferred`, which suits the examples, or else the best choice that suits the sizes as they are: an example may be
    /// a multiple of more than its size is. Records the guards under which it suits other sizes.
    pub fn guarded(&self, preferred: Choice) -> Result<Choice> {
        if self.guard(&preferred)? {
            return Ok(preferred);
        }
        for kernel in self.kernels()? {
            for choice in self.choices(kernel)? {
                if self.guard(&choice)? {
                    return Ok(choice);
                }
            }
        }
        bail!(Unsupported, "the kernel `{}` needs fixed sizes", preferred.kernel.name)
    }

    fn guard(&self, Choice { kernel, values }: &Choice) -> Result<bool> {
        let Some(mut scope) = self.symbolic_scope.clone() else { return Ok(true) };
        kernel.define_chosen(values, &mut scope)?;
        for condition in kernel.when.iter().chain(&kernel.constraint) {
            if !condition.holds(&scope)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The cheapest choice of the first kernel that has any.
    pub fn default_choice(&self) -> Result<Choice> {
        for kernel in self.kernels()? {
            if let Some(choice) = self.choice_of_near_sizes(kernel) {
                return Ok(choice);
            }
            if let Some(choice) = self.choices(kernel)?.into_iter().next() {
                return Ok(choice);
            }
        }
        let (op, target) = (&self.operation.op, self.selector.target);
        let unmet = |kernel: &Arc<Kernel>| match kernel.needs.iter().find(|&&need| !target.has(need)) {
            Some(need) => format!("`{}` needs {need}", kernel.name),
            None => format!("the `when` or `where` of `{}` does not hold", kernel.name),
        };
        let reasons = Vec::from_iter(op.kernels().iter().map(unmet)).join("; ");
        bail!(Unsupported, "no kernel of {} fits on the target {}: {reasons}", op.name, target.name)
    }

    /// Where sizes are pushed: the cheapest choice for sizes near these that also fits these. Near shapes then share a
    /// shader and its pipeline.
    fn choice_of_near_sizes(&self, kernel: &Arc<Kernel>) -> Option<Choice> {
        let op = &self.operation.op;
        let fixed = &op.kernel_op().filter(|_| self.selector.pushes_sizes && kernel.cost.is_some())?.fixed;
        let mut near = self.scope.clone();
        for size in op.sizes.iter().filter(|size| fixed.iter().all(|name| **name != *size.name)) {
            if let Some(Value::Int(value)) = near.get_mut(&size.name)
                && *value > SIZE_STEP
            {
                *value = value.checked_add(SIZE_STEP - 1)? / SIZE_STEP * SIZE_STEP;
            }
        }
        ranked(kernel, &near).ok()?.into_iter().find(|choice| self.allows(choice).unwrap_or(false))
    }
}

fn ranked(kernel: &Arc<Kernel>, scope: &Scope) -> Result<Vec<Choice>> {
    let cost = |own: &mut Scope, values: &Vec<i64>| {
        own.truncate(scope.len());
        if !meets_constraint(kernel, values, own)? {
            return Ok(None);
        }
        let cost = kernel.cost.as_ref().map_or(Ok(0.0), |cost| cost.number(own))?;
        Ok(Some((cost, Choice { kernel: kernel.clone(), values: values.clone() })))
    };
    let combinations = kernel.combinations.par_iter().with_min_len(COMBINATIONS_PER_JOB);
    // Collecting in two steps makes the first mistake always the same.
    let costs: Vec<Result<_>> = combinations.map_init(|| scope.clone(), cost).collect();
    let mut costed: Vec<(f64, Choice)> = costs.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    costed.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    Ok(costed.into_iter().map(|(_, choice)| choice).collect())
}

/// Adds the tuning values to `scope`, and says whether the kernel's `where` then holds.
fn meets_constraint(kernel: &Kernel, values: &[i64], scope: &mut Scope) -> Result<bool> {
    kernel.define(values, scope)?;
    kernel.constraint.as_ref().map_or(Ok(true), |constraint| constraint.holds(scope))
}
